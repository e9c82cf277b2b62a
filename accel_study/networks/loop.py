"""The training loop: steps, validation, early stopping and checkpoints."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch
from torch import Tensor, nn

from accel_study.networks.batches import Batches
from accel_study.networks.devices import autocast, place
from accel_study.networks.memory import reusing_memory
from accel_study.networks.model_file import read_tensors, write_tensors
from accel_study.networks.optimiser import Optimiser
from accel_study.networks.task import Task, TrainingSubject
from recon.plumbing.console import progress, say
from recon.plumbing.errors import InputError

CHECKPOINT_INTERVAL_S = 60.0


@dataclass
class Record:
    """How far a run has come.

    Attributes:
        step: steps taken.
        cpu_s: processor time spent on them and on validation, over all threads.
        losses: of the steps since the last validation.
        history: per epoch, its `epoch`, `step`, `cpu_s`, `training_loss` and `validation_loss`.
        starting_loss: the validation loss of the model that is being fine-tuned.
    """

    step: int = 0
    cpu_s: float = 0.0
    losses: list[float] = field(default_factory=list)
    history: list[dict[str, float]] = field(default_factory=list)
    starting_loss: float | None = None

    @property
    def best(self) -> dict[str, float]:
        """The epoch with the lowest validation loss."""
        return min(self.history, key=lambda epoch: epoch["validation_loss"])


class Trainer:
    """Trains a network. After `run`, `best_weights` are those of the epoch `record.best`."""

    def __init__(
        self,
        task: Task,
        network: nn.Module,
        splits: Mapping[str, Sequence[TrainingSubject]],
        device: torch.device,
        checkpoint: Path,
    ) -> None:
        """Prepare a run, or take it up where `checkpoint` left it if that file exists."""
        self.task, self.recipe, self.device, self.checkpoint = task, task.recipe, device, checkpoint
        self.network = place(network, device)
        self.optimiser = Optimiser(self.network, self.recipe)
        self.training = Batches(task, splits["train"], training=True)
        self.validation = Batches(task, splits["validation"], training=False)
        self.step_count = self.recipe.epochs * self.training.per_epoch
        self.record = Record()
        self.best_weights: dict[str, Tensor] = {}
        if checkpoint.exists():
            self._restore()

    @reusing_memory()
    def run(self) -> None:
        """Train until the epochs, the time or the patience run out."""
        record, saved_at = self.record, time.monotonic()
        if self._finished():
            return
        if self.recipe.start_from is not None and record.step == 0:
            record.starting_loss = self._validation_loss()
            say(f"The starting model: validation loss {record.starting_loss:.4g}")
        cpu_origin = time.process_time() - record.cpu_s
        steps = range(record.step, self.step_count)
        for batch in progress(self.training.load(steps, self.device), "Training", len(steps)):
            self._step(batch)
            record.cpu_s = time.process_time() - cpu_origin
            epoch_ends = record.step % self.training.per_epoch == 0 or self._done() >= 1
            if epoch_ends:
                self._end_epoch()
            if epoch_ends or time.monotonic() - saved_at > CHECKPOINT_INTERVAL_S:
                self._save()
                saved_at = time.monotonic()
            if self._finished():
                return

    def _done(self) -> float:
        """The share of the steps or of the time budget that is spent, whichever is larger."""
        budget_s = 60 * (self.recipe.cpu_minutes or math.inf)
        return max(self.record.step / self.step_count, self.record.cpu_s / budget_s)

    def _finished(self) -> bool:
        history = self.record.history
        stale_epochs = history[-1]["epoch"] - self.record.best["epoch"] if history else 0
        return self._done() >= 1 or stale_epochs >= (self.recipe.patience or math.inf)

    def _step(self, batch: list[Tensor]) -> None:
        # Dropout draws from PyTorch's own generator, which no checkpoint need hold this way.
        torch.manual_seed(self.recipe.seed << 32 | (self.recipe.seed + self.record.step))
        self.network.train()
        loss = self._loss(batch)
        self.optimiser.step(loss, self._done())
        self.record.step += 1
        self.record.losses.append(self._checked(loss))

    def _loss(self, batch: list[Tensor]) -> Tensor:
        with autocast(self.device):
            return self.task.loss(self.network, *batch)

    def _checked(self, loss: Tensor) -> float:
        if not math.isfinite(value := loss.item()):
            raise InputError(f"the loss is {value} at step {self.record.step}; lower learning_rate")
        return value

    @torch.no_grad()
    def _validation_loss(self) -> float:
        self.network.eval()
        batches = self.validation.load(range(self.validation.per_epoch), self.device)
        return self._checked(torch.stack([self._loss(batch) for batch in batches]).mean())

    def _end_epoch(self) -> None:
        record = self.record
        epoch = {
            "epoch": len(record.history) + 1,
            "step": record.step,
            "cpu_s": round(record.cpu_s, 1),
            "training_loss": sum(record.losses) / len(record.losses),
            "validation_loss": self._validation_loss(),
        }
        record.history.append(epoch)
        record.losses.clear()
        if record.best is epoch:
            weights = self.network.state_dict()
            self.best_weights = {name: tensor.clone() for name, tensor in weights.items()}
        say(
            "Epoch {epoch}, step {step}: training loss {training_loss:.4g}, "
            "validation loss {validation_loss:.4g}".format(**epoch)
        )

    def _save(self) -> None:
        groups = {
            "network": self.network.state_dict(),
            "best": self.best_weights,
            "optimiser": self.optimiser.state(),
        }
        tensors = {
            f"{group}:{name}": tensor
            for group, members in groups.items()
            for name, tensor in members.items()
        }
        write_tensors(self.checkpoint, tensors, {"record": asdict(self.record)})

    def _restore(self) -> None:
        tensors, about = read_tensors(self.checkpoint)
        groups: dict[str, dict[str, Tensor]] = {"network": {}, "best": {}, "optimiser": {}}
        for label, tensor in tensors.items():
            group, name = label.split(":")
            groups[group][name] = tensor
        self.network.load_state_dict(groups["network"])
        self.optimiser.restore(groups["optimiser"])
        self.best_weights, self.record = groups["best"], Record(**about["record"])
        say(f"Resuming after step {self.record.step}.")
