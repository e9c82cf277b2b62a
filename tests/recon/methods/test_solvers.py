import numpy as np
import pytest

from recon import Settings, reconstruct
from recon.methods.least_squares import solve
from recon.simulation import Protocol, simulate_subject


def rmse(result, truth, mask):
    return np.sqrt(np.mean((result.velocity - truth)[..., mask] ** 2))


@pytest.mark.parametrize("rank", [12, 5])
def test_the_solver_finds_the_closed_form_even_for_a_singular_prior(rank):
    rng = np.random.default_rng(0)
    a, b, right = (rng.standard_normal((12, n, 2)) @ [1, 1j] for n in (20, rank, 1))
    normal, prior = a @ a.conj().T / 20, b @ b.conj().T / rank
    expected = prior @ np.linalg.solve(normal @ prior + 0.5 * np.eye(12), right)
    normal, prior, right = (part.astype(np.complex64) for part in (normal, prior, right))
    found = solve(normal.__matmul__, right, prior.__matmul__, 0.5, steps=25)
    assert np.allclose(found, expected, atol=1e-3)


def test_sense_at_6x_has_less_error_than_gridding_and_no_bias():
    protocol = Protocol(matrix=48, coils=4, spokes=700, version=2)
    subject = simulate_subject(2001, protocol)
    truth, mask = subject.truth.velocity, subject.truth.vessel_mask
    gridding, sense = (
        reconstruct(subject.scan, Settings(accel=6, method=method))
        for method in ("gridding", "sense")
    )
    assert rmse(sense, truth, mask) < 0.7 * rmse(gridding, truth, mask)
    slope = np.polyfit(truth[:, mask].ravel(), sense.velocity[0][:, mask].ravel(), 1)[0]
    assert slope == pytest.approx(1, abs=0.03)
