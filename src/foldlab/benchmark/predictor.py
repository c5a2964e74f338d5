"""A recipe's model, ready to predict."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import nn

from foldlab.base.arrays import Arrays
from foldlab.base.errors import UserError
from foldlab.base.progress import log, progress
from foldlab.base.workers import map_threads
from foldlab.benchmark.batches import prediction_batch
from foldlab.benchmark.recipes import CODE_COPY, Recipe, load_recipe, resolve
from foldlab.benchmark.results import Run
from foldlab.benchmark.submission import Hooks
from foldlab.benchmark.tracks import DEFAULT_TRACK, load_track
from foldlab.folding import shipped
from foldlab.training.checkpoints import load_weights
from foldlab.training.devices import World
from foldlab.training.guard import WeightGuard
from foldlab.training.samples import seed_globals


@dataclass(frozen=True, eq=False)
class Prediction:
    atoms: np.ndarray
    """(L, 14, 3) float32 in Å."""
    plddt: np.ndarray | None
    """(L,) from 0 to 100, if the model gives it."""


@dataclass(frozen=True)
class Predictor:
    recipe: Recipe
    hooks: Hooks
    model: nn.Module
    world: World

    @classmethod
    def build(cls, recipe: Recipe, world: World) -> Self:
        """With the initial weights of the recipe's seed."""
        hooks = Hooks.load(recipe)
        seed_globals(recipe.runner.seed, world.device)
        return cls(recipe, hooks, hooks.build_model(recipe.config).to(world.device), world)

    @classmethod
    def of_run(cls, run: Run, world: World, trusted: bool = False) -> Self:
        """With a finished run's last weights, and the code that trained them."""
        recipe, copy = run.recipe, run.folder / CODE_COPY
        if run.result["sealed"] and not trusted:
            raise UserError(
                f"{run.folder} ran sealed, and its code would now run unsealed. Pass --trusted if you trust it."
            )
        if run.has_other_code and recipe.is_built_in:
            # Refusing would close every stored run at each release.
            log.warning(f"The built-in model has changed since it trained {run.folder}. {copy} has it as it was.")
        elif run.has_other_code:
            cure = f"Restore it from {copy}" if copy.exists() else "Restore it"
            raise UserError(f"The code in {recipe.folder} is not what trained {run.folder}. {cure}, or train again.")
        predictor = cls.build(recipe, world)
        load_weights(predictor.model, run.final_weights)
        return predictor

    @classmethod
    def of_recipe(
        cls, name: str | Path, world: World, track: str = DEFAULT_TRACK, overrides: Sequence[str] = ()
    ) -> Self:
        return cls.build(resolve(load_recipe(name), load_track(track), overrides)[0], world)

    @classmethod
    def shipped(cls, world: World, overrides: Sequence[str] = ()) -> Self:
        predictor = cls.of_recipe(shipped.RECIPE, world, "unlimited", overrides)
        load_weights(predictor.model, shipped.WEIGHTS)
        return predictor

    @property
    def parameters(self) -> int:
        return sum(weight.numel() for weight in self.model.parameters() if weight.requires_grad)

    def predict_share(self, names: Sequence[str], features: Callable[[str], Arrays]) -> dict[str, np.ndarray]:
        """The atoms of this process's share of the chains. Predicting may not change a trainable weight."""
        own, guard = names[self.world.rank :: self.world.size], WeightGuard(self.model.train())
        predictions = {name: found.atoms for name, found in zip(own, self.predict_each(own, features), strict=True)}
        # A model may swap in averaged weights while it is in evaluation mode.
        self.model.train()
        guard.compare("in prediction")()
        return predictions

    def predict_each(self, names: Sequence[str], features: Callable[[str], Arrays]) -> Iterator[Prediction]:
        """Side by side, if the model is foldlab's own and says that it allows that."""
        is_thread_safe = self.recipe.is_built_in and getattr(self.hooks.module, "IS_THREAD_SAFE", False)
        spread = partial(map_threads, threads=torch.get_num_threads()) if is_thread_safe and len(names) > 1 else map
        return progress(spread(lambda name: self.predict(name, features(name)), names), "Predicting", len(names))

    @torch.no_grad()
    def predict(self, name: str, features: Arrays) -> Prediction:
        """One chain at a time, from the same random state, so that no chain's prediction depends on another."""
        runner = self.recipe.runner
        self.model.eval()
        seed_globals(runner.seed, self.world.device)
        batch = self.world.place(prediction_batch([name], [features], runner.data.msa_depth))
        answer = self.hooks.run_batch(self.model, batch, self.recipe.config, training=False)
        atoms, plddt = answer["pred_atom14"][0].float().cpu().numpy(), answer.get("plddt")
        if not np.isfinite(atoms).all():
            raise UserError(f"The prediction for {name} is not finite. Every chain must have one, so the run fails.")
        if plddt is None or plddt.shape != (1, len(atoms)):
            return Prediction(atoms, None)
        return Prediction(atoms, plddt[0].float().cpu().numpy())
