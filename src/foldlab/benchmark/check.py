"""`foldlab check`: a rehearsal of `submit`."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypedDict

import numpy as np

from foldlab.base.errors import UserError
from foldlab.base.files import StrPath, StrPaths, as_paths
from foldlab.benchmark.entries.inspection import require_clean_folder
from foldlab.benchmark.entries.recipes import load_recipe, resolve
from foldlab.benchmark.sealing.sandbox import Sandbox
from foldlab.benchmark.sealing.submission import SealedSubmission
from foldlab.benchmark.tracks import DEFAULT_TRACK, load_track
from foldlab.data import store
from foldlab.data.official.arrays import from_official
from foldlab.structure.residues import ATOM_EXISTS
from foldlab.training.checkpoints import weights_path

_CHECK_SHAPES = ((21, 5), (34, 1), (27, 9))
"""Residues and alignment rows, unequal so that a batch has padding."""
_CHECK_STEPS = 2


class Checked(TypedDict):
    ok: bool
    name: str
    parameters: int
    sealed: bool


def check_submission(
    folder: StrPath, track: str | Path = DEFAULT_TRACK, trusted: bool = False, expose: StrPaths = ()
) -> Checked:
    """Rehearse `submit` on a few made-up chains: train two steps, save, reload, predict and score.

    The code runs sealed unless it is `trusted`. The first fault is raised as a `UserError`.
    """

    rules = load_track(track)
    recipe = resolve(load_recipe(Path(folder)), rules, [f"train.max_steps={_CHECK_STEPS}"])[0]
    require_clean_folder(recipe)
    sandbox = None if trusted else Sandbox.around(recipe, as_paths(expose), ())
    with TemporaryDirectory(prefix="foldlab-") as temporary:
        run, submission = Path(temporary), SealedSubmission(recipe, sandbox, "cpu")
        chains = _made_up_chains(run / "data")
        training = submission.train(chains, chains, run, rules.batch_size)
        if rules.max_parameters and training.fitted.parameters > rules.max_parameters:
            raise UserError(f"The model has {training.fitted.parameters:,} parameters, above {rules.max_parameters:,}.")
        training.take_checkpoint(_CHECK_STEPS)
        submission.score(weights_path(run, _CHECK_STEPS), chains)
    return {"ok": True, "name": recipe.name, "parameters": training.fitted.parameters, "sealed": sandbox is not None}


def _made_up_chains(folder: Path) -> store.Dataset:

    generator, examples = np.random.default_rng(0), []
    for length, rows in _CHECK_SHAPES:
        msa = np.concatenate(
            [generator.integers(20, size=(1, length)), generator.integers(22, size=(rows - 1, length))]
        )
        mask = ATOM_EXISTS[msa[0]] & (np.arange(length) != 3)[:, None]
        positions = generator.normal(0, 2.2, (length, 1, 3)).cumsum(0) + generator.normal(0, 1, (length, 14, 3))
        labels = {"atom14_positions": positions * mask[..., None], "atom14_mask": mask, "resolution": np.array(2.0)}
        examples.append(
            from_official(f"made_up_{length}", {"aatype": msa[0], "msa": msa, "deletions": msa * 0}, labels)
        )
    store.finish(folder, store.write_shard(folder, 0, examples), {})
    return store.Dataset(folder)
