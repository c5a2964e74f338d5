"""Composing the codes' steps, and searching among them."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from foldlab.tokenizers.foldtoken.paper.quantizer import SIZES, codes_of
from foldlab.tokenizers.steps.beam import SearchTable, guided_search
from foldlab.tokenizers.steps.codebook import BEAM_WIDTH
from foldlab.tokenizers.steps.decoding import compose_steps
from foldlab.tokenizers.steps.units import Segment, to_atoms, unit_frames


def compose(steps: Tensor, starts: Sequence[np.ndarray], lengths: Sequence[int]) -> np.ndarray:
    """(N, 4, 3) atoms from (N, 12) steps, and each segment's start frame and length."""
    parts = np.split(steps.double().numpy(), np.cumsum(lengths)[:-1])
    return np.concatenate(
        [
            to_atoms(start, compose_steps(part, unit_frames(part), start, np.arange(len(part)))[0])
            for start, part in zip(starts, parts, strict=True)
        ]
    )


class CodeSearch:
    """The beam search of `steps`, held near the encoder's choice."""

    def __init__(self, steps: Tensor, vectors: Tensor) -> None:
        self._tables = tuple(
            SearchTable.of(steps[rows].numpy())._replace(vectors=vectors[rows].T.contiguous().numpy())
            for rows in map(codes_of, SIZES)
        )

    def tokens(self, segments: Sequence[Segment], embeddings: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """(N,). `embeddings` are scaled by the penalty, so a code costs a multiple of -log p in Equation 8."""
        cuts = np.cumsum([len(units) for _, units in segments])[:-1]
        parts = zip(np.split(np.searchsorted(SIZES, sizes), cuts), np.split(embeddings, cuts), segments, strict=True)
        return np.concatenate(
            [guided_search(self._tables, chosen, own, *segment, BEAM_WIDTH) for chosen, own, segment in parts]
        )
