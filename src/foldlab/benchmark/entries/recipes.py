"""Recipes: a config in the official layout, resolved against a track and the user's overrides."""

import importlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path
from typing import Literal

from foldlab.base.code import PACKAGE, files_hash, imported_files
from foldlab.base.errors import UserError
from foldlab.base.files.configs import Config, find_yaml, get_key, merge, override, read_yaml, set_key
from foldlab.base.progress import log
from foldlab.base.settings import validate
from foldlab.benchmark.tracks import Track
from foldlab.folding.settings import Section, bounded

CONFIG_FILE, CODE_COPY = "config.yaml", "code-copy"
TRACK_VALIDATIONS = 10
BUILT_IN_MODULES = ("foldlab.folding.af2", "foldlab.folding.floors", "foldlab.folding.quick.hooks")
_BUILT_IN = PACKAGE / "folding/recipes"


class DataSettings(Section):
    crop_size: int = bounded(256, ge=1)
    msa_depth: int = bounded(192, ge=1)
    batch_size: int | None = bounded(None, ge=1)
    """Of a micro-batch. By default 1 on a CPU, and each GPU's share of the step."""
    train_crop_mode: Literal["random", "center"] = "random"
    train_msa_sample_mode: Literal["random", "top"] = "random"


class TrainSettings(Section):
    samples: int | None = bounded(None, ge=1)
    max_steps: int | None = bounded(None, ge=1)
    save_seconds: float = bounded(60, ge=0)
    validations: int | None = bounded(None, ge=1)
    """After the one at step 0. Every track has `TRACK_VALIDATIONS`."""


class OptimSettings(Section):
    grad_clip_norm: float = bounded(0, ge=0)


class RunnerSettings(Section):
    """The keys of a config that the runner reads. A submission keeps its own beside them."""

    seed: int = bounded(0, ge=0)
    data: DataSettings = DataSettings()
    train: TrainSettings = TrainSettings()
    optim: OptimSettings = OptimSettings()


@dataclass(frozen=True)
class Recipe:
    name: str
    file: Path
    config: Config

    @property
    def folder(self) -> Path:
        return self.file.parent

    @property
    def is_built_in(self) -> bool:
        """It runs foldlab's own code only."""
        return self.config["submission"].get("module") in BUILT_IN_MODULES

    @property
    def entry_file(self) -> Path | None:
        path = self.config["submission"].get("path")
        return (self.folder / path).resolve() if path else None

    @property
    def runner(self) -> RunnerSettings:
        """Of a recipe that has been resolved."""
        return RunnerSettings.of(self.config)

    def code_files(self) -> dict[str, Path]:
        """By their names in a run's copy: the Python files beside the config, or a built-in model's own."""
        if self.is_built_in:
            return {
                path.relative_to(PACKAGE.parent).as_posix(): path
                for path in _model_files(self.config["submission"]["module"])
            }
        names = (path.relative_to(self.folder) for path in self.folder.rglob("*.py"))
        return {
            name.as_posix(): self.folder / name
            for name in names
            if not any(part.startswith(".") or part == CODE_COPY for part in name.parts)
        }

    def code_hash(self) -> str:
        return files_hash(self.code_files().values())


@cache
def _model_files(module: str) -> set[Path]:
    """With how it is fed and trained."""
    within = (
        "folding",
        "geometry",
        "nn",
        "training",
        "structure.residues",
        "structure.neighbours",
        "base.kernels.vectors",
    )
    roots = module.removeprefix("foldlab."), "training.loop", "benchmark.batches"
    return imported_files(roots, within) | {PACKAGE / "geometry/rigid_groups.tsv"}


def load_recipe(name_or_path: str | Path) -> Recipe:
    """A built-in name, a YAML file, or a submission's folder. Its `base` names a built-in recipe to start from."""
    is_folder = Path(name_or_path).is_dir() and (
        isinstance(name_or_path, Path) or not (_BUILT_IN / f"{name_or_path}.yaml").exists()
    )
    file = (Path(name_or_path) / CONFIG_FILE if is_folder else find_yaml(name_or_path, _BUILT_IN, "recipe")).resolve()
    config = read_yaml(file)
    if "base" in config:
        config = merge(read_yaml(find_yaml(str(config.pop("base")), _BUILT_IN, "base recipe")), config)
    entry = config.get("submission")
    if not isinstance(entry, dict) or [isinstance(entry.get(key), str) for key in ("path", "module")].count(True) != 1:
        raise UserError(f"{file} must give `base`, or one of submission.path and submission.module.")
    try:
        config = json.loads(json.dumps(config, default=str, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise UserError(f"{file} must hold plain keys and finite values: {error}.") from error
    recipe = Recipe(
        str(config.get("run_name") or (file.parent.name if file.name == CONFIG_FILE else file.stem)), file, config
    )
    if recipe.entry_file and not (recipe.entry_file.is_file() and recipe.entry_file.is_relative_to(recipe.folder)):
        raise UserError(f"{file}: submission.path must name a file within {recipe.folder}.")
    return recipe


def resolve(recipe: Recipe, track: Track, overrides: Sequence[str] = ()) -> tuple[Recipe, list[str]]:
    """The recipe with every default, then the track's constants, then `KEY=VALUE` overrides; and what is off-track."""
    config = merge(asdict(_schema(recipe)()), recipe.config)
    constants = {
        "seed": track.seed,
        "train.samples": track.samples,
        "data.crop_size": track.crop_size,
        "data.msa_depth": track.msa_depth,
    }
    constants = {key: value for key, value in constants.items() if value is not None}
    for key, value in constants.items():
        if (given := get_key(recipe.config, key)) not in (None, value):
            log.info(f"The track {track.name} sets {key} to {value}; {recipe.file.name} has {given}.")
        set_key(config, key, value)
    _apply_overrides(config, overrides, track)
    config = validated(replace(recipe, config=config)).config
    _settle_budget(config, track)
    changes = [
        f"{key} is {get_key(config, key)}, not {value}"
        for key, value in constants.items()
        if get_key(config, key) != value
    ]
    if (validations := config["train"]["validations"]) not in (None, TRACK_VALIDATIONS):
        changes.append(f"train.validations is {validations}, not {TRACK_VALIDATIONS}")
    return replace(recipe, config=config), changes


def validated(recipe: Recipe) -> Recipe:
    """With each value checked and given its type. A built-in model allows no key that it or the runner lacks."""
    values = {key: value for key, value in recipe.config.items() if key not in ("submission", "run_name")}
    settings = validate(_schema(recipe), values, recipe.file, "forbid" if recipe.is_built_in else "ignore")
    return replace(recipe, config=merge(recipe.config, asdict(settings)))


def _schema(recipe: Recipe) -> type[RunnerSettings]:
    return _built_in_schema(recipe.config["submission"]["module"]) if recipe.is_built_in else RunnerSettings


@cache
def _built_in_schema(module: str) -> type[RunnerSettings]:
    return type("Settings", (importlib.import_module(module).Settings, RunnerSettings), {})


def _apply_overrides(config: Config, overrides: Sequence[str], track: Track) -> None:
    for text in overrides:
        if override(config, text, fixed=("submission",)) == "train.max_steps":
            steps = config["train"]["max_steps"]
            config["train"]["samples"] = steps * track.batch_size if isinstance(steps, int) else None


def _settle_budget(config: Config, track: Track) -> None:
    train = config["train"]
    if train["samples"] is None and train["max_steps"] is None:
        raise UserError(f"The track {track.name} has no budget of its own. Pass --samples.")
    train["samples"] = train["samples"] or train["max_steps"] * track.batch_size
    train["max_steps"] = -(-train["samples"] // track.batch_size)
