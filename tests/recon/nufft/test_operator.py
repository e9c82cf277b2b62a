import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import map_coordinates

from recon import InputError
from recon.nufft import Nufft
from recon.nufft.exact import exact_adjoint, exact_forward
from recon.plumbing.threads import set_threads, thread_count

TOLERANCE = 2e-3


def noise(rng, *shape):
    return (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)).astype(np.complex64)


def trajectory(rng, count, shape):
    return (rng.uniform(-0.5, 0.5, (count, 3)) * shape[::-1]).astype(np.float32)


def error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def check_against_exact(shape, coils, seed=0, count=400):
    rng = np.random.default_rng(seed)
    k, maps = trajectory(rng, count, shape), noise(rng, coils, *shape)
    image, samples, weights = noise(rng, *shape), noise(rng, coils, count), rng.random(count)
    nufft = Nufft(k, shape)
    forward = np.stack([exact_forward(image * coil, k) for coil in maps])
    images = np.stack([exact_adjoint(coil * weights, k, shape) for coil in samples])
    assert error(nufft.forward(image, maps), forward) < TOLERANCE
    assert error(nufft.coil_images(samples, weights), images) < TOLERANCE
    assert error(nufft.adjoint(samples, maps, weights), (images * maps.conj()).sum(0)) < TOLERANCE


def test_exact_sum_is_the_fft_on_a_cartesian_grid():
    image = noise(np.random.default_rng(0), 4, 5, 6)
    axes = [np.arange(size) - size // 2 for size in image.shape]
    k = np.stack(np.meshgrid(*axes, indexing="ij")[::-1], axis=-1)
    spectrum = np.fft.fftshift(np.fft.fftn(np.fft.ifftshift(image)))
    assert error(exact_forward(image, k), spectrum) < 1e-6
    assert error(exact_adjoint(spectrum, k, image.shape), image * image.size) < 1e-6


@pytest.mark.parametrize("coils", [1, 2, 4, 5, 8, 15])
def test_any_coil_count_matches_the_exact_sum(coils):
    check_against_exact((15, 16, 17), coils)


@pytest.mark.parametrize("shape", [(64, 64, 64), (96, 72, 100), (1, 40, 3)])
def test_tight_and_flat_grids_match_the_exact_sum(shape):
    check_against_exact(shape, coils=1)


@given(st.tuples(*[st.integers(3, 30)] * 3), st.integers(1, 9), st.integers(0, 99))
def test_random_sizes_match_the_exact_sum(shape, coils, seed):
    check_against_exact(shape, coils, seed, count=150)


@pytest.mark.parametrize("shape", [(15, 16, 17), *[(size,) * 3 for size in range(60, 66)]])
def test_an_off_centre_point_has_the_closed_form_phase(shape):
    k = trajectory(np.random.default_rng(1), 500, shape)
    offset_zyx = np.array([3, -5, 6])
    image = np.zeros(shape)
    image[tuple(np.array(shape) // 2 + offset_zyx)] = 1
    expected = np.exp(-2j * np.pi * k[:, ::-1] @ (offset_zyx / shape))
    assert error(Nufft(k, shape).forward(image)[0], expected) < TOLERANCE


def test_samples_on_and_beyond_the_edge_wrap_around():
    shape, rng = (12, 29, 64), np.random.default_rng(2)
    corners = rng.choice([-0.5, 0.5, 0, -0.500015], (100, 3)) * shape[::-1]
    k, image = np.concatenate([corners, 5 * trajectory(rng, 200, shape)]), noise(rng, *shape)
    assert error(Nufft(k, shape).forward(image)[0], exact_forward(image, k)) < TOLERANCE


@pytest.mark.parametrize("coils", [1, 6, 8])
def test_coarse_maps_are_interpolated_linearly(coils):
    shape, coarse_shape, rng = (20, 18, 21), (5, 4, 8), np.random.default_rng(3)
    coarse = noise(rng, coils, *coarse_shape)
    axes = [
        (np.arange(n) - n // 2) * m / n + m // 2 for n, m in zip(shape, coarse_shape, strict=True)
    ]
    points = np.meshgrid(*axes, indexing="ij")
    full = np.stack([map_coordinates(coil, points, order=1, mode="nearest") for coil in coarse])
    nufft = Nufft(trajectory(rng, 200, shape), shape)
    image, samples = noise(rng, *shape), noise(rng, coils, 200)
    assert error(nufft.forward(image, coarse), nufft.forward(image, full)) < 1e-5
    assert error(nufft.adjoint(samples, coarse), nufft.adjoint(samples, full)) < 1e-5


def test_forward_and_adjoint_are_adjoint_to_rounding():
    shape, rng = (17, 24, 19), np.random.default_rng(4)
    nufft, maps = Nufft(trajectory(rng, 900, shape), shape), noise(rng, 7, 4, 4, 4)
    image, samples = noise(rng, *shape), noise(rng, 7, 900)
    left = np.vdot(samples, nufft.forward(image, maps))
    assert left == pytest.approx(np.vdot(nufft.adjoint(samples, maps), image), rel=1e-4)


def test_the_thread_count_changes_no_bit():
    shape, rng = (40, 24, 24), np.random.default_rng(5)
    k, maps = trajectory(rng, 20_000, shape), noise(rng, 15, 3, 3, 3)
    image, before, results = noise(rng, *shape), thread_count(), []
    for threads in (1, 5, before):
        set_threads(threads)
        nufft = Nufft(k, shape)
        samples = nufft.forward(image, maps)
        results.append(samples.tobytes() + nufft.adjoint(samples, maps).tobytes())
    assert len(set(results)) == 1


def test_a_list_of_coils_gives_what_their_array_does():
    shape, rng = (9, 10, 11), np.random.default_rng(8)
    nufft, maps = Nufft(trajectory(rng, 70, shape), shape), noise(rng, 11, 2, 2, 2)
    coils = [noise(rng, 140)[::2], *(noise(rng, 70) for _ in range(10))]
    assert np.array_equal(nufft.adjoint(coils, maps), nufft.adjoint(np.stack(coils), maps))


@pytest.mark.parametrize("coils", [1, 2, 8])
def test_a_call_with_nan_leaves_nothing_in_the_work_space(coils):
    shape, rng = (13, 20, 11), np.random.default_rng(9)
    nufft, maps = Nufft(trajectory(rng, 300, shape), shape), noise(rng, coils, 2, 2, 2)
    image, samples = noise(rng, *shape), noise(rng, coils, 300)
    before = nufft.forward(image, maps), nufft.adjoint(samples, maps)
    nufft.adjoint(samples * np.nan, maps)
    assert np.array_equal(nufft.forward(image, maps), before[0])
    nufft.forward(image * np.nan, maps)
    assert np.array_equal(nufft.adjoint(samples, maps), before[1])


# Their FFTs have radices of every kind, and from one pass to three.
@pytest.mark.parametrize("size", [2, 8, 9, 11, 16, 100, 115, 180, 200, 320, 384, 512, 1024])
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_long_axes_match_the_exact_sum(size, axis):
    check_against_exact(tuple(np.roll([size, 4, 4], axis).tolist()), coils=1)


def test_another_trajectory_leaves_the_first_alone():
    shape, rng = (10, 10, 10), np.random.default_rng(6)
    few, many, image = trajectory(rng, 50, shape), trajectory(rng, 90, shape), noise(rng, *shape)
    first = Nufft(few, shape)
    assert error(first.with_trajectory(many).forward(image), exact_forward(image, many)) < TOLERANCE
    assert error(first.forward(image), exact_forward(image, few)) < TOLERANCE


def test_sigpy_solves_a_problem_through_the_linop():
    from sigpy.app import LinearLeastSquares

    shape, rng = (6, 7, 8), np.random.default_rng(7)
    k, maps, image = trajectory(rng, 1500, shape), noise(rng, 2, *shape), noise(rng, *shape)
    samples = np.stack([exact_forward(image * coil, k) for coil in maps]).astype(np.complex64)
    solver = LinearLeastSquares(Nufft(k, shape).linop(maps), samples, max_iter=60, show_pbar=False)
    assert error(solver.run(), image) < 5e-3


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda k: Nufft(k * np.nan, (8, 8, 8)), "finite"),
        (lambda k: Nufft(k[:, :2], (8, 8, 8)), "k must be"),
        (lambda k: Nufft(k, (8, 8, 10**6)), "shape must be"),
        (lambda k: Nufft(k, (8, 8, 8)).forward(np.ones((8, 8, 9))), "image must have shape"),
        (lambda k: Nufft(k, (8, 8, 8)).adjoint(np.ones((2, 5))), "samples must have shape"),
        (lambda k: Nufft(k, (8, 8, 8)).adjoint(k.T[:1], add_to=np.ones((8, 8, 8))), "add_to"),
    ],
)
def test_bad_arguments_are_refused_before_any_kernel_runs(call, cause):
    with pytest.raises(InputError, match=cause):
        call(np.ones((5, 3)))
