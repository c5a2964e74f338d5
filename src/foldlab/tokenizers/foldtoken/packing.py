"""Structures laid end to end."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from foldlab.tokenizers.backbone import Layout


@dataclass(frozen=True, eq=False)
class Packing:
    """Each tensor is (N,), and numbers things through the whole batch."""

    lengths: list[int]
    segment_lengths: list[int]
    structure: Tensor
    chain: Tensor
    segment_start: Tensor
    """The first residue of each residue's segment."""

    @classmethod
    def of(cls, layouts: Sequence[Layout], device: torch.device | str = "cpu") -> Self:
        lengths = [len(layout.sequence) for layout in layouts]
        chains = [length for layout in layouts for length in layout.chain_lengths]
        segments = [length for layout in layouts for length in layout.segment_lengths]
        columns = (
            np.repeat(np.arange(len(lengths)), lengths),
            np.repeat(np.arange(len(chains)), chains),
            np.repeat(np.cumsum(segments) - segments, segments),
        )
        return cls(lengths, segments, *(torch.as_tensor(column, device=device) for column in columns))

    @cached_property
    def index(self) -> Tensor:
        return torch.arange(len(self.structure), device=self.structure.device)

    @cached_property
    def sizes(self) -> Tensor:
        """(B,) the lengths."""
        return torch.tensor(self.lengths, device=self.structure.device)

    @cached_property
    def place(self) -> Tensor:
        """Each residue's number within its structure."""
        return self.index - (self.sizes.cumsum(0) - self.sizes)[self.structure]

    def means(self, values: Tensor) -> Tensor:
        """(B, ...) over each structure, from (N, ...)."""
        sums = values.new_zeros(len(self.lengths), *values.shape[1:]).index_add(0, self.structure, values)
        return sums / self.sizes.view(-1, *[1] * (values.dim() - 1))

    def along(self, offsets: Sequence[int]) -> tuple[Tensor, Tensor]:
        """(N, offsets) the residues that far along the chain, and whether they are in the same segment."""
        wanted = self.index[:, None] + torch.tensor(offsets, device=self.index.device)
        found = wanted.clamp(0, len(wanted) - 1)
        present = (found == wanted) & (self.segment_start[found] == self.segment_start[:, None])
        return torch.where(present, found, self.index[:, None]), present

    def window(self, values: Tensor, reach: int, stride: int = 1) -> Tensor:
        """(N, W, ...) the values up to `reach` residues each way, with zeros beyond the segment's ends."""
        if (reach, stride) not in self._windows:
            residues, present = self.along(range(-reach, reach + 1, stride))
            self._windows[reach, stride] = residues.masked_fill(~present, len(values))
        return gather(torch.cat([values, torch.zeros_like(values[:1])]), self._windows[reach, stride])

    @cached_property
    def _windows(self) -> dict[tuple[int, int], Tensor]:
        return {}

    def running_sums(self, values: Tensor) -> Tensor:
        """Within each segment. In float64, so that earlier structures leave no rounding behind."""
        sums = values.double().cumsum(0)
        return (sums - (sums - values)[self.segment_start]).to(values.dtype)


def gather(values: Tensor, index: Tensor) -> Tensor:
    """`values[index]`, whose gradient is several times quicker this way."""
    return values.index_select(0, index.flatten()).unflatten(0, index.shape)
