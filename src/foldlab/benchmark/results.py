"""A run on disk. Nothing here needs torch."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from foldlab.base.errors import UserError
from foldlab.base.files import StrPath, StrPaths, as_paths, read_json, write_bytes
from foldlab.base.files.arrays import read_npz, to_npz
from foldlab.base.output.formats import FolderFormat
from foldlab.base.progress import log
from foldlab.benchmark.entries.recipes import CODE_COPY, Recipe
from foldlab.benchmark.summaries import ChainScores, RunResult
from foldlab.data.example import chain_stem
from foldlab.splits.stored import Benchmark

PREDICTIONS, SEALED = "predictions", ".sealed"
FLOORS = ("extended", "helix")
_ENTRIES = (
    *("state.pt", "checkpoints/step-#.safetensors", "metrics.jsonl", "tensorboard/events.out.tfevents.*"),
    *("scores/step-#.json", f"{PREDICTIONS}/chain_*.npz", f"{SEALED}/**"),
    *(f"{CODE_COPY}/**/*.{extension}" for extension in ("py", "tsv", "yaml", "yml")),
)
RUN = FolderFormat[RunResult]("run", 1, "result.json", _ENTRIES)


def scores_path(run: Path, step: int) -> Path:
    return run / "scores" / f"step-{step:06d}.json"


def prediction_path(folder: Path, chain_id: str) -> Path:
    return folder / f"{chain_stem(chain_id)}.npz"


def write_prediction(folder: Path, chain_id: str, atoms: np.ndarray, checkpoint: str) -> None:
    """In the official form."""
    arrays = {"pred_atom14": atoms.astype(np.float32), "masked_length": np.int32(len(atoms)), "ckpt": checkpoint}
    write_bytes(prediction_path(folder, chain_id), to_npz(arrays))


def read_prediction(folder: Path, chain_id: str) -> np.ndarray:
    path = prediction_path(folder, chain_id)
    try:
        return np.asarray(read_npz(path, "pred_atom14")["pred_atom14"], np.float32)
    except (TypeError, ValueError) as error:
        raise UserError(f"The prediction for {chain_id}, {path}, is missing or unreadable.") from error


class Run:
    """A finished run's folder. `result` is what `train` or `submit` returned."""

    def __init__(self, folder: StrPath) -> None:
        self.folder = Path(folder)
        self.result = RUN.read(self.folder)

    def __repr__(self) -> str:
        return "<Run {}: {name}, {samples:,} samples, FoldScore {foldscore:.3f}>".format(self.folder, **self.result)

    def benchmark(self, moved_to: StrPath | None = None) -> Benchmark:
        """The benchmark that it was trained on."""
        folder = Path(moved_to) if moved_to else self.folder.resolve() / self.result["benchmark"]
        if not moved_to and not folder.exists():
            raise UserError(f"The benchmark of {self.folder} is no longer at {folder.resolve()}. Pass --benchmark.")
        benchmark = Benchmark(folder)
        if benchmark.fingerprint != self.result["data_fingerprint"]:
            raise UserError(f"{self.folder} was trained on other data than {folder}.")
        return benchmark

    @property
    def recipe(self) -> Recipe:
        file = (self.folder.resolve() / (self.result["submission"] or RUN.summary)).resolve()
        return Recipe(self.result["name"], file, self.result["recipe"])

    @property
    def has_other_code(self) -> bool:
        """Whether its model's code has changed since it was trained.

        Version 0.1 did not note a built-in model's, so there it is false.
        """
        return self.result["code_sha256"] not in (None, self.recipe.code_hash())

    @property
    def final_weights(self) -> Path:
        return self.folder / self.result["weights"]

    def chain_scores(self, checkpoint: int = -1) -> ChainScores:
        """Every metric for each chain of public validation, at a place in the learning curve."""
        return dict(read_json(scores_path(self.folder, self.result["val"]["curve"][checkpoint]["step"])))

    def prediction(self, chain_id: str) -> np.ndarray:
        """The (L, 14, 3) atoms of a validation chain, from the last checkpoint."""
        return read_prediction(self.folder / PREDICTIONS, chain_id)

    def training_log(self) -> list[dict[str, float]]:
        """The loss terms of each step."""
        return logged_steps(self.folder)


def logged_steps(run: Path) -> list[dict[str, float]]:
    """Whole lines only, as the run may be writing."""
    path = run / "metrics.jsonl"
    steps = []
    for number, line in enumerate(path.read_bytes().split(b"\n")[:-1] if path.exists() else [], 1):
        try:
            step = json.loads(line.decode())
            is_sound = all(isinstance(step[key], int | float) for key in ("step", "samples", "seconds"))
        except ValueError, LookupError, TypeError:
            is_sound = False
        if not is_sound:
            raise UserError(f"{path} is damaged at line {number}. Restore it, or delete it and do without the losses.")
        steps.append(step)
    return steps


def find_runs(paths: StrPaths) -> list[Run]:
    """The runs at or below the paths, in the order given, and oldest first within a folder."""
    runs: dict[Path, Run] = {}
    for path in (path.resolve() for path in as_paths(paths)):
        folder = path.parent if path.is_file() else path
        started = RUN.started_below(folder)
        finished = [Run(found) for found in started if RUN.is_finished(found) or found == folder]
        if not finished:
            raise UserError(f"There is no finished run in {path}.")
        if unfinished := [found for found in started if not RUN.is_finished(found)]:
            log.warning(f"Unfinished runs are left out: {len(unfinished)}, such as {unfinished[0]}.")
        runs |= {run.folder: run for run in sorted(finished, key=lambda run: run.result["finished"])}
    return list(runs.values())


def label_runs(runs: Sequence[Run]) -> dict[str, Run]:
    """Runs whose scores compare, by label: the folder's name, or its path where names repeat."""
    for key, what in (
        ("data_fingerprint", "data"),
        ("hidden_fingerprint", "hidden splits"),
        ("scorer_version", "scorer versions"),
    ):
        require_same([run for run in runs if key in run.result], key, what)
    names = [run.folder.name for run in runs]
    if len(set(names)) < len(names):
        common = os.path.commonpath([run.folder for run in runs])
        names = [str(run.folder.relative_to(common)) for run in runs]
    return dict(zip(names, runs, strict=True))


def require_same(runs: Sequence[Run], key: str, what: str) -> None:
    for run in runs:
        if run.result.get(key) != runs[0].result.get(key):
            raise UserError(f"{runs[0].folder} and {run.folder} have different {what}, so their scores do not compare.")
