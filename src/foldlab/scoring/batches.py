"""Scoring a padded batch of arrays."""

from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from foldlab.base.conversion import as_numpy
from foldlab.base.errors import UserError
from foldlab.base.workers import map_threads
from foldlab.scoring.foldscore import METRICS, Comparison, Metrics


class BatchScores(Metrics[np.ndarray]):
    """What `score_batch` returns. Each metric is (B,)."""

    residue_lddt_ca: np.ndarray
    """(B, L) each residue's lDDT-CA, and NaN for one that is unresolved or padding."""
    residue_lddt: np.ndarray
    """(B, L) the same over all atoms."""


def score_batch(
    model: ArrayLike, reference: ArrayLike, mask: ArrayLike, aatype: ArrayLike, residue_mask: ArrayLike | None = None
) -> BatchScores:
    """Every metric for each chain of a batch, and lDDT for each residue. It takes NumPy arrays or torch tensors.

    `model` and `reference` are (B, L, 14, 3) in Å, `mask` (B, L, 14) marks the reference's resolved atoms, and `aatype`
    is (B, L). `residue_mask` (B, L) is false in the padding, if there is any.
    """
    arrays = [*map(as_numpy, (model, reference, mask, aatype))]
    residues = np.ones(arrays[-1].shape, bool) if residue_mask is None else as_numpy(residue_mask).astype(bool)
    if residues.ndim != 2 or any(array.shape[:2] != residues.shape for array in arrays):
        shapes = ", ".join(str(array.shape) for array in (*arrays, residues))
        raise UserError(f"The arrays must all start with the same two axes, chains and residues, and are {shapes}.")
    found = {name: np.empty(len(residues)) for name in METRICS}
    by_residue = {name: np.full(residues.shape, np.nan) for name in ("residue_lddt_ca", "residue_lddt")}

    def score(index: int) -> None:
        try:
            comparison = Comparison.of(*(array[index, residues[index]] for array in arrays))
        except UserError as error:
            raise UserError(f"Chain {index} of the batch: {error}") from error
        for name, value in comparison.scores().items():
            found[name][index] = value
        for name, values in comparison.residue_scores().items():
            by_residue[name][index, residues[index]] = values

    list(map_threads(score, range(len(residues))))
    return cast(BatchScores, found | by_residue)
