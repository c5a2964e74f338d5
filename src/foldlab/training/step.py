"""One optimizer step: accumulate over micro-batches and processes, clip, update, and report."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from foldlab.base.errors import UserError
from foldlab.training.devices import World
from foldlab.training.guard import WeightGuard
from foldlab.training.samples import Sample, seed_globals

type Batch = Any
"""A mapping whose tensors are moved to the device. Its keys are the task's own business."""


@dataclass(frozen=True)
class Task:
    """What is trained, and on what."""

    model: nn.Module
    optimizer: Any
    scheduler: Any | None
    names: Sequence[str]
    lengths: Sequence[int]
    load: Callable[[Sequence[Sample]], Batch]
    """Runs ahead on another thread, so it must draw only from its samples' seeds."""
    compute: Callable[[Batch, int], dict[str, Tensor]]
    """From a batch and the number of updates so far: the scalar `loss`, a mean over the batch, and scalars to log."""


@dataclass(frozen=True)
class MicroBatch:
    samples: Sequence[Sample]
    batch: Batch
    share: float
    """Of the step's samples. A process with none of its own repeats another's at 0, to take part in the sum."""


class _Computation(nn.Module):
    """DistributedDataParallel must see the whole computation as one forward call."""

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.model, self.compute = task.model, task.compute

    def forward(self, batch: Batch, step: int) -> tuple[Tensor, dict[str, Tensor]]:
        values = self.compute(batch, step)
        return values["loss"], {name: value.detach().float() for name, value in values.items()}


class Stepper:
    def __init__(self, task: Task, world: World, clip_norm: float) -> None:
        self.task, self.world, self.clip_norm = task, world, clip_norm
        self.guard = WeightGuard(task.model, task.optimizer)
        self.computation: nn.Module = _Computation(task)
        if world.size > 1:
            self.computation = DistributedDataParallel(self.computation, find_unused_parameters=True)
            self.guard.accept()  # It has copied the first process's weights.

    def step(self, step: int, parts: list[MicroBatch]) -> dict[str, float]:
        """Update the weights, and return the means to log. A non-finite loss or gradient is an error."""
        task = self.task
        task.model.train()
        task.optimizer.zero_grad()
        logged = [self._accumulate(step, part, is_last=part is parts[-1]) for part in parts]
        norm = nn.utils.get_total_norm([weight.grad for weight in task.model.parameters() if weight.grad is not None])
        if self.clip_norm:
            nn.utils.clip_grads_with_norm_(task.model.parameters(), self.clip_norm, norm)
        groups = getattr(task.optimizer, "param_groups", [])
        rates = {"lr": float(groups[0]["lr"])} if groups and "lr" in groups[0] else {}
        require_unchanged = self.guard.compare(f"before step {step + 1}'s update")
        task.optimizer.step()
        self.guard.accept()
        if task.scheduler is not None:
            task.scheduler.step()
        # Only now does the host wait for the device. A spoilt update does no harm, as it is never saved.
        require_unchanged()
        return self._summarise(step, parts, logged, norm.item()) | rates

    def _accumulate(self, step: int, part: MicroBatch, is_last: bool) -> dict[str, Tensor]:
        computation = self.computation
        seed_globals(part.samples[0].seed, self.world.device)
        with (
            computation.no_sync() if isinstance(computation, DistributedDataParallel) and not is_last else nullcontext()
        ):
            loss, logged = computation(self.world.place(part.batch), step)
            # The processes' gradients are averaged, not summed.
            (loss * (part.share * self.world.size)).backward()
        return dict(logged)

    def _summarise(
        self, step: int, parts: list[MicroBatch], logged: list[dict[str, Tensor]], norm: float
    ) -> dict[str, float]:
        own = [
            ([self.task.names[sample.item] for sample in part.samples], part.share, _to_floats(values))
            for part, values in zip(parts, logged, strict=True)
            if part.share
        ]
        records = [record for gathered in self.world.gather(own) for record in gathered]
        failed = [name for names, _, values in records if not math.isfinite(values["loss"]) for name in names]
        if failed or not math.isfinite(norm):
            names = failed or [name for names, _, _ in records for name in names]
            raise UserError(
                f"The {'loss' if failed else 'gradient'} is not finite at step {step + 1}, on {', '.join(names)}. "
                "Training stopped, and the last checkpoint is whole. Check those chains, or lower the learning rate."
            )
        sums: dict[str, float] = defaultdict(float)
        shares: dict[str, float] = defaultdict(float)
        for _, share, values in records:
            for name, value in values.items():
                sums[name] += share * value
                shares[name] += share
        return {name: total / shares[name] for name, total in sums.items()} | {"grad_norm": norm}


def _to_floats(values: dict[str, Tensor]) -> dict[str, float]:
    device = values["loss"].device
    return dict(zip(values, torch.stack([value.to(device) for value in values.values()]).tolist(), strict=True))
