"""Area, flow and velocity in every plane and frame."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace

import numpy as np

from accel_study.flow.blood import Blood
from accel_study.flow.lumen import find_lumen
from accel_study.flow.partial_volume import Tissue, centre_signal, flowing_area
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
        beyond_mask_ml_s: (plane,) the part of the mean flow that passes outside the mask.
        sensitivity: (plane,) the SD of the flow in mL/s for white noise of 1 cm/s.
        width_voxels: (plane,) the radius that the flow appears to fill.
    """

    point: np.ndarray
    area_mm2: np.ndarray
    flow_ml_s: np.ndarray
    peak_velocity_cm_s: np.ndarray
    beyond_mask_ml_s: np.ndarray
    sensitivity: np.ndarray
    width_voxels: np.ndarray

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
            beyond_mask_ml_s=-self.beyond_mask_ml_s,
        )
        return turned.subset(slice(None, None, -1))


def cut_planes(blood: Blood, tree: VesselTree) -> Iterator[Cuts]:
    """Measure each branch of `tree`, from its own voxels only."""
    lumen, tissue = find_lumen(blood, tree), Tissue(blood)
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
        area, flow, peak, beyond, sensitivity, width, signal = map(
            np.array, zip(*rows, strict=True)
        )
        if not blood.is_voxel_mean:
            thin = tissue.thin_vessel_factor(line.points_mm[line.planes], signal, width)
            flow, beyond, sensitivity = flow * thin[:, None], beyond * thin, sensitivity * thin
        yield Cuts(np.array(line.planes), area, flow, peak, beyond, sensitivity, width)
        first += count


def _cut(
    blood: Blood, voxels: np.ndarray, inside: np.ndarray, offset_mm: np.ndarray, normal: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray, float, float, float, float]:
    """One plane's part of `Cuts`, from its area to its width, and then its centre's signal.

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
        return 0.0, nothing, nothing, 0.0, 0.0, 0.0, np.inf
    through = blood.velocity[voxels] @ normal.astype(np.float32)
    signal = blood.magnitude[voxels]
    centre = centre_signal(signal, through, area * inside)
    weight = area * (1 if blood.is_voxel_mean else signal / centre) / MM2_PER_CM2
    flow, mean = weight @ through, through.mean(axis=1)
    reliable = through[in_plane & (signal >= signal[in_plane].max() / 2)]
    # One voxel serves every frame: each frame's own maximum would be that of its noise.
    peak = reliable[np.argmax(reliable @ flow)]
    pixel_mm2 = abs(np.linalg.det(edges)) * SLAB_SD_VOXELS / sd_mm
    width = np.sqrt(flowing_area(signal * (through @ flow), area) / np.pi / pixel_mm2)
    beyond, sensitivity = (weight * ~inside) @ mean, np.sqrt(weight @ weight)
    return area[inside].sum(), flow, peak, beyond, sensitivity, width, centre
