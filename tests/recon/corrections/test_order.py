from dataclasses import replace

import numpy as np
import pytest

from recon import InputError, Settings
from recon.corrections.steps import corrected
from tests.recon.corrections.faults import Scanner, changed, scan_tubes, with_spoke_phases


@pytest.mark.parametrize("order", [np.flip, lambda spokes: np.roll(spokes, 1)])
def test_a_trajectory_in_another_order_is_refused(order):
    scan = with_spoke_phases(scan_tubes(Scanner()))
    k = scan.spokes[0].k[order(scan.spokes[0].used)]
    wrong = replace(scan, spokes=tuple(replace(one, k=k) for one in scan.spokes))
    with pytest.raises(InputError, match="another order"):
        corrected(wrong, Settings())


@pytest.mark.parametrize("noise", [0, 0.3])
def test_spokes_that_differ_only_by_noise_are_in_any_order(noise):
    scan = scan_tubes(Scanner())
    ball = np.exp(-np.square(scan.spokes[0].k).sum(axis=-1) / 4)

    def fill(encode, samples):
        rng = np.random.default_rng(encode)
        samples[:] = ball + noise * rng.normal(size=(*samples.shape, 2)) @ [1, 1j]

    assert corrected(changed(scan, fill), Settings()).scan.corrections["quality_moved_spokes"] == 0
