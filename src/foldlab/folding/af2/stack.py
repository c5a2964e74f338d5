"""Running a stack of Evoformer blocks: compiled or not, and recomputed only as far as memory demands."""

import os
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from foldlab.folding.af2.evoformer import EvoformerBlock
from foldlab.folding.af2.profiles import Profile
from foldlab.folding.layers import unless_full

BUCKET = 64
"""Compiled blocks see lengths and row counts padded to a multiple of this."""
MAX_CPU_ACTIVATION_BYTES = 5 << 30
_MAX_COMPILED_SHAPES = 64


class Stack(nn.ModuleList):
    def __init__(self, size: Profile, extra: bool) -> None:
        super().__init__(EvoformerBlock(size, extra) for _ in range(size.extra_blocks if extra else size.blocks))
        self.size = size

    def forward(
        self, msa: Tensor, pair: Tensor, rows: Tensor, residues: Tensor, compiled: bool
    ) -> tuple[Tensor, Tensor]:
        """`rows` (B, N) and `residues` (B, L) are masks."""
        depth, length = msa.shape[1:3]
        if not compiled:
            return self._run(EvoformerBlock.forward, msa, pair, unless_full(rows), unless_full(residues))
        more_rows, longer = -depth % BUCKET, -length % BUCKET
        msa, pair = F.pad(msa, (0, 0, 0, longer, 0, more_rows)), F.pad(pair, (0, 0, 0, longer, 0, longer))
        msa, pair = self._run(_compiled_block(), msa, pair, F.pad(rows, (0, more_rows)), F.pad(residues, (0, longer)))
        return msa[:, :depth, :length], pair[:, :length, :length]

    def _run(
        self, forward: Callable[..., Any], msa: Tensor, pair: Tensor, *masks: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        # Each stack has its blocks' share of the budget. Recomputing changes no result.
        share = len(self) / (self.size.blocks + self.size.extra_blocks)
        kept = (
            share * activation_budget(pair.device) // self._activation_bytes(msa, pair)
            if torch.is_grad_enabled()
            else len(self)
        )
        for index, block in enumerate(self):
            if index < len(self) - kept:
                msa, pair = checkpoint(forward, block, msa, pair, *masks, use_reentrant=False)
            else:
                msa, pair = forward(block, msa, pair, *masks)
        return msa, pair

    def _activation_bytes(self, msa: Tensor, pair: Tensor) -> int:
        """About what one block keeps for its backward pass."""
        size = self.size
        copies_of_pair = 42 + size.transition_factor + size.outer_width**2 // size.pair
        return pair.nbytes * copies_of_pair + msa.nbytes * (20 + size.transition_factor)


def activation_budget(device: torch.device) -> float:
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory / 2
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    return min(MAX_CPU_ACTIVATION_BYTES, memory / 4)


@cache
def _compiled_block() -> Callable[..., Any]:
    """One function for all blocks, so each shape is compiled once."""
    # Past the limit PyTorch would quietly stop compiling.
    torch.compiler.config.recompile_limit = max(torch.compiler.config.recompile_limit, _MAX_COMPILED_SHAPES)
    return torch.compile(EvoformerBlock.forward, dynamic=False, fullgraph=True)
