"""lDDT as a loss."""

import torch
from torch import Tensor

from foldlab.folding.losses.labels import chosen_atoms
from foldlab.folding.losses.means import masked_mean
from foldlab.geometry.measuring import distances

INCLUSION_RADIUS, THRESHOLDS = 15.0, (0.5, 1.0, 2.0, 4.0)


def smooth_lddt(predicted: Tensor, true: Tensor, mask: Tensor, all_atoms: bool = False) -> Tensor:
    """(B,) the differentiable lDDT of AlphaFold 3 (Algorithm 27). Higher is better, so the loss is one minus this.

    It is the share of true distances under 15 Å that the prediction keeps, with a sigmoid in place of each of lDDT's
    four thresholds. So a perfect prediction gets 0.80, and not 1. Positions are (B, L, 14, 3) in Å, and `mask`
    (B, L, 14) marks the true atoms. Distances are between CA atoms or, with `all_atoms`, between any two.
    """
    made, wanted = (distances(chosen_atoms(torch.where(mask[..., None], x, 0), all_atoms)) for x in (predicted, true))
    known, errors = chosen_atoms(mask, all_atoms), (made - wanted).abs()
    others = ~torch.eye(known.shape[1], dtype=torch.bool, device=known.device)
    kept = torch.stack([(limit - errors).sigmoid() for limit in THRESHOLDS]).mean(0)
    return masked_mean(kept, known[:, :, None] & known[:, None] & others & (wanted < INCLUSION_RADIUS))
