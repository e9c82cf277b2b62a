import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices

import recon
from recon.products_cine import with_changes
from recon.sparse_frames import take_voxels

SHAPE = (7, 9, 6)


def cine_and_arrays(count, seed=0):
    rng = np.random.default_rng(seed)
    voxels = np.sort(rng.choice(np.prod(SHAPE), count, replace=False))
    stills = {"magnitude": rng.random((1, *SHAPE)), "velocity": rng.random((1, 3, *SHAPE))}
    values = {name: rng.random((4, *one.shape[1:-3], count)) for name, one in stills.items()}
    arrays = {name: np.repeat(still, 4, axis=0) for name, still in stills.items()}
    for name, array in arrays.items():
        array.reshape(*array.shape[:-3], -1)[..., voxels] = values[name]
    average = recon.Result(recon.Geometry.from_fov(SHAPE, 100), **stills, venc_cm_s=80.0)
    return with_changes(average, voxels, values), arrays


@given(basic_indices((4, 3, *SHAPE), allow_newaxis=True))
def test_any_index_gives_what_an_array_would(index):
    cine, arrays = cine_and_arrays(40)
    assert np.array_equal(cine.velocity[index], arrays["velocity"][index])


@given(st.lists(st.integers(0, np.prod(SHAPE) - 1), min_size=1))
def test_voxels_are_taken_in_any_order(voxels):
    cine, arrays = cine_and_arrays(40)
    for volume in (cine.velocity, arrays["velocity"]):
        expected = arrays["velocity"].reshape(4, 3, -1)[..., voxels]
        assert np.array_equal(take_voxels(volume, np.array(voxels)), expected)


@pytest.mark.parametrize("count", [0, 1, 5, np.prod(SHAPE)])
def test_a_file_shows_whole_frames_to_h5py_and_can_be_written_again(count, tmp_path):
    cine, arrays = cine_and_arrays(count)
    recon.write_result(tmp_path / "first.h5", cine)
    with recon.open_result(tmp_path / "first.h5") as opened:
        recon.write_result(tmp_path / "second.h5", opened)
        assert np.array_equal(opened.velocity[2, :, 3], arrays["velocity"][2, :, 3])
    (tmp_path / "first.h5").unlink()
    with h5py.File(tmp_path / "second.h5") as file:
        for name, array in arrays.items():
            assert np.array_equal(file[name], array)


@pytest.mark.parametrize("damage", ["missing", "unsorted", "beyond"])
def test_damaged_changes_are_refused(damage, tmp_path):
    recon.write_result(path := tmp_path / "cine.h5", cine_and_arrays(5)[0])
    with h5py.File(path, "r+") as file:
        if damage == "missing":
            del file["changes/velocity/values"]
        else:
            file["changes/velocity/voxels"][-1] = 0 if damage == "unsorted" else 10**6
    with pytest.raises(recon.InputError, match=r"cine\.h5: the changes of velocity"):
        recon.read_result(path)
