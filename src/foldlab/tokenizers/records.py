"""One structure's tokens, and their stored form."""

import math
from dataclasses import dataclass, fields
from typing import Annotated, Any, Self

import numpy as np
from pydantic import ConfigDict, Field

from foldlab.base.errors import UserError
from foldlab.base.settings import Settings
from foldlab.tokenizers.backbone import MAX_RESIDUES, Layout

FORMAT_VERSION = 1
PLACEMENT_BITS = 6 * 32
_Count = Annotated[int, Field(ge=1)]
_Placement = Annotated[list[Annotated[float, Field(gt=-1e7, lt=1e7)]], Field(min_length=6, max_length=6)]


@dataclass(frozen=True, eq=False)
class TokenRecord:
    layout: Layout
    tokenizer: str
    weights: str
    """Names the weights that made the tokens; no others can decode them."""
    codes: int
    tokens: np.ndarray
    """(L,) integers below `codes`."""
    placements: np.ndarray
    """(segments, 6) float32: where each segment starts, as a rotation vector and a position in Å."""

    @property
    def bits(self) -> float:
        """Of all the geometry: tokens and placements."""
        return len(self.tokens) * math.log2(self.codes) + len(self.placements) * PLACEMENT_BITS

    def to_stored(self) -> dict[str, Any]:
        named = {"name": self.layout.name, "tokenizer": self.tokenizer, "weights": self.weights, "codes": self.codes}
        # Through text, so that a float32 is written with its own few digits.
        placements = self.placements.astype(str).astype(float).tolist()
        return (
            named
            | {"tokens": self.tokens.tolist(), "placements": placements}
            | vars(self.layout)
            | {"format_version": FORMAT_VERSION}
        )

    @classmethod
    def from_stored(cls, values: dict[str, Any], source: object) -> Self:
        """Without a layout and placements, the tokens are one chain of unknown residues at the origin."""
        stored = _Stored.parse(values, source)
        if stored.format_version > FORMAT_VERSION:
            raise UserError(f"{source} has token format {stored.format_version}. Upgrade foldlab to open it.")
        if wrong := [token for token in (min(stored.tokens), max(stored.tokens)) if not 0 <= token < stored.codes]:
            raise UserError(
                f"{source}: the token {wrong[0]} is outside 0-{stored.codes - 1}, the range of {stored.codes} codes."
            )
        size, plain = len(stored.tokens), Layout.of_unknown_chain(stored.name, len(stored.tokens))
        given = {field.name: value for field in fields(Layout) if (value := getattr(stored, field.name)) is not None}
        layout = Layout(**vars(plain) | given)
        placements = np.array([[0.0] * 6] if stored.placements is None else stored.placements, np.float32)
        checks = {
            "sequence": len(layout.sequence) == size,
            "numbers": len(layout.numbers) == size,
            "insertion_codes": len(layout.insertion_codes) in (0, size),
            "chain_lengths": sum(layout.chain_lengths) == size
            and len(layout.chain_lengths) == len(set(layout.chain_names)) == len(layout.chain_names),
            "segment_lengths": sum(layout.segment_lengths) == size,
            "placements": len(placements) == len(layout.segment_lengths),
        }
        if misfits := [name for name, fits in checks.items() if not fits]:
            raise UserError(
                f"{source}: {misfits[0]} does not fit its {size} tokens. Mend it, or keep only name and tokens."
            )
        return cls(layout, stored.tokenizer, stored.weights, stored.codes, np.array(stored.tokens), placements)


class _Stored(Settings):
    """Users may add keys of their own."""

    model_config = ConfigDict(extra="ignore")

    format_version: int = FORMAT_VERSION
    name: str
    tokenizer: str
    weights: str
    codes: int
    tokens: list[int] = Field(min_length=1, max_length=MAX_RESIDUES, fail_fast=True)
    placements: list[_Placement] | None = None
    sequence: Annotated[str, Field(pattern="^[A-Za-z]*$")] | None = None
    chain_names: list[str] | None = None
    chain_lengths: list[_Count] | None = None
    segment_lengths: list[_Count] | None = None
    numbers: list[Annotated[int, Field(gt=-(2**31), lt=2**31)]] | None = None
    insertion_codes: Annotated[str, Field(pattern="^[ -~]*$")] | None = None
    uncoded: list[str] | None = None
