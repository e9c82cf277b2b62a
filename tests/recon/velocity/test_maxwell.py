import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import recon
from recon.formats import scan_from_arrays
from recon.geometry import Geometry
from recon.velocity.encoding import REFERENCED
from recon.velocity.maxwell import maxwell_coefficients, maxwell_phase
from tests.recon.corrections.faults import Scanner


def test_phase_matches_the_field_that_maxwells_equations_give():
    """Integrate γ (|B| − Bz) directly, at the voxels of an oblique, off-centre grid."""
    b0, times = 1.5, np.array([0, 0.2, 0.8, 1.2, 1.8, 2]) * 1e-3
    gradients = np.outer([0, 1, 1, -1, -1, 0], [30, -20, 25]) + np.outer(times, [0, 4e3, 0])
    axes, magnet = Rotation.random(2, 0).as_matrix()
    placed = Geometry.from_fov((5, 6, 7), (140, 200, 220), axes, (20, -35, 50))
    geometry = Geometry(placed.shape, placed.affine, magnet)

    index = np.indices(geometry.shape)[::-1].reshape(3, -1)
    x, y, z = magnet @ (geometry.affine[:3, :3] @ index + geometry.affine[:3, 3:]) / 1000
    fine = np.linspace(0, times[-1], 2001)
    gx, gy, gz = (np.interp(fine, times, axis)[:, None] / 1000 for axis in gradients.T)
    across2 = (gx * z - gz * x / 2) ** 2 + (gy * z - gz * y / 2) ** 2
    truth = 2.675222e8 * np.trapezoid(np.sqrt(b0**2 + across2) - b0, fine, axis=0)

    phase = maxwell_phase(maxwell_coefficients(gradients, times, b0), geometry)
    assert truth.max() > 1
    np.testing.assert_allclose(phase.ravel(), truth, atol=1e-4)


def test_each_encode_gets_a_row():
    waveforms = np.random.default_rng(0).normal(size=(4, 9, 3))
    rows = maxwell_coefficients(waveforms, np.arange(9), 3)
    np.testing.assert_allclose(rows[2], maxwell_coefficients(waveforms[2], np.arange(9), 3))


@pytest.mark.parametrize("stored", [{}, {"conjugate": True}, {"fourier_sign": 1}])
def test_gradient_waveforms_leave_a_still_spin_still(stored):
    """One integral of γ (|B| − B0) gives both the spin's place and its concomitant phase."""
    b0, gamma, voxel, times_ms = 0.55, 2.675222e8, np.array([4, -3, 5]), [0, 0.2, 0.8, 1.2, 1.8, 2]
    lobes = np.multiply.outer([0, 1, 1, -1, -1, 0], 25 * (REFERENCED + 0.5)).swapaxes(0, 1)
    k = Scanner(matrix=16, spokes=100).trajectory()
    x, y, z = place = voxel * 0.2 / 16
    fine_s, samples = np.linspace(0, 2e-3, 2001), []
    for lobe in lobes:
        gx, gy, gz = (np.interp(fine_s, np.divide(times_ms, 1e3), axis) / 1e3 for axis in lobe.T)
        field = [gx * z - gz * x / 2, gy * z - gz * y / 2, b0 + gx * x + gy * y + gz * z]
        areas = 2 * np.pi * k / 0.2 / gamma  # of the readout's gradients
        tesla_s = np.trapezoid(np.linalg.norm(field, axis=0) - b0, fine_s) + areas @ place
        samples.append(np.exp((1j if stored else -1j) * gamma * tesla_s)[None])
    waveforms = [np.column_stack([times_ms, lobe]).tolist() for lobe in lobes]

    def speed(**keys):
        scan = scan_from_arrays(samples, k, venc_cm_s=80, fov_mm=200, matrix=16, **stored, **keys)
        velocity = recon.reconstruct(scan, recon.Settings(background="off")).velocity
        return np.linalg.norm(velocity[0][:, *voxel[::-1] + 8])

    assert speed() > 10
    assert speed(gradient_waveforms=waveforms, b0_t=b0) < 0.05
