"""Fitting each code's step, before the network is trained."""

from collections.abc import Sequence

import numpy as np
import torch
from sklearn.cluster import KMeans

from foldlab.base.files.arrays import Arrays
from foldlab.base.progress import progress
from foldlab.tokenizers.backbone import Backbone
from foldlab.tokenizers.foldtoken.quantizer import SIZES
from foldlab.tokenizers.foldtoken.step_codes import poses, steps_of
from foldlab.tokenizers.steps.codebook import nearest
from foldlab.tokenizers.steps.fitting import in_spatial_order
from foldlab.tokenizers.steps.tokenizer import SHIPPED, StepTokenizer, segments_of

LARGEST_KEPT = 128
"""Up to this size only a search can keep the fold, and the tables of `steps` are the best for that."""
RESIDUES_PER_CODE, MIN_RESIDUES_PER_CODE, ROUNDS = 400, 20, 20
_MISFIT_RESIDUES = 20_000


def fit_step_tables(backbones: Sequence[Backbone], seed: int) -> Arrays:
    """`steps` and `misfits`. The larger tables of `steps` move to where the nearest code alone errs least."""
    generator, ready = np.random.default_rng(seed), StepTokenizer(SHIPPED)
    order = generator.permutation(len(backbones))
    enough = np.searchsorted(np.cumsum([len(backbones[index]) for index in order]), RESIDUES_PER_CODE * SIZES[-1]) + 1
    steps = generator.permutation(
        steps_of([part for index in order[:enough] for part in segments_of(backbones[index])]).numpy()
    )
    true, tables, misfits = _poses(steps), [], []
    for size in progress(SIZES, "Fitting steps", len(SIZES)):
        table, used = ready.code_steps(size), RESIDUES_PER_CODE * size
        if size > LARGEST_KEPT and len(steps) >= MIN_RESIDUES_PER_CODE * size:
            members = KMeans(size, init=_poses(table), n_init=1, max_iter=ROUNDS, random_state=seed).fit_predict(
                true[:used]
            )
            sums, counts = np.zeros((size, 12)), np.bincount(members, minlength=size)[:, None]
            np.add.at(sums, members, steps[:used])
            table = in_spatial_order(np.where(counts > 0, sums / np.maximum(counts, 1), table)).astype(np.float32)
        tables.append(table)
        probes, codes = true[-_MISFIT_RESIDUES:], _poses(table)
        misfits.append(np.square(probes - codes[nearest(probes, codes)]).sum(-1).mean() / 2)
    return {"steps": np.concatenate(tables), "misfits": np.array(misfits, np.float32)}


def _poses(steps: np.ndarray) -> np.ndarray:
    return poses(torch.tensor(steps)).numpy()
