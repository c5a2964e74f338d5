"""What an alignment says about each column, and about each pair of columns. Nothing here is learned."""

from typing import NamedTuple

import torch
from torch import Tensor

from foldlab.structure.residues import GAP, UNKNOWN

COLUMN_FEATURES = 3 * UNKNOWN + 6
SAME_FAMILY = 0.8
"""Rows that agree in this share of the columns share one vote."""
SHRINKAGE = 4.5
"""Added to the covariance's diagonal, over the root of the effective depth (Yang et al., 2020)."""
_KEPT_LETTERS = 8


class MsaStatistics(NamedTuple):
    columns: Tensor
    """(B, L, COLUMN_FEATURES)."""
    deviations: Tensor
    """(B, N, L, 20) each row's weighted departure from the profile."""
    profile: Tensor
    """(B, L, 20)."""
    depth: Tensor
    """(B,) the effective number of rows."""


def msa_statistics(msa: Tensor, deletions: Tensor, mask: Tensor) -> MsaStatistics:
    """From (B, N, L) arrays, whose first row is the query."""
    letters = torch.zeros(*msa.shape, UNKNOWN + 1, device=msa.device)
    letters = letters.scatter_(-1, msa.clamp(max=UNKNOWN)[..., None], mask[..., None].float())[..., :UNKNOWN]
    present, flat = letters.sum(-1), letters.flatten(2)
    alike = flat @ flat.mT >= SAME_FAMILY * present.sum(-1, keepdim=True)
    weights = present.any(-1) / alike.sum(-1)
    votes, depth = weights[..., None] * present, weights.sum(1).clamp(min=1)
    filled, gaps = votes.sum(1), msa == GAP
    profile = (weights[:, None] @ flat).view(len(msa), -1, UNKNOWN) / filled.clamp(min=1e-6)[..., None]

    def share(values: Tensor) -> Tensor:
        return (weights[..., None] * (values & mask)).sum(1) / depth[:, None]

    scalars = [
        torch.special.entr(profile).sum(-1) - 1,
        filled.log1p() - 2,
        2 * share(gaps),
        2 * share(deletions > 0).sqrt(),
        2 * share(gaps.diff(prepend=gaps[..., :1])).sqrt(),
        mask[:, 0].float(),
    ]
    columns = [2 * letters[:, 0], 3 * profile, (profile * 20 + 1).log(), torch.stack(scalars, -1)]
    scale = (weights / depth[:, None]).sqrt()[..., None] * present
    return MsaStatistics(torch.cat(columns, -1), (letters - profile[:, None]) * scale[..., None], profile, depth)


def whiten(statistics: MsaStatistics) -> Tensor:
    """(B, N, L, 20), whose products over the rows are the direct couplings: minus the shrunk inverse covariance.

    By Woodbury's identity that takes a system of N rows, and not one of 20 L.
    """
    flat = statistics.deviations.flatten(2)
    gram = flat @ flat.mT
    gram.diagonal(dim1=1, dim2=2).add_(SHRINKAGE / statistics.depth.sqrt()[:, None])
    return torch.linalg.solve_triangular(torch.linalg.cholesky(gram), flat, upper=False).view_as(statistics.deviations)


def coupling_scores(whitened: Tensor, profile: Tensor, residues: Tensor) -> Tensor:
    """(B, L, L, 2): the couplings' norms over their mean, and as z-scores after the average product correction."""
    batch, rows, length, _ = whitened.shape
    commonest = profile.argsort(dim=-1, descending=True, stable=True)[:, None, :, :_KEPT_LETTERS]
    kept = whitened.gather(-1, commonest.expand(-1, rows, -1, -1)).permute(0, 3, 2, 1).contiguous()
    squares = kept.new_zeros(batch, length, length)
    # A letter at a time, against itself and the later ones: half the work, and an eighth of the memory.
    for letter in range(_KEPT_LETTERS):
        products = (kept[:, letter:].flatten(1, 2) @ kept[:, letter].mT).square_().view(batch, -1, length, length)
        squares += products.sum(1) - products[:, 0] / 2
    pairs = residues[:, None] & residues[..., None] & ~torch.eye(length, dtype=torch.bool, device=residues.device)
    norms = (squares + squares.mT).sqrt_() * pairs
    sums, count = norms.sum(1), pairs.sum((1, 2), keepdim=True).clamp(min=1)
    total = sums.sum(1)[:, None, None] + 1e-6
    corrected = (norms - sums[:, None] * sums[..., None] / total) * pairs
    spread = (corrected.square().sum((1, 2), keepdim=True) / count + 1e-8).sqrt()
    return torch.stack([norms * count / total, corrected / spread], -1)
