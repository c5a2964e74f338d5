"""Stretches of residues that are coded at a size of their own."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from foldlab.base.errors import UserError
from foldlab.tokenizers.backbone import Layout

_FORM = re.compile(r"(?:([^:=]+):)?(?:(-?\d{1,10})(?:[-–](-?\d{1,10}))?)?=(\d{1,10})")


@dataclass(frozen=True)
class Region:
    text: str
    chain: str | None
    numbers: tuple[int, int] | None
    """The first and the last, as the structure's file numbers them."""
    size: int

    @classmethod
    def parse(cls, text: str) -> Self:
        """`A:10-40=4096`. Without a chain it means every chain, and without numbers, as in `A:=4096`, every residue."""
        if not (match := _FORM.fullmatch("".join(text.split()))):
            raise UserError(
                f"--region {text}: write CHAIN:FIRST-LAST=SIZE, such as A:10-40=4096, 10-40=4096 or A:=4096."
            )
        chain, first, last, size = match.groups()
        return cls(text, chain, (int(first), int(last or first)) if first else None, int(size))


def region_sizes(layout: Layout, default: int, regions: Sequence[Region]) -> int | np.ndarray:
    """(L,) sizes, or only the default. Where regions overlap, the later one counts."""
    if not regions:
        return default
    chains, numbers = np.repeat(layout.chain_names, layout.chain_lengths), np.array(layout.numbers)
    sizes = np.full(len(numbers), default)
    for region in regions:
        first, last = region.numbers or (numbers.min(), numbers.max())
        within = (first <= numbers) & (numbers <= last) & (region.chain is None or chains == region.chain)
        if not within.any():
            names = ", ".join(layout.chain_names)
            raise UserError(f"{layout.name} has no residue in --region {region.text}. Its chains are {names}.")
        sizes[within] = region.size
    return sizes
