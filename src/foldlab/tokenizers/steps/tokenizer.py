"""The tokenizer `steps`, and its stored weights."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from foldlab.base.errors import UserError
from foldlab.base.files.arrays import Arrays
from foldlab.base.files.tensors import read_arrays
from foldlab.data.example import content_hash
from foldlab.tokenizers.backbone import Backbone, Layout
from foldlab.tokenizers.records import TokenRecord, residue_sizes
from foldlab.tokenizers.steps.codebook import Codebook, nearest
from foldlab.tokenizers.steps.letters import substitution_scores
from foldlab.tokenizers.steps.units import (
    Segment,
    from_placement,
    start_frame,
    to_atoms,
    to_placement,
    to_units,
    true_steps,
)
from foldlab.tokenizers.tokenizer import SearchEntry, Tokenizer

SHIPPED = Path(__file__).with_name("steps-1.safetensors")
"""Token files name these weights, so they never change. Retrained ones get a new file beside them."""
_ONE_SIZE = "steps has one size for all residues. Use --tokenizer foldtoken4 to mix sizes."
_PARTS = ("codes", "shapes", "filters")


def codebook_arrays(codebook: Codebook) -> Arrays:
    size = len(codebook.codes)
    return {
        f"{part}.{size}": np.asarray(getattr(codebook, part), np.int32 if part == "shapes" else np.float32)
        for part in _PARTS
    }


def read_codebook(arrays: Arrays, size: int) -> Codebook:
    return Codebook(*(arrays[f"{part}.{size}"] for part in _PARTS))


class StepTokenizer(Tokenizer):
    name = "steps"

    def __init__(self, path: Path) -> None:
        self._arrays = read_arrays(path)
        decoding = {name: array for name, array in self._arrays.items() if name.startswith(_PARTS)}
        self.weights = f"steps-{content_hash(decoding)[:12]}"
        self.sizes = tuple(sorted(len(array) for name, array in decoding.items() if name.startswith("codes")))
        self._codebooks = {size: read_codebook(decoding, size) for size in self.sizes}

    def encode(self, backbone: Backbone, codes: int | np.ndarray, search: bool = True) -> TokenRecord:
        sizes = residue_sizes(codes, len(backbone), self.sizes)
        if np.ptp(sizes):
            raise UserError(_ONE_SIZE)
        return self._record(backbone.layout, int(sizes[0]), segments_of(backbone), search)

    def tokens_by_size(self, backbone: Backbone, search: bool) -> list[np.ndarray]:
        segments = segments_of(backbone)
        return [self._record(backbone.layout, size, segments, search).tokens for size in self.sizes]

    def decode(self, record: TokenRecord) -> Backbone:
        return Backbone(record.layout, np.concatenate([to_atoms(*segment) for segment in self._decoded(record)]))

    def convert(self, record: TokenRecord, codes: int) -> TokenRecord:
        """Decode and encode again: a table from fine codes to coarse ones would lose the search's corrections."""
        if codes == record.codes:
            return record
        return replace(
            self._record(record.layout, codes, self._decoded(record), search=True), placements=record.placements
        )

    def letters(self, backbone: Backbone) -> np.ndarray:
        """Each residue's nearest code, among the commonest of the coarsest size."""
        return nearest(
            np.concatenate([true_steps(*segment) for segment in segments_of(backbone)]), self._arrays["letters"]
        )

    def search_entry(self, backbone: Backbone) -> SearchEntry:
        return SearchEntry.of(backbone, self.letters(backbone))

    def code_steps(self, size: int) -> np.ndarray:
        """(size, 12) float32."""
        return self._codebooks[size].codes

    def code_vectors(self, size: int) -> np.ndarray:
        """The steps, about the mean of the coarsest."""
        centred = self.code_steps(size) - self.code_steps(self.sizes[0]).mean(0)
        return centred / np.linalg.norm(centred, axis=-1, keepdims=True)

    def substitution_matrix(self) -> np.ndarray:
        return substitution_scores(self._arrays["letters"], self._arrays["letter_shares"])

    def _record(self, layout: Layout, codes: int, segments: Iterable[Segment], search: bool) -> TokenRecord:
        codebook, tokens, placements = self._codebooks[codes], [], []
        for start, units in segments:
            tokens.append(codebook.encode(start, units) if search else codebook.nearest(start, units))
            placements.append(to_placement(start))
        return TokenRecord(
            layout, self.name, self.weights, codes, np.concatenate(tokens), np.array(placements, np.float32), search
        )

    def _decoded(self, record: TokenRecord) -> list[Segment]:
        record.require_made_by(self.weights, self.sizes)
        if record.sizes is not None:
            raise UserError(_ONE_SIZE)
        codebook, starts = self._codebooks[record.codes], map(from_placement, record.required_placements())
        return [
            (start, codebook.decode(start, record.tokens[part]))
            for start, part in zip(starts, record.layout.segments, strict=True)
        ]


def segments_of(backbone: Backbone) -> list[Segment]:
    """Each segment's start frame and units."""
    backbone.require_finite()
    return [(start_frame(backbone.atoms[part]), to_units(backbone.atoms[part])) for part in backbone.layout.segments]
