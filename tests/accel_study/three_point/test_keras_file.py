import json

import h5py
import numpy as np
import pytest
import torch
from scipy import ndimage

from accel_study import infer_file, load_model, train
from accel_study.three_point.channels import to_encodes
from accel_study.three_point.prediction import predict
from recon import InputError, read_result

IMAGE = np.random.RandomState(1).standard_normal((64, 64, 64, 6))


class KerasWriter:
    """Writes a narrow U-Net as Keras 2 does, and computes its output in Keras's own layout."""

    def __init__(self, file):
        self.file, self.layers, self.rng = file, [], np.random.default_rng(0)

    def add(self, kind, shapes=None, **config):
        name = f"layer_{len(self.layers)}"
        self.layers.append({"name": name, "class_name": kind, "config": config})
        group = self.file.create_group(f"model_weights/{name}")
        arrays = {key: self.rng.uniform(-0.4, 0.5, shape) for key, shape in (shapes or {}).items()}
        if kind == "BatchNormalization":
            arrays = {key: array + 0.6 for key, array in arrays.items()}
        group.update({f"{name}/{key}:0": array for key, array in arrays.items()})
        group.attrs["weight_names"] = np.array([f"{name}/{key}:0" for key in arrays], "S")
        return arrays.values()

    def conv(self, x, filters, size=3):
        shapes = {"kernel": (size, size, size, x.shape[-1], filters), "bias": filters}
        kernel, bias = self.add("Conv3D", shapes, filters=filters)
        y = np.zeros((*x.shape[:3], filters)) + bias
        for i, o in np.ndindex(kernel.shape[3:]):
            y[..., o] += ndimage.correlate(x[..., i], kernel[..., i, o], mode="constant")
        return y

    def stage(self, x, *widths):
        for width in widths:
            x = self.conv(x, width)
            shapes = dict.fromkeys(["gamma", "beta", "moving_mean", "moving_variance"], len(x))
            arrays = self.add("BatchNormalization", shapes, axis=[1])
            gamma, beta, mean, variance = (array[:, None, None, None] for array in arrays)
            self.add("Activation", activation="relu")
            x = np.maximum((x - mean) / np.sqrt(variance + 1e-3) * gamma + beta, 0)
        return x

    def pool(self, x):
        self.add("MaxPooling3D")
        return x.reshape(*[len(x) // 2, 2] * 3, -1).max(axis=(1, 3, 5))

    def up(self, x, filters, skip):
        shapes = {"kernel": (2, 2, 2, filters, x.shape[-1]), "bias": filters}
        kernel, bias = self.add("Conv3DTranspose", shapes, filters=filters)
        self.add("Concatenate")
        y = np.einsum("zyxi,abcoi->zaybxco", x, kernel).reshape(*skip.shape[:3], -1) + bias
        return np.concatenate([y, skip], -1)

    def write(self, image):
        self.add("InputLayer")
        fine = self.stage(image, 1, 2)
        middle = self.stage(self.pool(fine), 2, 3)
        coarse = self.stage(self.pool(middle), 3, 4)
        middle = self.stage(self.up(coarse, 2, middle), 3, 2)
        output = self.conv(self.stage(self.up(middle, 1, fine), 1, 2), 3, size=1)
        self.file.attrs["model_config"] = json.dumps({"config": {"layers": self.layers}})
        return output


@pytest.fixture(scope="module")
def narrow(tmp_path_factory):
    path = tmp_path_factory.mktemp("keras") / "narrow.wts"
    with h5py.File(path, "w") as file:
        return path, KerasWriter(file).write(IMAGE)


def one_block(model):
    with torch.no_grad():
        return model.network(torch.tensor(IMAGE[None]).float().movedim(-1, 1))[0].movedim(0, -1)


def test_matches_keras(shared_data, tmp_path):
    model = load_model(shared_data / "keras_model/random_weights.wts", "cpu")
    expected = np.load(shared_data / "keras_model/expected.npz")
    np.testing.assert_allclose(one_block(model)[::2, ::2, ::2], expected["one_block"], atol=1e-4)
    with h5py.File(tmp_path / "Images_1.h5", "w") as file:
        file.update(IMAGE=IMAGE, VELOCITY=IMAGE[..., :3], WEIGHT=IMAGE[..., 0])
    with pytest.raises(InputError, match=r"Images_1.h5: holds no venc"):
        infer_file(tmp_path / "Images_1.h5", tmp_path / "out.h5", model)
    infer_file(tmp_path / "Images_1.h5", tmp_path / "out.h5", model, venc_cm_s=80)
    velocity = np.moveaxis(read_result(tmp_path / "out.h5").velocity[0], 0, -1) / 80
    np.testing.assert_allclose(velocity[::2, ::2, ::2], expected["two_tilings"], atol=1e-4)


def test_takes_its_widths_from_the_file(narrow):
    path, expected = narrow
    assert expected.std(axis=(0, 1, 2)).min() > 0.01
    np.testing.assert_allclose(one_block(load_model(path, "cpu")), expected, rtol=1e-4, atol=1e-3)


def test_scales_its_input_as_the_authors_do(narrow):
    model, image = load_model(narrow[0], "cpu"), np.moveaxis(IMAGE[:20, :30, :9], -1, 0)
    expected = predict(to_encodes(image / np.abs(image).mean()), model, prescaled=True).velocity
    found = predict(to_encodes(1000 * image), model).velocity
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-3)


def test_can_be_fine_tuned(narrow, dataset, tmp_path):
    keys = {"start_from": narrow[0], "batch": 1, "cpu_minutes": 1e-9, "validation_batches": 1}
    with pytest.raises(InputError, match="needs block 64"):
        train(dataset, tmp_path, "default", keys)
    tuned, start = train(dataset, tmp_path, "paper", keys), load_model(narrow[0], "cpu")
    change = (tuned.network.head.weight.cpu() - start.network.head.weight).abs().max()
    assert 0 < change < 2e-4


def test_other_files_are_refused(narrow, dataset, tmp_path):
    with pytest.raises(InputError, match="holds no Keras model"):
        load_model(dataset / "train/s0.h5")
    path = tmp_path / "broken.wts"
    path.write_bytes(narrow[0].read_bytes()[:5000])
    with pytest.raises(InputError, match="damaged Keras model"):
        load_model(path)
    path.write_bytes(narrow[0].read_bytes())
    with h5py.File(path, "r+") as file:
        file.attrs["model_config"] = file.attrs["model_config"].replace("relu", "tanh")
    with pytest.raises(InputError, match="not the 3-point paper's U-Net"):
        load_model(path)
