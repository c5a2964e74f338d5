"""The submission contract: a config file, and a Python module with the four hooks."""

import hashlib
import importlib
import importlib.util
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from traceback import extract_tb
from types import ModuleType
from typing import Any, Self

import torch
from torch import Tensor, nn

from foldlab.base.errors import UserError
from foldlab.base.files.configs import Config
from foldlab.benchmark.entries.recipes import Recipe
from foldlab.folding.batch import Batch
from foldlab.structure.residues import SLOTS

REQUIRED_HOOKS = ("build_model", "build_optimizer", "run_batch")


@dataclass(frozen=True)
class Hooks:
    """Calls a submission's hooks, and holds their answers to the contract."""

    module: ModuleType
    recipe: Recipe

    @classmethod
    def load(cls, recipe: Recipe) -> Self:
        with _blamed_on(recipe, "Importing it"):
            module = _import_file(recipe.entry_file) if recipe.entry_file else _import_module(recipe)
        if lacking := [name for name in REQUIRED_HOOKS if not callable(getattr(module, name, None))]:
            raise UserError(f"{module.__file__} must define {' and '.join(lacking)}.")
        return cls(module, recipe)

    def build_model(self, cfg: Config) -> nn.Module:
        model = self._call("build_model", cfg)
        if not isinstance(model, nn.Module):
            raise UserError(f"build_model must return a torch.nn.Module, not {type(model).__name__}.")
        return model

    def build_optimizer(self, cfg: Config, model: nn.Module) -> Any:
        optimizer = self._call("build_optimizer", cfg, model)
        if lacking := [
            name for name in ("step", "zero_grad", "state_dict", "load_state_dict") if not hasattr(optimizer, name)
        ]:
            raise UserError(f"What build_optimizer returns lacks {', '.join(lacking)}.")
        return optimizer

    def build_scheduler(self, cfg: Config, optimizer: Any) -> Any | None:
        scheduler = self._call("build_scheduler", cfg, optimizer) if hasattr(self.module, "build_scheduler") else None
        if scheduler is not None and not hasattr(scheduler, "step"):
            raise UserError("build_scheduler must return None, or an object with a step method.")
        return scheduler

    def run_batch(self, model: nn.Module, batch: Batch, cfg: Config, training: bool) -> dict[str, Tensor]:
        """The tensors among the hook's answers."""
        shape = (*batch["aatype"].shape, SLOTS, 3)
        chains = ", ".join(batch["chain_id"])
        answer = self._call("run_batch", model=model, batch=batch, cfg=cfg, training=training)
        if not isinstance(answer, dict):
            raise UserError(f"run_batch must return a dict, not {type(answer).__name__}.")
        tensors = {name: value for name, value in answer.items() if isinstance(value, Tensor)}
        atoms, loss = tensors.get("pred_atom14"), tensors.get("loss")
        if atoms is None or not torch.is_floating_point(atoms) or atoms.shape != shape:
            found = "nothing" if atoms is None else f"{atoms.dtype} of shape {tuple(atoms.shape)}"
            raise UserError(
                f"run_batch must return pred_atom14 as floats of shape {shape} for {chains}, and gave {found}."
            )
        if training and (loss is None or loss.numel() != 1 or not loss.requires_grad):
            raise UserError("In training, run_batch must return `loss` as a scalar tensor that requires a gradient.")
        return tensors

    def _call(self, hook: str, *arguments: Any, **keywords: Any) -> Any:
        with _blamed_on(self.recipe, hook):
            return getattr(self.module, hook)(*arguments, **keywords)


@contextmanager
def _blamed_on(recipe: Recipe, action: str) -> Iterator[None]:
    """An error in a submission's code becomes a message with the last line of its own that was running."""
    try:
        yield
    except Exception as error:
        if recipe.is_built_in or isinstance(error, UserError):
            raise
        own = [frame for frame in extract_tb(error.__traceback__) if Path(frame.filename).is_relative_to(recipe.folder)]
        place = f"{own[-1].filename}, line {own[-1].lineno}" if own else recipe.entry_file or recipe.file
        raise UserError(f"{place}: {action} raised {type(error).__name__}: {error}") from error


def _import_module(recipe: Recipe) -> ModuleType:
    name = recipe.config["submission"]["module"]
    if not recipe.is_built_in:
        sys.path.append(str(recipe.folder))
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise UserError(f"{recipe.file}: submission.module {name} cannot be imported: {error}.") from error


def _import_file(path: Path) -> ModuleType:
    name = f"submission_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise UserError(f"{path} is not a Python file.")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(path.parent))
    spec.loader.exec_module(module)
    return module
