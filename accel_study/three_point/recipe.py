"""The recipe of a 3-point network."""

from typing import ClassVar, Literal, Self

import pydantic
from pydantic import Field

from accel_study.networks.recipe import Recipe
from accel_study.three_point.loss import LossWeight
from accel_study.three_point.paper_network import BLOCK, PaperDesign
from accel_study.three_point.phase_network import PhaseDesign

_OURS_ALONE: tuple[str, ...] = ("encodes", "target", "flow_rate_weight", "both_signs")
_OURS_ALONE += ("shape_share", "unconserved_share", "other_moment_share", "rebuilt_share")


class ThreePointRecipe(Recipe, frozen=True):
    """The defaults are the paper's.

    Attributes:
        encodes: 4 gives the network encode 0 too.
        target: `measured` is the 4-point velocity at 1×, in which bright blood outweighs the tissue
            in its voxel. `voxel_mean` is a simulator's truth, or else that velocity times the
            blood's share of the voxel.
        loss_weight: see `loss.weight_image`. With `uncertainty` the network also learns its error.
        flow_rate_weight: of `loss.flow_rate_error`, with the loss weight `uncertainty`.
        both_signs: inference also sees the conjugate image, and takes the mean of the answers.
        max_accel: more accelerated examples are left out.
        vessel_share: of the blocks, those drawn around vessels instead of anywhere.
        border: voxels at a block's faces over which the loss fades out.
        augmentation: see `augmentation`.
        shape_share: of the blocks, those of random tubes instead of a subject.
        unconserved_share: those with a flow added that is not conserved.
        other_moment_share: those whose encodes share another first moment.
        rebuilt_share: with 4 encodes, those made from the magnitude and the velocity alone.
    """

    inherited: ClassVar[tuple[str, ...]] = (*_OURS_ALONE, "loss_weight")

    task: Literal["three_point"] = "three_point"
    network: PaperDesign | PhaseDesign = Field(discriminator="kind")
    encodes: int = Field(3, ge=3, le=4)
    target: Literal["measured", "voxel_mean"] = "measured"
    loss_weight: LossWeight = "velocity"
    flow_rate_weight: float = Field(0.0, ge=0)
    both_signs: bool = True
    max_accel: float = Field(1.0, ge=1)
    vessel_share: float = Field(0.0, ge=0, le=1)
    border: int = Field(0, ge=0)
    augmentation: Literal["flips", "symmetries", "none"] = "flips"
    shape_share: float = Field(0.0, ge=0, le=1)
    unconserved_share: float = Field(0.0, ge=0, le=1)
    other_moment_share: float = Field(0.0, ge=0, le=1)
    rebuilt_share: float = Field(0.0, ge=0, le=1)

    @pydantic.model_validator(mode="after")
    def _check_block(self) -> Self:
        by_plane = isinstance(self.network, PaperDesign) and self.network.normalise == "planes"
        if by_plane and self.block != BLOCK:
            raise ValueError(f"the authors' network needs block {BLOCK}; use the recipe paper")
        if 2 * self.border >= self.block:
            raise ValueError("border must be less than half the block")
        return self

    @pydantic.model_validator(mode="after")
    def _check_network(self) -> Self:
        fields = type(self).model_fields
        ours = [key for key in _OURS_ALONE if getattr(self, key) != fields[key].default]
        ours += ["loss_weight uncertainty"] * (self.loss_weight == "uncertainty")
        if ours and isinstance(self.network, PaperDesign):
            raise ValueError(f"the paper's network takes no {ours[0]}")
        return self
