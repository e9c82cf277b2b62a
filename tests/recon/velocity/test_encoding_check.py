from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest

from recon import Geometry, InputError, Settings, read_scan, reconstruct
from recon.products import Decoding, decode
from recon.quality.summary import summary
from recon.scan import DEFAULT
from recon.velocity.encoding import BALANCED, FIVE_POINT, REFERENCED
from tests.recon.corrections.faults import Scanner, scan_tubes, tube_anatomy

ENCODINGS = {
    "z, y, x": REFERENCED[:, ::-1],
    "x negated": REFERENCED * [-1, 1, 1],
    "balanced": BALANCED,
    "reference last": REFERENCED[[1, 2, 3, 0]],
}


def rows(moments):
    return tuple(map(tuple, moments.tolist()))


def read_as(parameters, moments=REFERENCED, origin=DEFAULT):
    return replace(parameters, first_moments=moments, origins={"encoding": origin})


def undeclared(scan, **options):
    return replace(scan, parameters=read_as(scan.parameters, **options))


def tube_images(moments, snr=20, seed=0, velocity=None):
    _, body, _, true = tube_anatomy(32)
    phase = np.pi / 80 * np.tensordot(moments, true if velocity is None else velocity, 1)
    noise = np.random.default_rng(seed).normal(size=(*phase.shape, 2)) @ [1, 1j]
    return (body * np.exp(1j * phase) + noise / snr).astype(np.complex64), true


@pytest.fixture
def cube(phantom):
    return phantom.parameters(geometry=Geometry.from_fov((32, 32, 32), 200))


@pytest.mark.parametrize("name", ENCODINGS)
@pytest.mark.parametrize("specimen", ["head", "tubes"])
def test_an_undeclared_encoding_is_found(name, specimen, head):
    moments = rows(ENCODINGS[name])
    if specimen == "head":
        scan = head(first_moments=moments).scan
    else:
        scan = scan_tubes(Scanner(moments=moments))
    found, declared = reconstruct(undeclared(scan)), reconstruct(scan)
    assert declared.attributes["encoding_check"] == "fits"
    assert "Took the one that fits" in summary(found)
    np.testing.assert_allclose(found.attributes["first_moments"], moments)
    vessels = declared.angiogram[0] > declared.angiogram.max() / 3
    # Only the coil maps differ, since they come from other encodes.
    assert np.median(np.abs(found.velocity - declared.velocity)[..., vessels]) < 0.5


def test_a_contradicted_declaration_is_refused_unless_the_check_is_off(head):
    scan = undeclared(head(first_moments=rows(BALANCED)).scan, origin="sidecar")
    with pytest.raises(InputError, match=r"subject 2001: encoding: .* fit balanced, which is \[\["):
        reconstruct(scan)
    kept = reconstruct(scan, Settings(check_encoding=False)).attributes
    assert "encoding_check" not in kept and np.array_equal(kept["first_moments"], REFERENCED)


@pytest.mark.parametrize("moments", [REFERENCED, FIVE_POINT])
@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_every_order_is_found_and_the_3_point_input_follows(order, moments, cube):
    true_moments = (moments * [1, -1, 1] if order[0] else moments)[:, order]
    images, true = tube_images(true_moments)
    decoding = Decoding.learn(images, read_as(cube, moments), Settings())
    result, declared = decode(images, decoding), read_as(cube, true_moments, "sidecar")
    assert np.abs(result.velocity[0] - true)[:, true.any(axis=0)].mean() < 2
    expected = decode(images, Decoding.learn(images, declared, Settings()))
    np.testing.assert_array_equal(result.three_point_input, expected.three_point_input)


def test_a_cine_takes_the_encoding_that_was_found():
    scan = scan_tubes(Scanner(moments=rows(REFERENCED[:, ::-1]), pulsatile=True))
    found, declared = (reconstruct(s, Settings(frames=4)) for s in (undeclared(scan), scan))
    vessels = np.any(tube_anatomy(32)[2], axis=0)
    assert np.abs(found.velocity - declared.velocity)[..., vessels].mean() < 0.5


def test_voxels_need_not_be_cubes(phantom):
    images, _ = tube_images(REFERENCED * [1, -1, 1])
    parameters = phantom.parameters(geometry=Geometry.from_fov((16, 32, 32), 200))
    check = Decoding.learn(images[:, ::2].copy(), read_as(parameters), Settings()).check
    assert check.change == "components in the order (x, −y, z)"


@pytest.mark.parametrize("origin", [DEFAULT, "sidecar"])
@pytest.mark.parametrize(
    ("velocity", "verdict"),
    [((0, 0, 60), "undecided"), ((60, 0, 0), "contradicted"), ((0, 0, 0), "undecided")],
)
def test_one_straight_tube_changes_nothing(velocity, verdict, origin, phantom):
    """Along z, it cannot show which of the other two components is which."""
    images = phantom.images(np.multiply.outer(velocity, phantom.tube()), snr=20)
    decoding = Decoding.learn(images, read_as(phantom.parameters(), origin=origin), Settings())
    assert decoding.check.verdict == verdict
    assert np.array_equal(decoding.parameters.first_moments, REFERENCED)


@pytest.mark.parametrize("snr", [0.3, 1, 1.5, 2.5])
def test_noise_never_changes_or_refuses_a_right_encoding(snr, cube):
    for seed in range(3):
        images, _ = tube_images(REFERENCED, snr, seed)
        check = Decoding.learn(images, read_as(cube, origin="sidecar"), Settings()).check
        assert check.verdict in ("fits", "undecided")


@pytest.mark.parametrize("fault", ["z, y, x", "x negated", "coord as x, y, z"])
def test_the_phantom_that_another_toolbox_wrote(fault, shared_data, slope):
    folder = shared_data / "uw_flow_phantom"
    scan, truth = read_scan(folder / "MRI_Raw.h5"), np.load(folder / "truth.npz")
    true, core = truth["velocity"], truth["core"]
    if fault == "coord as x, y, z":  # the image comes out transposed, and the blood with it
        k = scan.spokes[0].k[..., ::-1].copy()
        scan = replace(scan, spokes=tuple(replace(one, k=k) for one in scan.spokes))
        true, core = true[::-1].transpose(0, 3, 2, 1), core.T
    else:
        scan = undeclared(scan, moments=ENCODINGS[fault])
    result = reconstruct(scan)
    assert result.attributes["encoding_check"] == "changed"
    assert slope(result.velocity[0][:, core], true[:, core]) == pytest.approx(1, abs=0.02)
