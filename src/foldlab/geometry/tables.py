"""Residue tables as tensors."""

import numpy as np
import torch
from torch import Tensor

_copies: dict[tuple[int, torch.device], tuple[np.ndarray, Tensor]] = {}


def on_device(table: np.ndarray, device: torch.device) -> Tensor:
    """A module-level table, copied to each device once."""
    key = id(table), device
    if key not in _copies:
        with torch.inference_mode(False):
            _copies[key] = table, torch.tensor(table, device=device)
    return _copies[key][1]


def lookup(table: np.ndarray, aatype: Tensor) -> Tensor:
    """The table's row for each residue."""
    return on_device(table, aatype.device)[aatype]


def take_slots(atoms: Tensor, slots: Tensor) -> Tensor:
    """From (B, L, 14) or (B, L, 14, 3), the entries at (B, L, ...) slots."""
    index = slots.flatten(2)
    taken = atoms.take_along_dim(index if atoms.dim() == 3 else index[..., None], 2)
    return taken.reshape(*slots.shape, *atoms.shape[3:])


def drop_unused(mask: Tensor, *others: Tensor) -> tuple[Tensor, ...]:
    """Flatten the (B, L, slots) of a mask and of other tensors, less the slots that no example uses.

    A GPU keeps them all, since counting would make the host wait.
    """
    flat = tuple(values.flatten(1, 2) for values in (mask, *others))
    if not mask.is_cpu:
        return flat
    used = flat[0].any(0).nonzero()[:, 0]
    return tuple(values.index_select(1, used) for values in flat)
