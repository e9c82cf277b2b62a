"""The recipe of a segmentation network."""

from typing import Literal

from pydantic import Field

from accel_study.networks.recipe import Recipe
from accel_study.segmentation.cell_network import CellDesign
from accel_study.segmentation.dense_network import DenseDesign


class SegmentationRecipe(Recipe, frozen=True):
    """The defaults are the paper's, where it states them.

    Attributes:
        vessel_share: of a subject's blocks, those drawn around vessels instead of anywhere.
        zoom_share: of a subject's blocks, those resampled to other voxel sizes.
        denoised_share: of a simulated subject's blocks, those with some of their noise removed.
        shape_share: of all training blocks, those that show random shapes instead of a subject.
        noise_share: of all training blocks, those of uneven noise alone, as in the air.
        disturbed_share: of all training blocks, those given a background or a static offset.
        angiogram_share: of all training blocks, those shown without velocity and magnitude.
    """

    task: Literal["segmentation"] = "segmentation"
    network: CellDesign | DenseDesign = DenseDesign()
    folds: int = Field(10, ge=2)
    vessel_share: float = Field(0.75, ge=0, le=1)
    zoom_share: float = Field(0.0, ge=0, le=1)
    denoised_share: float = Field(0.0, ge=0, le=1)
    shape_share: float = Field(0.0, ge=0, le=1)
    noise_share: float = Field(0.0, ge=0, le=1)
    disturbed_share: float = Field(0.0, ge=0, le=1)
    angiogram_share: float = Field(0.0, ge=0, le=1)
