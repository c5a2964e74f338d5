"""One size of step tokens, on single segments."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from foldlab.tokenizers.steps.beam import SearchTable, beam_search
from foldlab.tokenizers.steps.decoding import compose_steps, smooth
from foldlab.tokenizers.steps.units import true_steps

BEAM_WIDTH = 32


def nearest(steps: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """(n,) the closest of (K, 12) codes to each of (n, 12) steps."""
    parts = np.array_split(steps, 1 + len(steps) * len(codes) // (1 << 22))
    return np.concatenate([(np.square(codes).sum(-1) - 2 * part @ codes.T).argmin(-1) for part in parts])


@dataclass(frozen=True, eq=False)
class Codebook:
    codes: np.ndarray
    """(K, 12) in Å."""
    shapes: np.ndarray | None = None
    """(K,) each code's coarse shape, and below the smoothing for each pair of shapes."""
    filters: np.ndarray | None = None

    @cached_property
    def table(self) -> SearchTable:
        return SearchTable.of(self.codes)

    def encode(self, start: np.ndarray, units: np.ndarray, width: int = BEAM_WIDTH) -> np.ndarray:
        return beam_search(self.table, start, units, width)

    def nearest(self, start: np.ndarray, units: np.ndarray) -> np.ndarray:
        return nearest(true_steps(start, units), self.table.codes)

    def compose(self, start: np.ndarray, tokens: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return compose_steps(self.table.codes, self.table.frames, start, tokens)

    def decode(self, start: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        units, frames = self.compose(start, tokens)
        return (
            units
            if self.shapes is None or self.filters is None
            else smooth(units, frames, self.shapes[tokens], self.filters)
        )
