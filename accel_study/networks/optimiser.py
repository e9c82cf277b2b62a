"""One gradient step: Adam or Muon, on a schedule."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from accel_study.networks.recipe import Recipe

WARM_UP = 0.02
"""The share of a `linear` schedule over which the learning rate rises."""

MIN_MUON_CHANNELS = 12
"""Narrower kernels are output layers, which learn better with Adam."""


class Optimiser:
    """Updates a channels-last network as its recipe says."""

    def __init__(self, network: nn.Module, recipe: Recipe) -> None:
        self.recipe = recipe
        self.parameters = list(network.parameters())
        self.kernels = [weight for weight in self.parameters if self._suits_muon(weight)]
        others = [weight for weight in self.parameters if not self._suits_muon(weight)]
        self.matrices = [_as_matrix(kernel.detach()) for kernel in self.kernels]
        decay = recipe.weight_decay
        self.parts: dict[str, torch.optim.Optimizer] = {
            "adam": torch.optim.AdamW(others, weight_decay=decay)
        }
        if self.matrices:
            self.parts["muon"] = torch.optim.Muon(
                self.matrices, weight_decay=decay, adjust_lr_fn="match_rms_adamw"
            )

    def _suits_muon(self, weight: Tensor) -> bool:
        wide_kernel = weight.ndim > 1 and len(weight) >= MIN_MUON_CHANNELS
        return wide_kernel and self.recipe.optimiser == "muon"

    def step(self, loss: Tensor, done: float) -> None:
        """Descend `loss`, when the share `done` of the run lies behind."""
        for weight in self.parameters:
            weight.grad = None
        loss.backward()
        if self.recipe.max_gradient_norm is not None:
            nn.utils.clip_grad_norm_(self.parameters, self.recipe.max_gradient_norm)
        for matrix, kernel in zip(self.matrices, self.kernels, strict=True):
            matrix.grad = None if kernel.grad is None else _as_matrix(kernel.grad)
        rate = self.recipe.learning_rate
        if self.recipe.schedule == "linear":
            rate *= min(0.1 + done / WARM_UP, 1 - done)
        for part in self.parts.values():
            part.param_groups[0]["lr"] = rate
            part.step()

    def state(self) -> dict[str, Tensor]:
        """The moments and step counts, by names that `restore` understands."""
        return {
            f"{name}/{index}/{key}": value
            for name, part in self.parts.items()
            for index, entries in part.state_dict()["state"].items()
            for key, value in entries.items()
        }

    def restore(self, tensors: Mapping[str, Tensor]) -> None:
        """Take up the output of `state`."""
        saved = {name: part.state_dict() for name, part in self.parts.items()}
        for label, value in tensors.items():
            name, index, key = label.split("/")
            saved[name]["state"].setdefault(int(index), {})[key] = value
        for name, part in self.parts.items():
            part.load_state_dict(saved[name])


def _as_matrix(kernel: Tensor) -> Tensor:
    """View a channels-last kernel as (output, everything else), since Muon takes matrices only."""
    return kernel.movedim(1, -1).view(len(kernel), -1)
