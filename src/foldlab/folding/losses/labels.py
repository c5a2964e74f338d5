"""The true atoms of a batch."""

import torch
from torch import Tensor

from foldlab.folding.batch import Batch
from foldlab.geometry.tables import lookup
from foldlab.structure.residues import ATOM_EXISTS, CA


def labelled_atoms(batch: Batch, aatype: Tensor) -> tuple[Tensor, Tensor]:
    """True positions and their mask. They are centred, because float32 loses its precision far from the origin."""
    mask = batch["atom14_mask"] & lookup(ATOM_EXISTS, aatype) & batch["residue_mask"][..., None]
    positions = torch.where(mask[..., None], batch["atom14_positions"], 0)
    centre = positions.sum((1, 2), keepdim=True) / mask.sum((1, 2)).clamp(min=1)[:, None, None, None]
    return (positions - centre) * mask[..., None], mask


def chosen_atoms(values: Tensor, all_atoms: bool) -> Tensor:
    """Of (B, L, 14, ...) positions or a mask: every slot in one axis, or only CA."""
    return values.flatten(1, 2) if all_atoms else values[:, :, CA]
