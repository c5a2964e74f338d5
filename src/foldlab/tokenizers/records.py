"""One structure's tokens, and their stored form."""

import hashlib
import math
from dataclasses import dataclass, fields, replace
from typing import Annotated, Any, Self

import numpy as np
from pydantic import ConfigDict, Field

from foldlab.base.errors import UserError, plural
from foldlab.base.settings import Settings, validate
from foldlab.tokenizers.backbone import MAX_RESIDUES, Layout

FORMAT_VERSION = 1
SIZES = tuple(2**bits for bits in range(5, 13))
PLACEMENT_BITS, SIZE_BITS, SCALE_BITS = 6 * 32, 3, 3 * 8
_Place = Annotated[int, Field(ge=0, lt=2**31)]
_Count = Annotated[int, Field(ge=1)]
_Placement = Annotated[list[Annotated[float, Field(gt=-1e7, lt=1e7)]], Field(min_length=6, max_length=6)]


_Scales = Annotated[list[Annotated[float, Field(ge=1, lt=1e7)]], Field(min_length=3, max_length=3)]


type Line = dict[str, Any]
"""One JSON object of a file: a token record, or one of FoldToken's forms."""


@dataclass(frozen=True, eq=False)
class TokenRecord:
    """One structure's tokens, with all else that decoding needs."""

    layout: Layout
    tokenizer: str
    weights: str
    """Names the weights that made the tokens; no others can decode them."""
    codes: int
    """The size; where residues differ, the largest."""
    tokens: np.ndarray
    """(L,) integers, each below its residue's size."""
    placements: np.ndarray
    """(segments, 6) float32: where each segment starts, as a rotation vector and a position in Å. Or (0, 6)."""
    searched: bool = True
    """Whether a search chose the tokens, so that later ones make up for the errors of earlier ones."""
    sizes: np.ndarray | None = None
    """(L,) where residues differ in size."""
    unusual: np.ndarray | None = None
    """The places of right tokens that a decoder would take for wrong ones. Without this list it trusts them all."""
    scales: np.ndarray | None = None
    """(3,) float32 in Å, the units of anchored tokens. Without them the decoder estimates its own."""

    def __repr__(self) -> str:
        return f"<TokenRecord {self.layout.name}: {plural(len(self.tokens), 'token')} of {self.codes:,} codes>"

    @property
    def residue_sizes(self) -> np.ndarray:
        return np.full(len(self.tokens), self.codes) if self.sizes is None else self.sizes

    @property
    def bits(self) -> float:
        """Of all the geometry: tokens, placements, scales, unusual places, and each change of size."""
        sizes, place = self.residue_sizes, math.log2(len(self.tokens))
        listed = 0 if self.unusual is None else len(self.unusual) * place
        listed += 0 if self.scales is None else SCALE_BITS
        listed += np.count_nonzero(np.diff(sizes)) * (place + SIZE_BITS)
        return float(np.log2(sizes).sum() + len(self.placements) * PLACEMENT_BITS + listed)

    def with_sizes(self, sizes: np.ndarray) -> Self:
        return replace(self, codes=int(sizes.max()), sizes=sizes if np.ptp(sizes) else None)

    def require_made_by(self, weights: str, sizes: tuple[int, ...]) -> None:
        if self.weights != weights:
            raise UserError(
                f"{self.layout.name} was encoded with the weights {self.weights}, and these are {weights}. "
                "Pass --tokenizer with the one that made it."
            )
        own = self.codes if self.sizes is None else self.sizes
        if not set(np.ravel(own).tolist()) <= set(sizes) or self.tokens.min() < 0 or (self.tokens >= own).any():
            raise UserError(f"{self.layout.name} has a token out of range, or a size that these weights lack.")

    def required_placements(self) -> np.ndarray:
        if not len(self.placements):
            raise UserError(f"{self.layout.name} has empty placements. Correct them, or keep only name and tokens.")
        return self.placements

    def digest(self) -> str:
        """Of all that decoding reads."""
        values = (value.tobytes() if isinstance(value, np.ndarray) else value for value in vars(self).values())
        return hashlib.sha256(repr([*values]).encode()).hexdigest()[:16]

    def to_stored(self) -> Line:
        named = {"name": self.layout.name, "tokenizer": self.tokenizer, "weights": self.weights, "codes": self.codes}
        # Through text, so that a float32 is written with its own few digits.
        placements = self.placements.astype(str).astype(float).tolist()
        return (
            named
            | {"tokens": self.tokens.tolist(), "placements": placements, "searched": self.searched}
            | {name: values.tolist() for name in ("sizes", "unusual") if (values := getattr(self, name)) is not None}
            | ({} if self.scales is None else {"scales": self.scales.astype(str).astype(float).tolist()})
            | vars(self.layout)
            | {"format_version": FORMAT_VERSION}
        )

    @classmethod
    def from_stored(cls, values: Line, source: object) -> Self:
        """Without a layout and placements, the tokens are one chain of unknown residues at the origin."""
        stored = validate(_Stored, values, source)
        if stored.format_version > FORMAT_VERSION:
            raise UserError(f"{source} has token format {stored.format_version}. Upgrade foldlab to open it.")
        if wrong := [token for token in (min(stored.tokens), max(stored.tokens)) if not 0 <= token < stored.codes]:
            raise UserError(
                f"{source}: the token {wrong[0]} is outside 0-{stored.codes - 1}, the range of {stored.codes} codes."
            )
        size, plain = len(stored.tokens), Layout.of_unknown_chain(stored.name, len(stored.tokens))
        given = {field.name: value for field in fields(Layout) if (value := getattr(stored, field.name)) is not None}
        layout = Layout(**vars(plain) | given)
        placements = np.array([0] * 6 if stored.placements is None else stored.placements, np.float32).reshape(-1, 6)
        tokens = np.array(stored.tokens)
        sizes, unusual = (
            None if values is None else np.array(values, np.int64) for values in (stored.sizes, stored.unusual)
        )
        checks = {
            "sequence": len(layout.sequence) == size,
            "numbers": len(layout.numbers) == size,
            "insertion_codes": len(layout.insertion_codes) in (0, size),
            "chain_lengths": sum(layout.chain_lengths) == size
            and len(layout.chain_lengths) == len(set(layout.chain_names)) == len(layout.chain_names),
            "segment_lengths": sum(layout.segment_lengths) == size,
            "placements": len(placements) in (0, len(layout.segment_lengths)),
            "sizes": sizes is None or (len(sizes) == size and sizes.max() == stored.codes and (tokens < sizes).all()),
            "unusual": unusual is None or (unusual < size).all(),
        }
        if misfits := [name for name, fits in checks.items() if not fits]:
            raise UserError(
                f"{source}: {misfits[0]} does not fit its {size} tokens. Correct it, or keep only name and tokens."
            )
        scales = None if stored.scales is None else np.array(stored.scales, np.float32)
        made_by = stored.tokenizer, stored.weights, stored.codes
        return cls(layout, *made_by, tokens, placements, stored.searched, sizes, unusual, scales)


def residue_sizes(codes: int | np.ndarray, length: int, known: tuple[int, ...]) -> np.ndarray:
    """(L,) from one size, or from one for each residue."""
    if np.shape(codes) not in ((), (length,)):
        raise UserError(f"Give one size, or one for each of the {length} residues, not {np.size(codes)}.")
    require_size(codes, known)
    return np.full(length, codes, np.int64)


def require_size(codes: int | np.ndarray, known: tuple[int, ...]) -> None:
    if unknown := set(np.ravel(codes).tolist()).difference(known):
        raise UserError(f"There is no size of {min(unknown)} codes. Choose from {', '.join(map(str, known))}.")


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
    searched: bool = True
    sizes: list[_Place] | None = None
    unusual: list[_Place] | None = None
    scales: _Scales | None = None
    sequence: Annotated[str, Field(pattern="^[A-Za-z]*$")] | None = None
    chain_names: list[str] | None = None
    chain_lengths: list[_Count] | None = None
    segment_lengths: list[_Count] | None = None
    numbers: list[Annotated[int, Field(gt=-(2**31), lt=2**31)]] | None = None
    insertion_codes: Annotated[str, Field(pattern="^[ -~]*$")] | None = None
    uncoded: list[str] | None = None
