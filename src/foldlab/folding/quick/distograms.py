"""Distributions of the distances between two residues' atoms. Three pairs of atoms tell their orientation too."""

import numpy as np
import torch
from torch import Tensor

from foldlab.folding.heads import distances
from foldlab.geometry.measuring import BETA_SLOT
from foldlab.geometry.tables import lookup, on_device, take_slots
from foldlab.structure.residues import CA, N, O

BETA_MAP, ALPHA_MAP, BOND_MAP = range(3)
MAP_SLOTS = np.array([[[beta, beta], [CA, CA], [N, O]] for beta in BETA_SLOT[:, 0]])
"""(21, maps, 2): by residue type, its atom as a row and as a column of each map."""
BINS, FIRST_ROOT, ROOT_STEP = 32, 2.8**0.5, 0.15
"""Bins are even in the root of the distance: 0.5 Å wide at a hydrogen bond, and 1.9 Å at the last one, at 40 Å."""
CENTRES = (FIRST_ROOT + ROOT_STEP * np.arange(BINS, dtype=np.float32)) ** 2
_NEAR = CENTRES[CENTRES < 15]


def true_bins(positions: Tensor, mask: Tensor, aatype: Tensor) -> tuple[Tensor, Tensor]:
    """(B, L, L, maps) bins and their mask, from (B, L, 14, 3) positions."""
    slots = lookup(MAP_SLOTS, aatype)
    rows, columns = take_slots(positions, slots).permute(3, 0, 2, 1, 4)
    has_row, has_column = take_slots(mask, slots).unbind(-1)
    roots = torch.cdist(rows, columns, compute_mode="donot_use_mm_for_euclid_dist").sqrt_().permute(0, 2, 3, 1)
    others = ~torch.eye(aatype.shape[1], dtype=torch.bool, device=aatype.device)[..., None]
    bins = ((roots - FIRST_ROOT) / ROOT_STEP).round_().clamp_(0, BINS - 1).long()
    return bins, has_row[:, :, None] & has_column[:, None] & others


def expected_lddt(logits: Tensor, alpha_carbons: Tensor) -> Tensor:
    """(B, L) from 0 to 100: the lDDT-CA of (B, L, 3) atoms, if true distances follow the (B, L, L, BINS) logits."""
    centres, made = on_device(CENTRES, logits.device), distances(alpha_carbons)
    near = logits.softmax(-1)[..., : len(_NEAR)] * (made > 0)[..., None]
    errors, widths = (made[..., None] - centres[: len(_NEAR)]).abs(), 2 * ROOT_STEP * centres[: len(_NEAR)].sqrt()
    # The share of each bin that lies within each tolerance.
    met = torch.zeros_like(errors)
    for limit in (0.5, 1, 2, 4):
        met += ((limit - errors) / widths + 0.5).clamp(0, 1).minimum(2 * limit / widths)
    return 25 * (near * met).sum((2, 3)) / near.sum((2, 3)).clamp(min=1e-6)
