"""Handing a submission's hooks and a training set to the training loop."""

from functools import partial
from pathlib import Path

from torch import Tensor

from foldlab.base.progress import log
from foldlab.base.settings import Settings
from foldlab.benchmark.batches import training_batch
from foldlab.benchmark.entries.recipes import TRACK_VALIDATIONS, Recipe
from foldlab.benchmark.model import Model
from foldlab.data.store import Dataset
from foldlab.folding.batch import Batch
from foldlab.training import loop
from foldlab.training.checkpoints import save_weights, weights_path
from foldlab.training.step import Task


class Fitted(Settings):
    parameters: int
    training_seconds: float
    device: str
    devices: int


def scored_steps(recipe: Recipe, learns: bool) -> tuple[int, ...]:
    """Step 0 and even shares of the budget. A model without weights has a flat curve, and needs only its ends."""
    steps = recipe.config["train"]["max_steps"]
    intervals = (recipe.runner.train.validations or TRACK_VALIDATIONS) if learns else 1
    return 0, *loop.even_steps(steps, intervals)


def fit(
    model: Model, batch_size: int, dataset: Dataset, out: Path, evaluate: loop.Evaluate, tensorboard: bool
) -> Fitted:
    """Train, leaving weights in `out` and calling `evaluate` at each scored step."""
    recipe, world = model.recipe, model.world
    runner = recipe.runner
    plan = loop.Plan(
        seed=runner.seed,
        samples=recipe.config["train"]["samples"],
        batch_size=batch_size,
        micro_batch_size=runner.data.batch_size or (1 if world.device.type == "cpu" else -(-batch_size // world.size)),
        checkpoint_steps=scored_steps(recipe, model.parameters > 0),
        clip_norm=runner.optim.grad_clip_norm,
        save_seconds=runner.train.save_seconds,
        tensorboard=tensorboard,
    )
    log.info(f"{recipe.name}: {model.parameters:,} parameters, {plan.samples:,} samples, on {world.describe()}.")
    seconds = 0.0
    if model.parameters:
        seconds = loop.train(_task(model, plan, dataset), plan, out, world, evaluate).seconds
    else:
        for step in plan.checkpoint_steps:
            if world.is_main:
                save_weights(model.network, weights_path(out, step))
            evaluate(step)
    return Fitted(parameters=model.parameters, training_seconds=seconds, device=world.describe(), devices=world.size)


def _task(model: Model, plan: loop.Plan, dataset: Dataset) -> Task:
    hooks, network, cfg, data = model.hooks, model.network, model.recipe.config, model.recipe.runner.data

    def compute(batch: Batch, step: int) -> dict[str, Tensor]:
        seen = plan.samples_before(step)
        runtime = {
            "step": step,
            "cumulative_samples_seen": seen,
            "max_steps": plan.steps,
            "sample_budget": plan.samples,
        }
        answer = hooks.run_batch(network, batch, cfg | {"_runtime": runtime}, training=True)
        return {name: value.float().mean() for name, value in answer.items() if name != "pred_atom14"}

    optimizer = hooks.build_optimizer(cfg, network)
    lengths = [min(len(chain.sequence), data.crop_size) for chain in dataset.chains.values()]
    load = partial(training_batch, dataset, data)
    return Task(network, optimizer, hooks.build_scheduler(cfg, optimizer), dataset.ids, lengths, load, compute)
