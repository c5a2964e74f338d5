"""`foldlab tokens train --tokenizer foldtoken4`, on the project's one training loop."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from foldlab.base.errors import UserError
from foldlab.base.files import StrPath, StrPaths, as_list
from foldlab.base.files.arrays import Arrays
from foldlab.base.files.configs import find_yaml, merge, override, read_yaml
from foldlab.base.files.tensors import read_arrays, write_arrays
from foldlab.base.output.folder import claim_folder
from foldlab.base.progress import log
from foldlab.base.settings import validate
from foldlab.nn.muon import Muon, adamw
from foldlab.nn.schedule import trapezoid
from foldlab.tokenizers.backbone import Backbone, backbone_rmsd
from foldlab.tokenizers.files.sources import Sources
from foldlab.tokenizers.files.training_set import TOKENIZER, WEIGHTS_FILE, TrainedTokenizer, TrainingSet
from foldlab.tokenizers.foldtoken.anchored.objective import AnchoredObjective
from foldlab.tokenizers.foldtoken.objective import Objective
from foldlab.tokenizers.foldtoken.paper.objective import PaperObjective
from foldlab.tokenizers.foldtoken.settings import PROFILES, Profile, Training
from foldlab.tokenizers.foldtoken.tokenizer import FoldTokenizer
from foldlab.tokenizers.foldtoken.weights import frozen, save_weights
from foldlab.tokenizers.tokenizer import Tokenizer
from foldlab.training import loop
from foldlab.training.devices import World, join_world
from foldlab.training.samples import seed_globals
from foldlab.training.step import Task

MIN_RESIDUES, MAX_RESIDUES = 32, 100_000_000
OBJECTIVES: dict[str, type[Objective]] = {"nothing": PaperObjective, "anchors": AnchoredObjective}
CHECKPOINTS = 10
REPORTED_SIZES, REPORTED_STRUCTURES, REPORTED_LENGTH = (32, 256, 4096), 48, 256


def load_profile(name_or_file: StrPath, overrides: Sequence[str] = ()) -> Profile:
    """`paper`, `compact` or a YAML file, with `KEY=VALUE` for its dotted keys."""
    file = find_yaml(Path(name_or_file), PROFILES, "profile")
    values = merge(Profile().model_dump(), read_yaml(file))
    for text in as_list(overrides):
        override(values, text)
    profile = validate(Profile, values, f"{file}, with --set" if overrides else file)
    if profile.model.start not in OBJECTIVES:
        raise UserError("A network that starts from steps cannot be trained. Begin with the compact profile.")
    return profile


def train_foldtoken(
    sources: StrPaths,
    out: StrPath,
    profile: StrPath = "compact",
    overrides: Sequence[str] = (),
    samples: int | None = None,
    seed: int = 0,
    device: str = "auto",
    force: bool = False,
) -> TrainedTokenizer:
    """Train for `samples` crops, by default the profile's epochs. An interrupted run continues where it stopped."""
    out, found, settings = Path(out), Sources.find(sources), load_profile(profile, overrides)
    identity = {"sources": found.signature(), "profile": settings.model_dump(), "samples": samples, "seed": seed}
    with join_world(device) as world, world.shared(claim_folder(TOKENIZER, out, identity, force)) as work:
        data = TrainingSet.read(found, settings.training.held_out_share, MAX_RESIDUES)
        if sum(map(len, data.training)) < MIN_RESIDUES:
            raise UserError(
                f"Training needs at least {MIN_RESIDUES} residues that are not held out. {''.join(data.failures[:1])}"
            )
        plan = _plan(settings.training, samples or math.ceil(settings.training.epochs * len(data.training)), seed)
        kind = OBJECTIVES[settings.model.start]
        prepared = _prepared(partial(kind.prepare, data.training, seed), work / "training", world)
        seed_globals(seed, world.device)
        objective = kind(settings, data.training, prepared).to(world.device)
        task = build_task(objective, plan.steps)
        parameters = sum(weight.numel() for weight in objective.parameters())
        log.info(f"{parameters:,} parameters, {plan.samples:,} crops, on {world.describe()}.")
        reported = [
            backbone.cropped(0, REPORTED_LENGTH) for backbone in (data.held_out or data.training)[:REPORTED_STRUCTURES]
        ]
        report = partial(_report, objective, reported, "held-out" if data.held_out else "training")
        seconds = loop.train(task, plan, work / "training", world, report if world.is_main else lambda _: {}).seconds
        summary: TrainedTokenizer = {
            "tokenizer": FoldTokenizer.name,
            "file": WEIGHTS_FILE,
            "profile": settings.model_dump(),
            "residues": sum(map(len, data.training)),
            "samples": plan.samples,
            "seed": seed,
            "training_seconds": seconds,
            "device": world.describe(),
            "failures": data.failures,
        }
        if not world.is_main:
            return summary
        trained = frozen(settings.model, objective.inference_state())
        save_weights(trained, work / WEIGHTS_FILE)
        summary["weights"] = trained.weights
        summary["held_out_rmsd" if data.held_out else "training_rmsd"] = _errors(trained, reported)
        return TOKENIZER.finish(work, summary)


def build_task(objective: Objective, steps: int) -> Task:
    recipe = objective.recipe
    optimizer = (Muon if recipe.optimizer == "muon" else adamw)(objective.parameters(), recipe.lr, recipe.weight_decay)
    names = [backbone.layout.name for backbone in objective.backbones]
    # Packed crops need no grouping by length, which would give one process all the long ones.
    return Task(objective, optimizer, trapezoid(optimizer, steps), names, [1] * len(names), objective.load, objective)


def _plan(recipe: Training, samples: int, seed: int) -> loop.Plan:
    checkpoints = loop.even_steps(-(-samples // recipe.batch_size), CHECKPOINTS)
    return loop.Plan(seed, samples, recipe.batch_size, recipe.micro_batch_size, checkpoints, recipe.clip_norm)


def _prepared(prepare: Callable[[], Arrays], folder: Path, world: World) -> Arrays:
    """By one process, and kept for a run that continues."""
    path = folder / "prepared.safetensors"
    if world.is_main and not path.exists():
        write_arrays(path, prepare())
    world.gather(None)
    return read_arrays(path)


def _errors(tokenizer: Tokenizer, backbones: Sequence[Backbone]) -> dict[str, float]:
    def error(truth: Backbone, size: int) -> float:
        return backbone_rmsd(tokenizer.decode(tokenizer.encode(truth, size)), truth)

    return {f"{size} plain": float(np.mean([error(truth, size) for truth in backbones])) for size in REPORTED_SIZES}


def _report(objective: Objective, backbones: Sequence[Backbone], kind: str, step: int) -> dict[str, float]:
    errors = _errors(frozen(objective.network.size, objective.inference_state()), backbones)
    log.info(f"Step {step:,}, {kind} RMSD in Å: {', '.join(f'{name} {error:.2f}' for name, error in errors.items())}")
    return errors
