"""Distributions of the distances between two residues: of their CB atoms, and of their CA atoms."""

import numpy as np
import torch
from torch import Tensor

from foldlab.folding.contacts import contact_probabilities
from foldlab.folding.layers import by_rows
from foldlab.geometry.measuring import BETA_SLOT, distances
from foldlab.geometry.tables import lookup, on_device, take_slots
from foldlab.structure.residues import CA

BETA_MAP, ALPHA_MAP = range(2)
MAP_SLOTS = np.array([[beta, CA] for beta in BETA_SLOT[:, 0]])
"""(21, maps): each map's atom, by residue type."""
BINS, FIRST_ROOT, ROOT_STEP = 32, 2.8**0.5, 0.15
"""Bins are even in the root of the distance: 0.5 Å wide at the first, and 1.9 Å at the last one, at 40 Å."""
CENTRES = (FIRST_ROOT + ROOT_STEP * np.arange(BINS, dtype=np.float32)) ** 2
_NEAR = CENTRES[CENTRES < 15]


def true_bins(positions: Tensor, mask: Tensor, aatype: Tensor) -> tuple[Tensor, Tensor]:
    """(B, L, L, maps) bins and their mask, from (B, L, 14, 3) positions."""
    slots = lookup(MAP_SLOTS, aatype)
    points, known = take_slots(positions, slots).transpose(1, 2), take_slots(mask, slots)
    roots = distances(points).sqrt_().permute(0, 2, 3, 1)
    others = ~torch.eye(aatype.shape[1], dtype=torch.bool, device=aatype.device)[..., None]
    bins = ((roots - FIRST_ROOT) / ROOT_STEP).round_().clamp_(0, BINS - 1).long()
    return bins, known[:, :, None] & known[:, None] & others


def contacts(logits: Tensor) -> Tensor:
    """(B, L, L) probabilities, from (B, L, L, maps, BINS) logits."""
    edges = (FIRST_ROOT + ROOT_STEP * (torch.arange(BINS + 1, device=logits.device) - 0.5)) ** 2
    return contact_probabilities(lambda rows: rows[..., BETA_MAP, :], logits, edges)


def expected_lddt(logits: Tensor, alpha_carbons: Tensor) -> Tensor:
    """(B, L) from 0 to 100: the lDDT-CA of (B, L, 3) atoms, if true distances follow the (B, L, L, BINS) logits."""
    return by_rows(_expected_lddt, logits, distances(alpha_carbons))


def _expected_lddt(logits: Tensor, made: Tensor) -> Tensor:
    centres = on_device(CENTRES, logits.device)
    near = logits.softmax(-1)[..., : len(_NEAR)] * (made > 0)[..., None]
    errors, widths = (made[..., None] - centres[: len(_NEAR)]).abs(), 2 * ROOT_STEP * centres[: len(_NEAR)].sqrt()
    # The share of each bin that lies within each tolerance.
    met = torch.zeros_like(errors)
    for limit in (0.5, 1, 2, 4):
        met += ((limit - errors) / widths + 0.5).clamp(0, 1).minimum(2 * limit / widths)
    return 25 * (near * met).sum((2, 3)) / near.sum((2, 3)).clamp(min=1e-6)
