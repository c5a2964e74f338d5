"""The training loop. Killed at any moment and started again, it ends with the weights of an unbroken run."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from foldlab.base.errors import Stopped
from foldlab.base.progress import log, progress
from foldlab.base.workers import map_threads
from foldlab.training.checkpoints import load_state, save_state, save_weights, weights_path
from foldlab.training.devices import World
from foldlab.training.metrics import MetricsLog
from foldlab.training.samples import micro_batches
from foldlab.training.signals import StopRequests
from foldlab.training.step import MicroBatch, Stepper, Task

Evaluate = Callable[[int], dict[str, float]]
"""Called by every process with the step, once its weights are saved; perhaps again after a restart."""


@dataclass(frozen=True)
class Plan:
    seed: int
    samples: int
    batch_size: int
    """Samples to an optimizer step, over all processes. The last step takes what is left of the budget."""
    micro_batch_size: int
    checkpoint_steps: tuple[int, ...]
    clip_norm: float = 0.0
    save_seconds: float = 60.0
    tensorboard: bool = False

    @property
    def steps(self) -> int:
        return -(-self.samples // self.batch_size)

    def samples_before(self, step: int) -> int:
        return min(step * self.batch_size, self.samples)


def even_steps(steps: int, intervals: int) -> tuple[int, ...]:
    """The steps that end even shares of training."""
    return tuple(sorted({-(-steps * part // intervals) for part in range(1, intervals + 1)}))


@dataclass
class Position:
    step: int = 0
    seconds: float = 0.0
    """Spent on the steps themselves, without saving and evaluation."""
    log_offset: int = 0


def train(task: Task, plan: Plan, folder: Path, world: World, evaluate: Evaluate) -> Position:
    """Train to the end of the plan, continuing from the state in `folder` if there is one."""
    with ExitStack() as stack:
        position = _restore(task, folder)
        metrics = None
        if world.is_main:
            metrics = stack.enter_context(
                closing(MetricsLog(folder, position.step, position.log_offset, plan.tensorboard))
            )
        loop = _Loop(task, plan, folder, world, evaluate, position, metrics)
        stack.enter_context(loop.stop.listening())
        loop.run()
        return position


def _stateful(task: Task) -> dict[str, Any]:
    parts = {"model": task.model, "optimizer": task.optimizer, "scheduler": task.scheduler}
    return {name: part for name, part in parts.items() if hasattr(part, "state_dict")}


def _restore(task: Task, folder: Path) -> Position:
    if (state := load_state(folder)) is None:
        return Position()
    for name, part in _stateful(task).items():
        part.load_state_dict(state[name])
    log.info(f"Continuing from step {state['position']['step']}.")
    return Position(**state["position"])


@dataclass
class _Loop:
    task: Task
    plan: Plan
    folder: Path
    world: World
    evaluate: Evaluate
    position: Position
    metrics: MetricsLog | None

    def __post_init__(self) -> None:
        self.stop = StopRequests()
        self.saved_at = time.monotonic()

    def run(self) -> None:
        plan, position = self.plan, self.position
        stepper = Stepper(self.task, self.world, plan.clip_norm)
        if position.step in plan.checkpoint_steps:
            self._checkpoint()
        started = time.perf_counter()
        for parts in progress(self._loaded_steps(), "Training", plan.steps, position.step):
            values = stepper.step(position.step, parts)
            seconds = time.perf_counter() - started
            position.step, position.seconds = position.step + 1, position.seconds + seconds
            if self.metrics:
                self.metrics.write(
                    position.step, values | {"samples": plan.samples_before(position.step), "seconds": seconds}
                )
            if signal := max(self.world.gather(self.stop.signal)):
                self._save()
                # torchrun kills the others when one process ends.
                self.world.gather(None)
                raise Stopped(signal, position.step)
            if position.step in plan.checkpoint_steps:
                self._checkpoint()
            elif time.monotonic() - self.saved_at > plan.save_seconds:
                self._save()
            started = time.perf_counter()

    def _loaded_steps(self) -> Iterator[list[MicroBatch]]:
        return map_threads(self._load, range(self.position.step, self.plan.steps), threads=1)

    def _load(self, step: int) -> list[MicroBatch]:
        plan, world = self.plan, self.world
        indices = range(plan.samples_before(step), plan.samples_before(step + 1))
        groups = micro_batches(plan.seed, indices, self.task.lengths, plan.micro_batch_size)
        own = [(group, len(group) / len(indices)) for group in world.share(groups)] or [(groups[-1], 0.0)]
        return [MicroBatch(group, self.task.load(group), share) for group, share in own]

    def _save(self) -> None:
        if self.metrics:
            self.position.log_offset = self.metrics.sync()
            parts = {name: part.state_dict() for name, part in _stateful(self.task).items()}
            save_state(self.folder, parts | {"position": asdict(self.position)})
        self.saved_at = time.monotonic()

    def _checkpoint(self) -> None:
        step = self.position.step
        self._save()
        if self.world.is_main:
            save_weights(self.task.model, weights_path(self.folder, step))
        self.world.gather(None)
        with self.stop.at_once(step):
            values = self.evaluate(step)
        if self.metrics:
            self.metrics.plot("val", step, values)
