"""A recipe's network with its weights, ready to predict."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import nn

from foldlab.base.errors import UserError, plural
from foldlab.base.files import StrPath
from foldlab.base.files.arrays import Arrays
from foldlab.base.progress import log, progress
from foldlab.base.workers import map_threads
from foldlab.benchmark.batches import prediction_batch
from foldlab.benchmark.entries.hooks import Hooks
from foldlab.benchmark.entries.recipes import CODE_COPY, Recipe, load_recipe, resolve, validated
from foldlab.benchmark.results import FLOORS, Run
from foldlab.benchmark.tracks import DEFAULT_TRACK, load_track
from foldlab.data.alignments import (
    MAX_ROWS,
    Alignment,
    is_alignment_file,
    is_nucleic_acid,
    parse_sequence,
    read_queries,
)
from foldlab.data.diversity import diverse_rows, effective_rows
from foldlab.data.example import alignment_features
from foldlab.folding import shipped
from foldlab.structure.record import MADE_BY_FOLDLAB, Chain, Structure
from foldlab.training.checkpoints import load_weights
from foldlab.training.devices import World, using_device
from foldlab.training.guard import WeightGuard
from foldlab.training.samples import seed_globals

MAX_RESIDUES = 2048


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Prediction(Structure):
    """A predicted structure of one chain, whose B factors are its pLDDT."""

    atoms: np.ndarray
    """(L, 14, 3) float32 in Å."""
    plddt: np.ndarray | None
    """(L,) the lDDT-CA that the model expects of each residue, from 0 to 100, if it gives one."""
    contacts: np.ndarray | None
    """(L, L) the probability that two residues' CB atoms lie within 8 Å, if the model gives one."""
    msa: np.ndarray
    """(N, L) the rows of the alignment that the model read."""

    @property
    def effective_rows(self) -> float:
        """Those rows, with each family that is 80% alike counted once. A fold seldom comes from a few."""
        return effective_rows(self.msa)

    def __repr__(self) -> str:
        confidence = "" if self.plddt is None else f", mean pLDDT {self.plddt.mean():.1f}"
        return f"<Prediction {self.name}: {plural(len(self.atoms), 'residue')}{confidence}>"


def load_model(name_or_run: StrPath | Run = shipped.NAME, device: str = "auto", trusted: bool = False) -> Model:
    """The shipped model `quick-1`, the floor `extended` or `helix`, or a finished run with its last weights.

    A run's own code is imported, so one that was trained sealed must be `trusted`.
    """
    if not isinstance(name_or_run, Run) and Path(name_or_run).exists():
        name_or_run = Run(name_or_run)
    with using_device(device) as world:
        if isinstance(name_or_run, Run):
            model = Model.of_run(name_or_run, world, trusted)
        elif (name := str(name_or_run).lower()) == shipped.NAME:
            model = Model.shipped(world)
        elif name in FLOORS:
            model = Model.of_recipe(name, world)
        else:
            raise UserError(
                f"There is no model {name_or_run}. Give a run's folder, or one of: {shipped.NAME}, {', '.join(FLOORS)}."
            )
    # Somebody's own code may not bear more rows than it was trained on.
    return replace(model, deepest=max(MAX_ROWS, model.msa_depth)) if model.recipe.is_built_in else model


def require_foldable(alignment: Alignment, name: str) -> None:
    if (length := alignment.msa.shape[1]) > MAX_RESIDUES:
        raise UserError(f"{name} has {length:,} residues, and the limit is {MAX_RESIDUES:,}. Split it up.")
    if is_nucleic_acid(alignment.query):
        raise UserError(f"{name} is DNA or RNA by its letters. foldlab folds proteins, so translate it.")


@dataclass(frozen=True, repr=False)
class Model:
    """A folding model, as `load_model` gives it."""

    recipe: Recipe
    hooks: Hooks
    network: nn.Module
    """The torch module that the recipe builds."""
    world: World
    weights: Path | None = None
    deepest: int | None = None

    @classmethod
    def build(cls, recipe: Recipe, world: World) -> Self:
        hooks = Hooks.load(recipe)
        seed_globals(recipe.runner.seed, world.device)
        return cls(recipe, hooks, hooks.build_model(recipe.config).to(world.device), world)

    @classmethod
    def of_run(cls, run: Run, world: World, trusted: bool = False) -> Self:
        recipe, copy = run.recipe, run.folder / CODE_COPY
        if run.result["sealed"] and not trusted:
            raise UserError(
                f"{run.folder} ran sealed, and its code would now run unsealed. Pass --trusted if you trust it."
            )
        if run.has_other_code:
            if not recipe.is_built_in:
                cure = f"Restore it from {copy}" if copy.exists() else "Restore it"
                raise UserError(
                    f"The code in {recipe.folder} is not what trained {run.folder}. {cure}, or train again."
                )
            # Refusing would close every stored run at each release.
            log.warning(f"The built-in model has changed since it trained {run.folder}. {copy} has it as it was.")
        return cls.build(validated(recipe), world).with_weights(run.final_weights)

    @classmethod
    def of_recipe(
        cls, name: str | Path, world: World, track: str = DEFAULT_TRACK, overrides: Sequence[str] = ()
    ) -> Self:
        return cls.build(resolve(load_recipe(name), load_track(track), overrides)[0], world)

    @classmethod
    def shipped(cls, world: World, overrides: Sequence[str] = ()) -> Self:
        return cls.of_recipe(shipped.RECIPE, world, "unlimited", overrides).with_weights(shipped.WEIGHTS)

    def with_weights(self, path: Path) -> Self:
        load_weights(self.network, path)
        return replace(self, weights=path)

    def __repr__(self) -> str:
        return f"<Model {self.recipe.name}: {plural(self.parameters, 'parameter')}, on {self.world.device}>"

    @property
    def parameters(self) -> int:
        """How many weights are trainable."""
        return sum(weight.numel() for weight in self.network.parameters() if weight.requires_grad)

    @property
    def msa_depth(self) -> int:
        """The most rows of an alignment that it reads. Of a deeper one, `predict` takes the most diverse."""
        return self.deepest or self.recipe.runner.data.msa_depth

    def features(self, alignment: Alignment) -> Arrays:
        return alignment_features(diverse_rows(alignment, self.msa_depth))

    def predict(self, query: Alignment | StrPath, name: str | None = None) -> Prediction:
        """Fold one chain, given as an alignment, the path of one, or a sequence in one-letter codes."""
        if isinstance(query, Alignment):
            queries = [("query", query)]
        elif isinstance(query, os.PathLike) or is_alignment_file(Path(query)):
            queries = read_queries(Path(query))
        else:
            queries = [("query", parse_sequence(query))]
        if len(queries) > 1:
            raise UserError(f"{query} holds {len(queries):,} sequences. Predict them one by one, or use predict_files.")
        name, alignment = name or queries[0][0], queries[0][1]
        require_foldable(alignment, name)
        with using_device(str(self.world.device)):
            return self.fold(name, self.features(alignment), with_contacts=True)

    def fold_guarded(self, examples: Iterable[tuple[str, Arrays]], count: int) -> dict[str, np.ndarray]:
        # Predicting may not change a trainable weight. A model may swap in averaged ones in evaluation mode.
        guard = WeightGuard(self.network.train())
        atoms = {found.name: found.atoms for found in self.fold_each(examples, count)}
        self.network.train()
        guard.compare("in prediction")()
        return atoms

    def fold_each(self, examples: Iterable[tuple[str, Arrays]], count: int) -> Iterator[Prediction]:
        is_thread_safe = self.recipe.is_built_in and getattr(self.hooks.module, "IS_THREAD_SAFE", False)
        spread = partial(map_threads, threads=torch.get_num_threads()) if is_thread_safe and count > 1 else map
        return progress(spread(lambda example: self.fold(*example), examples), "Predicting", count)

    @torch.no_grad()
    def fold(self, name: str, features: Arrays, with_contacts: bool = False) -> Prediction:
        # One chain at a time, from the same random state, so that no chain's prediction depends on another.
        runner, cfg = self.recipe.runner, self.recipe.config | ({"_contacts": True} if with_contacts else {})
        seed_globals(runner.seed, self.world.device)
        batch = self.world.place(prediction_batch([name], [features], self.msa_depth))
        answer = self.hooks.run_batch(self.network.eval(), batch, cfg, training=False)
        length = len(features["aatype"])

        def output(key: str, *shape: int) -> np.ndarray | None:
            return answer[key][0].float().cpu().numpy() if key in answer and answer[key].shape == shape else None

        atoms, plddt = answer["pred_atom14"][0].float().cpu().numpy(), output("plddt", 1, length)
        if not np.isfinite(atoms).all():
            raise UserError(f"The prediction for {name} is not finite. Every chain must have one, so the run fails.")
        chains, contacts = (
            (Chain.from_atoms(features["aatype"], atoms, b_factors=plddt),),
            output("contacts", 1, length, length),
        )
        return Prediction(
            name,
            chains,
            predicted=MADE_BY_FOLDLAB,
            atoms=atoms,
            plddt=plddt,
            contacts=contacts,
            msa=features["msa"][: self.msa_depth],
        )
