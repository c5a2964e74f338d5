"""Noise on the inputs in training. Without it, the network soon knows its few thousand chains by heart."""

import torch
from torch import Tensor

from foldlab.structure.residues import UNKNOWN


def swap_query(msa: Tensor, mask: Tensor, chance: float) -> Tensor:
    """(B, N, L), whose first row by `chance` takes a random row's letters, where that has any."""
    size, device = len(msa), msa.device
    rows = (torch.rand(size, device=device) * mask[:, :, 0].sum(1)).long() * (torch.rand(size, device=device) < chance)
    other = msa.take_along_dim(rows[:, None, None], 1)
    return torch.cat([torch.where(other < UNKNOWN, other, msa[:, :1]), msa[:, 1:]], 1)


def mask_columns(columns: Tensor, share: float) -> Tensor:
    """(B, L, C), with up to twice that share of each chain's columns zeroed."""
    size, length, _ = columns.shape
    shares = 2 * share * torch.rand(size, 1, 1, device=columns.device)
    return columns * (torch.rand(size, length, 1, device=columns.device) >= shares)
