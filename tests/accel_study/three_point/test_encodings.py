"""The network on scans whose encodes are not the referenced ones, but differ as they do."""

import numpy as np
import pytest

import recon
from accel_study import infer
from recon.formats import scan_from_arrays
from recon.simulation import Protocol, simulate_subject
from recon.velocity.encoding import BALANCED, REFERENCED

SCANS = {
    "a venc per axis": (REFERENCED * [1, 1, 80 / 150], {"venc_cm_s": [80, 80, 150]}),
    "x negated": (REFERENCED * [-1, 1, 1], {"encoding": REFERENCED * [-1, 1, 1]}),
    "balanced": (BALANCED, {"encoding": "balanced"}),
}


@pytest.mark.parametrize("name", SCANS)
def test_both_velocities_are_true(name):
    moments, keys = SCANS[name]
    subject = simulate_subject(
        3000, Protocol(48, coils=4, first_moments=tuple(map(tuple, moments)))
    )
    samples = [subject.scan.read(encode, slice(None)) for encode in range(4)]
    scan = scan_from_arrays(samples, subject.scan.spokes[0].k, **{"venc_cm_s": 80, **keys})
    result, inside = recon.reconstruct(scan), subject.truth.vessel_mask
    expected = subject.truth.velocity[:, inside]
    for found in (result.velocity[0][:, inside], infer(result, "default").velocity[0][:, inside]):
        slopes = (found * expected).sum(axis=1) / (expected**2).sum(axis=1)
        np.testing.assert_allclose(slopes, 1, atol=0.1)
