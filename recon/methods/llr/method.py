"""The locally low rank cine:

    x(r, t) = M(r) · exp(i φ(r) · (1 + a(r, t))) + d(r, t)

φ is the phase of the mean flow, from all spokes and at full resolution. The waveform a varies
slowly along a vessel, and d is whatever else the frames clearly show. Both are fitted to complex
frames, since the phase of one noisy frame is biased towards zero. `signal_model` says how a scan
sees the first term where blood and tissue share a voxel.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from recon.device import require_memory
from recon.imaging import Imaging
from recon.methods.coarse import CoarseGrid
from recon.methods.gridding import Gridding
from recon.methods.llr.evidence import Evidence
from recon.methods.llr.flicker import flow_images
from recon.methods.llr.frames import coarse_changes
from recon.methods.llr.mean_flow import BLOOD_RAD, flow_phases, quieter
from recon.methods.llr.noise import FrameNoise
from recon.methods.llr.remainder import add_remainder
from recon.methods.llr.support import FAINTEST, Support
from recon.methods.llr.waveforms import scaled_flow
from recon.methods.vessels import Vessels
from recon.plumbing.arrays import Array, host_voxels, to_host, unit
from recon.plumbing.threads import in_threads
from recon.settings import Settings
from recon.velocity.cine import Changes, Request
from recon.velocity.encoding import gives_velocity

STEPS, STRICTNESS = 3, 1.0


class LocallyLowRank(Gridding):
    name = "llr"

    def changes(
        self, imaging: Imaging, average: Array, requests: Sequence[Request]
    ) -> list[Changes]:
        assert imaging.gating
        imaging.selections[0].work_space.release()
        grid = CoarseGrid(average.shape[1:])
        coarse = np.stack([to_host(image) for image in in_threads(grid.restrict, average)])
        frames = coarse_changes(
            imaging, grid, flow_images(average, coarse, imaging.calibration_encodes)
        )
        known = average, coarse, frames, np.array(imaging.gating.lags)
        options = self.options(imaging.settings)
        return in_threads(lambda request: fit_cine(*known, request, **options), requests)

    def options(self, settings: Settings) -> Mapping[str, Any]:
        strictness = STRICTNESS if settings.regularisation is None else settings.regularisation
        return {"iterations": settings.iterations or STEPS, "regularisation": strictness}

    def volumes_held(self, encodes: int, settings: Settings) -> int:
        return super().volumes_held(encodes, settings) + encodes * settings.frames // 8 + 6


def fit_cine(
    average: Array,
    coarse: np.ndarray,
    frames: np.ndarray,
    lags: np.ndarray,
    request: Request,
    iterations: int = STEPS,
    regularisation: float = STRICTNESS,
) -> Changes:
    """Fit the model to the encodes that `request` names.

    Args:
        average: (encode, z, y, x) images of all spokes, on either device.
        coarse: the same on the coarse grid.
        frames: (encode, frame, z, y, x) from `coarse_changes`.
        lags: (encode,) see `Gating`.
        request: see `Request`.
        iterations: Gauss–Newton steps.
        regularisation: multiplies the noise variance that the fit reckons with.
    """
    encodes, grid = list(request.encodes), CoarseGrid(average.shape[1:])
    scale = np.float32(1 / _tissue_level(np.abs(coarse[encodes]).mean(axis=0)))
    coarse, cines = coarse[encodes] * scale, [frames[encode] for encode in encodes]
    noise = FrameNoise.of(cines, scale)
    support = Support.find(coarse, cines, scale, noise)
    if not support.is_active.any():
        nothing = np.zeros((frames.shape[1], len(encodes), 0), np.complex64)
        return Changes(np.zeros(0, int), nothing)
    vessels = Vessels.around(support.is_active, grid)
    require_memory(40 * len(vessels.voxels) * len(cines) * len(cines[0]), "this much change")
    measured = np.stack([vessels.at_cells(cine) for cine in cines], axis=1) * scale
    noise_sd = np.sqrt(noise.level_at(np.unravel_index(vessels.cells, grid.shape))).T
    evidence = Evidence(measured, lags[encodes], noise, noise_sd, regularisation)

    mean = host_voxels(average, vessels.voxels)[encodes].T
    static = unit(vessels.interpolate(support.static))
    along = vessels.directions(coarse * unit(support.static).conj())
    mean = quieter(mean * scale * static.conj(), vessels, along, noise.voxel_variance)
    pulsing = vessels.interpolate(support.pulsing)
    phases = flow_phases(mean, request, vessels.voxels, along, pulsing)
    brightness = np.abs(mean).mean(axis=1)
    has_phase = np.clip(brightness / FAINTEST - 1, 0, 1)  # that of bone and air is noise
    phases *= has_phase[:, None]
    speed = np.sqrt(np.square(phases).mean(axis=1))
    profile = (speed + BLOOD_RAD * (0.2 + pulsing)) * brightness * (has_phase + 0.01)
    mean *= static

    is_inferred = not gives_velocity(request.parameters.first_moments[encodes])
    changes, residual = scaled_flow(mean, phases, is_inferred, evidence, vessels, iterations)
    add_remainder(changes, residual, profile, evidence, vessels)
    changes += mean[..., None]
    return Changes(vessels.voxels, np.ascontiguousarray(changes.T) / scale)


def _tissue_level(magnitude: np.ndarray) -> float:
    some = magnitude.ravel()[::7]
    return float(np.median(some[some >= 0.5 * some.mean()])) or 1.0
