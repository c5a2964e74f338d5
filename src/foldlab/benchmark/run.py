"""`foldlab train` and `foldlab submit`: one recipe on one benchmark, to a scored run."""

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import numpy as np

from foldlab import __version__
from foldlab.base.code import package_hash
from foldlab.base.errors import UserError
from foldlab.base.files import StrPath, StrPaths, as_list, as_paths, read_json, to_json, write_bytes, write_json
from foldlab.base.launching import world_size
from foldlab.base.output.folder import claim_folder
from foldlab.base.progress import log
from foldlab.benchmark.entries.inspection import require_clean_folder
from foldlab.benchmark.entries.recipes import CODE_COPY, Recipe, load_recipe, resolve
from foldlab.benchmark.evaluation import evaluate, floor_scores
from foldlab.benchmark.fitting import Fitted, fit, scored_steps
from foldlab.benchmark.model import Model
from foldlab.benchmark.results import PREDICTIONS, RUN, scores_path
from foldlab.benchmark.sealing.sandbox import Sandbox
from foldlab.benchmark.sealing.submission import SealedSubmission
from foldlab.benchmark.summaries import ChainScores, HiddenScores, RunPlan, RunResult, summarise
from foldlab.benchmark.tracks import DEFAULT_TRACK, Track, load_track
from foldlab.data.store import Dataset
from foldlab.scoring.foldscore import METRICS, SCORER_VERSION
from foldlab.splits.stored import RUNS, Benchmark, PrivateFolder
from foldlab.training.checkpoints import weights_path
from foldlab.training.devices import World, join_world, pick_device, using_device
from foldlab.training.metrics import require_tensorboard


@dataclass(frozen=True)
class RunOptions:
    """How `train` and `submit` run a recipe. `samples` and `seed` replace the track's, and the run is then unranked."""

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
        return [*as_list(self.overrides), *(f"{key}={value}" for key, value in named.items() if value is not None)]


@dataclass(frozen=True)
class Sealing:
    """How `submit` runs code that is not foldlab's own."""

    trusted: bool = False
    """Without bubblewrap, and so with access to everything that the user has."""
    expose: StrPaths = ()
    """More files or folders that the code may read."""
    processes: int = 1
    """For training on several devices."""


def train(benchmark: StrPath, recipe: str | Path, out: StrPath, options: RunOptions | None = None) -> RunResult:
    """Train a built-in recipe, a recipe file or a submission folder, and score it on public validation.

    Returns the content of `out/result.json`. An interrupted run continues where it stopped.
    """
    return _run_here(_Job.prepare(benchmark, None, recipe, out, options))


def submit(
    benchmark: StrPath,
    private: StrPath,
    recipe: str | Path,
    out: StrPath,
    options: RunOptions | None = None,
    sealing: Sealing | None = None,
) -> RunResult:
    """`train`, and then score each checkpoint on the hidden split. The run holds only aggregates of it.

    A submission's code runs sealed in other processes, and this one never imports it.
    """
    job = _Job.prepare(benchmark, private, recipe, out, options)
    return _run_here(job) if job.recipe.is_built_in else _run_apart(job, sealing or Sealing())


@dataclass(frozen=True)
class _Job:
    benchmark: Benchmark
    private: PrivateFolder | None
    recipe: Recipe
    track: Track
    off_track: list[str]
    out: Path
    options: RunOptions
    plan: RunPlan

    @classmethod
    def prepare(
        cls, public: StrPath, private: StrPath | None, recipe: str | Path, out: StrPath, options: RunOptions | None
    ) -> _Job:
        benchmark, options = Benchmark(public), options or RunOptions()
        hidden = PrivateFolder(private, benchmark) if private else None
        benchmark.data("train")
        if hidden and len(hidden.data("hidden")) == 0:
            raise UserError(f"{private} has no hidden chains. Use `foldlab train`, or split again with --hidden.")
        if options.tensorboard:
            require_tensorboard()
        track = load_track(options.track)
        resolved, off_track = resolve(load_recipe(recipe), track, options.all_overrides())
        plan: RunPlan = {
            "recipe": resolved.config,
            "code_sha256": resolved.code_hash(),
            "track_constants": track.model_dump(),
            "data_fingerprint": benchmark.fingerprint,
            "scorer_version": SCORER_VERSION,
        }
        return cls(benchmark, hidden, resolved, track, off_track, Path(out), options, plan)

    @contextmanager
    def claim(self, world: World, sealed: bool = False) -> Iterator[Path]:
        """Gives the folder to write in, which holds a copy of the code."""
        with world.shared(claim_folder(RUN, self.out, {**self.plan, "sealed": sealed}, self.options.force)) as work:
            if self.off_track:
                log.info(f"Off the track {self.track.name}, so never ranked: {'; '.join(self.off_track)}.")
            config = {} if self.recipe.is_built_in else {self.recipe.file.name: self.recipe.file}
            for name, file in (self.recipe.code_files() | config).items() if world.is_main else ():
                if "/site-packages/" not in name:  # An environment in the folder is not the model's own code.
                    write_bytes(work / CODE_COPY / name, file.read_bytes())
            yield work

    def samples_before(self, step: int) -> int:
        return int(min(step * self.track.batch_size, self.recipe.config["train"]["samples"]))


def _run_here(job: _Job) -> RunResult:
    validation, last_step = job.benchmark.data("val"), job.recipe.config["train"]["max_steps"]
    with join_world(job.options.device) as world:
        model = Model.build(job.recipe, world)

        def validate(step: int) -> dict[str, float]:
            keep_in = work / PREDICTIONS if step == last_step else None
            score = partial(evaluate, model, validation, keep_in, weights_path(work, step).name)
            return _validate(job, work, world, step, score)

        def score_hidden(weights: Path, hidden: Dataset) -> ChainScores:
            return evaluate(model.with_weights(weights), hidden)

        with job.claim(world) as work:
            data = job.benchmark.data("train")
            fitted = fit(model, job.track.batch_size, data, work, validate, job.options.tensorboard)
            return _finish(job, work, world, fitted, score_hidden, sealed=False)


def _run_apart(job: _Job, sealing: Sealing) -> RunResult:
    assert job.private is not None
    if world_size() > 1:
        raise UserError("A submission cannot be sealed under torchrun. Run `foldlab submit` alone, with --processes.")
    require_clean_folder(job.recipe, ignore=job.out)
    secrets = job.private.folder, job.benchmark.folder, job.out
    sandbox = None if sealing.trusted else Sandbox.around(job.recipe, as_paths(sealing.expose), secrets)
    pick_device(job.options.device)
    submission = SealedSubmission(job.recipe, sandbox, job.options.device)
    validation, log_file = job.benchmark.data("val"), job.private.folder / RUNS / "last-prediction.log"
    with using_device("cpu") as world, job.claim(world, sealed=sandbox is not None) as work:
        training = submission.train(
            job.benchmark.data("train"),
            validation,
            work,
            job.track.batch_size,
            sealing.processes,
            job.options.tensorboard,
        )
        for step in scored_steps(job.recipe, training.fitted.parameters > 0):
            _validate(job, work, world, step, partial(training.take_checkpoint, step))
        score_hidden = partial(submission.score, log_file=log_file)
        result = _finish(job, work, world, training.fitted, score_hidden, sealed=sandbox is not None)
        training.remove()
        return result


def _stored(path: Path, world: World, score: Callable[[], ChainScores]) -> ChainScores:
    """Scores are computed once, so that a continued run does not repeat them."""
    if not world.gather(path.exists())[0]:
        scores = score()
        if world.is_main:
            write_json(path, scores)
        world.gather(None)
    return dict(read_json(path))


def _validate(job: _Job, work: Path, world: World, step: int, score: Callable[[], ChainScores]) -> dict[str, float]:
    scores = _stored(scores_path(work, step), world, score)
    means = {name: float(np.mean([chain[name] for chain in scores.values()])) for name in METRICS}
    log.info(
        f"{job.samples_before(step):>9,} samples: FoldScore {means['foldscore']:.3f}, lDDT-CA {means['lddt_ca']:.3f}"
    )
    return means


def _finish(
    job: _Job,
    work: Path,
    world: World,
    fitted: Fitted,
    score_hidden: Callable[[Path, Dataset], ChainScores],
    sealed: bool,
) -> RunResult:
    steps, limit = scored_steps(job.recipe, fitted.parameters > 0), job.track.max_parameters
    samples = [job.samples_before(step) for step in steps]
    curve = [read_json(scores_path(work, step)) for step in steps]
    val = summarise(steps, samples, curve, floor_scores(job.benchmark.data("val"), world))
    too_large = [f"{fitted.parameters:,} parameters, above {limit:,}"] if limit and fitted.parameters > limit else []
    headline = ("foldscore", "lddt_ca")
    result: RunResult = {
        "name": job.recipe.name,
        "track": job.track.name,
        "off_track": job.off_track + too_large,
        "seed": job.recipe.runner.seed,
        "samples": samples[-1],
        "foldscore": val["final"]["mean"]["foldscore"],
        "lddt_ca": val["final"]["mean"]["lddt_ca"],
        "foldscore_auc": val["auc"]["mean"]["foldscore"],
        "floor": {floor: {name: scores["mean"][name] for name in headline} for floor, scores in val["floor"].items()},
        "samples_per_second": samples[-1] / fitted.training_seconds if fitted.training_seconds else None,
        "parameters": fitted.parameters,
        "training_seconds": fitted.training_seconds,
        "device": fitted.device,
        "devices": fitted.devices,
        "sealed": sealed,
        "foldlab_version": __version__,
        "weights": weights_path(Path(), steps[-1]).as_posix(),
        "benchmark": os.path.relpath(job.benchmark.folder.resolve(), job.out.resolve()),
        "submission": None if job.recipe.is_built_in else os.path.relpath(job.recipe.file, job.out.resolve()),
        **job.plan,
        "val": val,
        **_hidden_results(job, work, world, steps, score_hidden),
        "finished": datetime.now(UTC).isoformat(timespec="milliseconds"),
    }
    return RUN.finish(work, result) if world.is_main else result


def _hidden_results(
    job: _Job, work: Path, world: World, steps: Sequence[int], score: Callable[[Path, Dataset], ChainScores]
) -> HiddenScores:
    if job.private is None:
        return {}
    hidden, curve = job.private.data("hidden"), []
    log.info(f"Scoring {len(steps)} checkpoints on {len(hidden):,} hidden chains.")
    for weights in (weights_path(work, step) for step in steps):
        # Scores of single hidden chains stay in the private folder, named by all that they depend on.
        key = hashlib.sha256(
            to_json([job.plan, hidden.fingerprint, package_hash()]).encode() + weights.read_bytes()
        ).hexdigest()
        curve.append(_stored(job.private.folder / RUNS / f"{key[:32]}.json", world, partial(score, weights, hidden)))
    summary = summarise(steps, [job.samples_before(step) for step in steps], curve, floor_scores(hidden, world))
    return {
        "final_hidden_foldscore": summary["final"]["mean"]["foldscore"],
        "foldscore_auc_hidden": summary["auc"]["mean"]["foldscore"],
        "hidden_fingerprint": hidden.fingerprint,
        "hidden": summary,
    }
