"""Area, flow and velocity in every plane and frame."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace

import numpy as np

from accel_study.flow.blood import Blood
from accel_study.flow.lumen import find_lumen
from accel_study.flow.skeleton import FLATNESS
from accel_study.flow.tree import PLANE_SPACING_MM, VesselTree
from accel_study.flow.waveform import align

SLAB_SD_VOXELS = 0.6
"""The thinnest Gaussian whose samples sum to one (within 0.2%) wherever it lies on the grid."""

MM2_PER_CM2 = 100


@dataclass(frozen=True, eq=False)
class Cuts:
    """What the planes of one branch hold. Signs follow the centreline.

    Attributes:
        point: (plane,) the centreline's point that each lies at.
        area_mm2: (plane,) of the lumen.
        flow_ml_s: (plane, frame).
        peak_velocity_cm_s: (plane, frame), through the plane at its fastest voxel.
    """

    point: np.ndarray
    area_mm2: np.ndarray
    flow_ml_s: np.ndarray
    peak_velocity_cm_s: np.ndarray

    @property
    def mean_velocity_cm_s(self) -> np.ndarray:
        """(plane, frame) flow over area; 0 where a mask has no lumen."""
        area = self.area_mm2[:, None] / MM2_PER_CM2
        return np.divide(self.flow_ml_s, area, out=np.zeros_like(self.flow_ml_s), where=area > 0)

    @property
    def systolic_peak_cm_s(self) -> np.ndarray:
        """(plane,) the peak velocity in the frame where the branch has its highest."""
        return self.peak_velocity_cm_s[:, np.median(self.peak_velocity_cm_s, axis=0).argmax()]

    @property
    def net_flow_ml_s(self) -> float:
        """The median over the planes of the mean over the frames."""
        return float(np.median(self.flow_ml_s.mean(axis=1)))

    @property
    def waveform_ml_s(self) -> np.ndarray:
        """(frame,) the median over the planes."""
        return np.median(self.flow_ml_s, axis=0)

    @property
    def pulsatility_index(self) -> np.ndarray:
        """(plane,) from the fit of the branch's waveform: a plane's own extremes are its noise."""
        swing = np.ptp(self.waveform_ml_s) * align(self.flow_ml_s, self.waveform_ml_s)[1]
        mean = np.abs(self.flow_ml_s.mean(axis=1))
        return np.divide(swing, mean, out=np.zeros_like(swing), where=mean > 0)

    def subset(self, chosen: np.ndarray | slice) -> "Cuts":
        return Cuts(*(getattr(self, field.name)[chosen] for field in fields(self)))

    def reversed(self, point_count: int) -> "Cuts":
        """The same planes, along a centreline of `point_count` points that was turned round."""
        turned = replace(
            self,
            point=point_count - 1 - self.point,
            flow_ml_s=-self.flow_ml_s,
            peak_velocity_cm_s=-self.peak_velocity_cm_s,
        )
        return turned.subset(slice(None, None, -1))


def cut_planes(blood: Blood, tree: VesselTree) -> Iterator[Cuts]:
    """Measure each branch of `tree`, from its own voxels only."""
    lumen = find_lumen(blood, tree)
    by_owner = np.argsort(lumen.owner, kind="stable")
    owners = lumen.owner[by_owner]
    first = 0
    for line in tree.branches.values():
        count, normals, rows = len(line.points_mm), line.tangents, []
        for point in line.planes:
            # Far enough for any voxel of this cut, but not for the other limb of a hairpin bend.
            reach = 1.5 * line.radius_mm[point] + 3 * blood.voxels.size_mm
            steps = np.ceil(reach / PLANE_SPACING_MM)
            span = first + np.clip([point - steps, point + steps + 1], 0, count)
            own = by_owner[slice(*np.searchsorted(owners, span))]
            offset = blood.voxels.mm[own] - line.points_mm[point]
            near = np.linalg.norm(offset, axis=1) <= FLATNESS * line.radius_mm[point] + reach
            own = own[near]
            rows.append(_cut(blood, own, lumen.inside[own], offset[near], normals[point]))
        yield Cuts(np.array(line.planes), *map(np.array, zip(*rows, strict=True)))
        first += count


def _cut(
    blood: Blood, voxels: np.ndarray, inside: np.ndarray, offset_mm: np.ndarray, normal: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """One plane's area, and its flow and peak velocity in each frame.

    The plane is a thin Gaussian slab. Each voxel adds the fraction of its volume that the slab
    holds, which is the integral of the interpolated image over the plane, without resampling.
    """
    edges = blood.voxels.geometry.affine[:3, :3]
    sd_mm = SLAB_SD_VOXELS * np.linalg.norm(normal @ edges)
    height = offset_mm @ normal / sd_mm
    in_slab = np.abs(height) < 3.5
    voxels, inside, height = voxels[in_slab], inside[in_slab], height[in_slab]
    area = abs(np.linalg.det(edges)) * np.exp(-(height**2) / 2) / (sd_mm * np.sqrt(2 * np.pi))
    in_plane = inside & (np.abs(height) < 1)
    if not in_plane.any():
        nothing = np.zeros(blood.velocity.shape[1])
        return 0.0, nothing, nothing
    through = blood.velocity[voxels] @ normal.astype(np.float32)
    signal = blood.magnitude[voxels]
    flow = (area * _relative_signal(signal, through, area * inside)) @ through / MM2_PER_CM2
    reliable = through[in_plane & (signal >= signal[in_plane].max() / 2)]
    # One voxel serves every frame: each frame's own maximum would be that of its noise.
    return area[inside].sum(), flow, reliable[np.argmax(reliable @ flow)]


def _relative_signal(signal: np.ndarray, through: np.ndarray, area: np.ndarray) -> np.ndarray:
    """Each voxel's signal over that of pure blood, which is found where the flow is strongest.

    A voxel's phase is a mean weighted by signal, so one that is part bright blood and part dark
    tissue reads too fast by the inverse of this. It also mutes the random phase of air and bone.
    """
    weights = area * signal**2 * np.mean(through**2, axis=1)
    return signal * weights.sum() / (weights @ signal) if weights.any() else np.zeros_like(signal)
