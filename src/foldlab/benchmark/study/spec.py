"""A study's file, and the runs that it stands for."""

import hashlib
import itertools
import json
import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field

from foldlab.base.errors import UserError
from foldlab.base.files import StrPath, safe_name, to_json
from foldlab.base.files.configs import Config, read_yaml
from foldlab.base.settings import Settings, validate
from foldlab.benchmark.entries.recipes import load_recipe
from foldlab.benchmark.tracks import DEFAULT_TRACK, load_track
from foldlab.splits.stored import Benchmark

STUDY_FILE = "study.yaml"
MAX_RUNS = 10_000


class Variant(Settings):
    """What is left out comes from the top of the file."""

    recipe: str | None = None
    """A built-in name, a recipe file or a submission's folder."""
    track: str | None = None
    samples: int | None = Field(default=None, ge=1)
    set: Config = Field(default_factory=dict)


class StudyFile(Variant):
    benchmark: str
    seeds: list[Annotated[int, Field(ge=0)]] = Field(default=[0], min_length=1)
    runs: dict[str, Variant | None] = Field(default_factory=dict)
    grid: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(default_factory=dict)
    processes: int = Field(default=1, ge=1)
    """Devices to a run."""
    slurm: Config = Field(default_factory=dict)
    """Parameters of submitit's SlurmExecutor, such as partition, time and gpus_per_node."""


@dataclass(frozen=True)
class StudyRun:
    study: Path
    variant: str
    seed: int
    benchmark: Path
    recipe: str
    track: str
    overrides: tuple[str, ...]
    processes: int

    @property
    def name(self) -> str:
        return f"{self.variant}-seed{self.seed}"

    @property
    def folder(self) -> Path:
        return self.study.parent / "runs" / self.name

    def side_file(self, extension: str) -> Path:
        return self.study.parent / "logs" / f"{self.name}{extension}"

    def arguments(self) -> list[str]:
        """Of the `foldlab` command that makes this run."""
        options = [f"--recipe={self.recipe}", f"--track={self.track}", f"--seed={self.seed}", f"--out={self.folder}"]
        return ["train", str(self.benchmark), *options, *(f"--set={override}" for override in self.overrides)]

    def signature(self) -> str:
        """Changes with the run's settings, data and own code, and not when the study is moved.

        A built-in model's code is left out, as in stored signatures. The run's result names it.
        """
        recipe, data = load_recipe(self.recipe), Benchmark(self.benchmark).fingerprint
        inputs = [
            recipe.config,
            None if recipe.is_built_in else recipe.code_hash(),
            load_track(self.track).model_dump(),
            self.overrides,
            data,
        ]
        return hashlib.sha256(to_json(inputs).encode()).hexdigest()


@dataclass(frozen=True)
class Study:
    file: Path
    settings: StudyFile
    runs: list[StudyRun]

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """From the file, or the folder that holds it as study.yaml."""
        file = (Path(path) / STUDY_FILE if Path(path).is_dir() else Path(path)).resolve()
        settings = validate(StudyFile, read_yaml(file), file)
        variants = {name: variant or Variant() for name, variant in settings.runs.items()} or {"": Variant()}
        if len(variants) * len(settings.seeds) * math.prod(map(len, settings.grid.values())) > MAX_RUNS:
            raise UserError(f"{file} stands for more than {MAX_RUNS:,} runs, which is the limit.")
        points = [
            dict(zip(settings.grid, values, strict=True)) for values in itertools.product(*settings.grid.values())
        ]
        runs = [
            _make_run(file, settings, name, variant, point, seed)
            for seed in settings.seeds
            for name, variant in variants.items()
            for point in points
        ]
        seen: set[str] = set()
        for run in runs:
            if run.name.casefold() in seen:
                raise UserError(
                    f"{file} has two runs that would be named {run.name}. Rename one, or remove a repeated value."
                )
            seen.add(run.name.casefold())
        return cls(file, settings, runs)

    @property
    def folder(self) -> Path:
        return self.file.parent


def _make_run(file: Path, top: StudyFile, name: str, variant: Variant, point: Config, seed: int) -> StudyRun:
    def located(value: str) -> str:
        """A path if there is one beside the file, and otherwise a built-in name. `Path.exists` fails on a long name."""
        return str(file.parent / value) if os.path.exists(file.parent / value) else value  # noqa: PTH110

    if not (recipe := variant.recipe or top.recipe):
        raise UserError(f"{file}: give a recipe, at the top or for the run {name!r}.")
    samples = variant.samples or top.samples
    settings = ({"train.samples": samples} if samples else {}) | top.set | variant.set | point
    if "seed" in settings:
        raise UserError(f"{file}: list seeds under `seeds`, not under `set` or `grid`.")
    label = "-".join(filter(None, [name, *(f"{key.rpartition('.')[2]}={value}" for key, value in point.items())]))
    return StudyRun(
        study=file,
        variant=safe_name(label or Path(recipe).stem) or "run",
        seed=seed,
        benchmark=file.parent / Path(top.benchmark).expanduser(),
        recipe=located(recipe),
        track=located(variant.track or top.track or DEFAULT_TRACK),
        overrides=tuple(f"{key}={json.dumps(value, default=str)}" for key, value in sorted(settings.items())),
        processes=top.processes,
    )
