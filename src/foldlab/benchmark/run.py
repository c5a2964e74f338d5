"""`foldlab train` and `foldlab submit`: one recipe on one benchmark, to a scored run."""

import os
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from foldlab import __version__
from foldlab.base.errors import UserError
from foldlab.base.files import StrPath, read_json, write_json
from foldlab.base.progress import log
from foldlab.benchmark.batches import Batch, training_batch
from foldlab.benchmark.evaluation import evaluate, floor_scores
from foldlab.benchmark.predictor import Predictor
from foldlab.benchmark.recipes import Recipe, load_recipe, resolve
from foldlab.benchmark.results import RUN, ChainScores, scores_path, summarise
from foldlab.benchmark.tracks import DEFAULT_TRACK, Track, load_track
from foldlab.data.store import Dataset
from foldlab.scoring.foldscore import METRICS, SCORER_VERSION
from foldlab.splits.stored import Benchmark, PrivateFolder
from foldlab.training import loop
from foldlab.training.checkpoints import load_weights, save_weights, weights_path
from foldlab.training.devices import World, join_world
from foldlab.training.step import Task

SCORED_INTERVALS = 10


@dataclass(frozen=True)
class RunOptions:
    track: str | Path = DEFAULT_TRACK
    samples: int | None = None
    seed: int | None = None
    overrides: Sequence[str] = ()
    """`KEY=VALUE` for dotted keys of the recipe."""
    device: str = "auto"
    tensorboard: bool = False
    force: bool = False

    def all_overrides(self) -> list[str]:
        named = {"train.samples": self.samples, "seed": self.seed}
        return [*self.overrides, *(f"{key}={value}" for key, value in named.items() if value is not None)]


def train(benchmark: StrPath, recipe: str | Path, out: StrPath, options: RunOptions | None = None) -> dict[str, Any]:
    """Train a built-in recipe, a recipe file or a submission folder, and score it on public validation.

    Returns the content of `out/result.json`. An interrupted run continues where it stopped.
    """
    return _run(Benchmark(benchmark), None, load_recipe(recipe), Path(out), options or RunOptions())


def submit(
    benchmark: StrPath,
    private: StrPath,
    recipe: str | Path,
    out: StrPath,
    options: RunOptions | None = None,
    trusted: bool = False,
) -> dict[str, Any]:
    """`train`, and then score each checkpoint on the hidden split. The run holds only aggregates of it."""
    public, loaded = Benchmark(benchmark), load_recipe(recipe)
    hidden = PrivateFolder(private, public).data("hidden")
    if len(hidden) == 0:
        raise UserError(f"{private} has no hidden chains. Use `foldlab train`, or split again with --hidden.")
    if not (loaded.is_built_in or trusted):
        raise UserError(
            f"{loaded.folder} would run with access to the hidden labels. Pass --trusted if you trust its code."
        )
    return _run(public, hidden, loaded, Path(out), options or RunOptions())


def _run(
    benchmark: Benchmark, hidden: Dataset | None, recipe: Recipe, out: Path, options: RunOptions
) -> dict[str, Any]:
    track = load_track(options.track)
    recipe, off_track = resolve(recipe, track, options.all_overrides())
    identity = {
        "recipe": recipe.config,
        "code_sha256": recipe.code_hash(),
        "track_constants": track.model_dump(),
        "data_fingerprint": benchmark.fingerprint,
        "scorer_version": SCORER_VERSION,
    }
    training_set, validation = benchmark.data("train"), benchmark.data("val")
    with join_world(options.device) as world:
        predictor = Predictor.build(recipe, world)
        if track.max_parameters and predictor.parameters > track.max_parameters:
            off_track.append(f"{predictor.parameters:,} parameters, above {track.max_parameters:,}")
        plan = _plan(recipe, track, world, predictor.parameters > 0, options.tensorboard)
        with RUN.claim(out, identity, options.force) if world.is_main else nullcontext():
            world.gather(None)
            log.info(
                f"{recipe.name}: {predictor.parameters:,} parameters, {plan.samples:,} samples, on {world.describe()}."
            )
            if off_track:
                log.info(f"Off the track {track.name}, so never ranked: {'; '.join(off_track)}.")
            seconds = _fit(predictor, plan, training_set, validation, out)
            curve = [read_json(scores_path(out, step)) for step in plan.checkpoint_steps]
            val = _summary(plan, curve, validation, world)
            result = {
                "name": recipe.name,
                "track": track.name,
                "off_track": off_track,
                "seed": plan.seed,
                "samples": plan.samples,
                "parameters": predictor.parameters,
                **_headline(val),
                "samples_per_second": plan.samples / seconds if seconds else None,
                "training_seconds": seconds,
                "device": world.describe(),
                "devices": world.size,
                "foldlab_version": __version__,
                "weights": weights_path(Path(), plan.steps).as_posix(),
                "benchmark": os.path.relpath(benchmark.folder.resolve(), out.resolve()),
                "submission": None if recipe.is_built_in else os.path.relpath(recipe.file, out.resolve()),
                **identity,
                "val": val,
                **(_score_hidden(predictor, plan, hidden, out) if hidden else {}),
                "finished": datetime.now(UTC).isoformat(timespec="seconds"),
            }
            return RUN.finish(out, result) if world.is_main else result


def _plan(recipe: Recipe, track: Track, world: World, learns: bool, tensorboard: bool) -> loop.Plan:
    runner, steps = recipe.runner, recipe.config["train"]["max_steps"]
    intervals = SCORED_INTERVALS if learns else 1
    return loop.Plan(
        seed=runner.seed,
        samples=recipe.config["train"]["samples"],
        batch_size=track.batch_size,
        micro_batch_size=runner.data.batch_size
        or (1 if world.device.type == "cpu" else -(-track.batch_size // world.size)),
        checkpoint_steps=tuple(sorted({-(-steps * tenth // intervals) for tenth in range(intervals + 1)})),
        clip_norm=runner.optim.grad_clip_norm,
        save_seconds=runner.train.save_seconds,
        tensorboard=tensorboard,
    )


def _fit(predictor: Predictor, plan: loop.Plan, training_set: Dataset, validation: Dataset, out: Path) -> float:
    """Leave weights and validation scores for each checkpoint in `out`. Returns the seconds of training."""
    world = predictor.world

    def validate(step: int) -> dict[str, float]:
        path = scores_path(out, step)
        if not world.gather(path.exists())[0]:
            scores = evaluate(
                predictor, validation, out / "predictions" if step == plan.steps else None, weights_path(out, step).name
            )
            if world.is_main:
                write_json(path, scores)
            world.gather(None)
        means = {name: float(np.mean([chain[name] for chain in read_json(path).values()])) for name in METRICS}
        headline = f"FoldScore {means['foldscore']:.3f}, lDDT-CA {means['lddt_ca']:.3f}"
        log.info(f"{plan.samples_before(step):>9,} samples: {headline}")
        return means

    if predictor.parameters:
        return loop.train(_task(predictor, plan, training_set), plan, out, world, validate).seconds
    for step in plan.checkpoint_steps:
        if world.is_main:
            save_weights(predictor.model, weights_path(out, step))
        validate(step)
    return 0.0


def _task(predictor: Predictor, plan: loop.Plan, dataset: Dataset) -> Task:
    hooks, model, cfg, data = predictor.hooks, predictor.model, predictor.recipe.config, predictor.recipe.runner.data

    def compute(batch: Batch, step: int) -> dict[str, Tensor]:
        seen = plan.samples_before(step)
        runtime = {
            "step": step,
            "cumulative_samples_seen": seen,
            "max_steps": plan.steps,
            "sample_budget": plan.samples,
        }
        answer = hooks.run_batch(model, batch, cfg | {"_runtime": runtime}, training=True)
        return {name: value.float().mean() for name, value in answer.items() if name != "pred_atom14"}

    optimizer = hooks.build_optimizer(cfg, model)
    lengths = [min(len(chain.sequence), data.crop_size) for chain in dataset.chains.values()]
    load = partial(training_batch, dataset, data)
    return Task(model, optimizer, hooks.build_scheduler(cfg, optimizer), dataset.ids, lengths, load, compute)


def _summary(plan: loop.Plan, curve: list[ChainScores], dataset: Dataset, world: World) -> dict[str, Any]:
    samples = [plan.samples_before(step) for step in plan.checkpoint_steps]
    return summarise(plan.checkpoint_steps, samples, curve, floor_scores(dataset, world))


def _headline(val: dict[str, Any]) -> dict[str, Any]:
    names = ("foldscore", "lddt_ca")
    return {
        **{name: val["final"]["mean"][name] for name in names},
        "foldscore_auc": val["auc"]["mean"]["foldscore"],
        "floor": {floor: {name: scores["mean"][name] for name in names} for floor, scores in val["floor"].items()},
    }


def _score_hidden(predictor: Predictor, plan: loop.Plan, hidden: Dataset, out: Path) -> dict[str, Any]:
    log.info(f"Scoring {len(plan.checkpoint_steps)} checkpoints on {len(hidden)} hidden chains.")
    curve = []
    for step in plan.checkpoint_steps:
        load_weights(predictor.model, weights_path(out, step))
        curve.append(evaluate(predictor, hidden))
    summary = _summary(plan, curve, hidden, predictor.world)
    return {
        "final_hidden_foldscore": summary["final"]["mean"]["foldscore"],
        "foldscore_auc_hidden": summary["auc"]["mean"]["foldscore"],
        "hidden_fingerprint": hidden.fingerprint,
        "hidden": summary,
    }
