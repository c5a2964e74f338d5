"""The step that each code stands for, in a network that starts from steps."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from foldlab.geometry.frames import from_axes, origins, rotations
from foldlab.tokenizers.foldtoken.quantizer import SIZES, codes_of, first_code
from foldlab.tokenizers.steps.beam import SearchTable, guided_search
from foldlab.tokenizers.steps.decoding import compose_steps
from foldlab.tokenizers.steps.units import Segment, to_atoms, true_steps, unit_frames

POSE_WIDTH = 12
_SHIFT_WEIGHT = 0.1
"""Per Å, against a rotation's entries. A step's turn swings the whole chain, and its shift does not."""


def poses(steps: Tensor) -> Tensor:
    """(..., 12) unit vectors, whose cosines tell how alike the frames are that (..., 12) steps lead to."""
    carbon, _, nitrogen, alpha = steps.unflatten(-1, (4, 3)).unbind(-2)
    frames = from_axes(alpha, alpha - nitrogen, carbon - nitrogen)
    return F.normalize(torch.cat([rotations(frames).flatten(-2), origins(frames) * _SHIFT_WEIGHT], -1), dim=-1)


def steps_of(segments: Sequence[Segment]) -> Tensor:
    """(N, 12) float32."""
    return torch.from_numpy(np.concatenate([true_steps(*segment) for segment in segments])).float()


def compose(steps: Tensor, starts: Sequence[np.ndarray], lengths: Sequence[int]) -> np.ndarray:
    """(N, 4, 3) atoms from (N, 12) steps, and each segment's start frame and length."""
    parts = np.split(steps.detach().double().cpu().numpy(), np.cumsum(lengths)[:-1])
    return np.concatenate(
        [
            to_atoms(start, compose_steps(part, unit_frames(part), start, np.arange(len(part)))[0])
            for start, part in zip(starts, parts, strict=True)
        ]
    )


class CodeSearch:
    """The beam search of `steps`, held near the encoder's choice."""

    def __init__(self, steps: Tensor) -> None:
        self._tables = tuple(SearchTable.of(steps[codes_of(size)].cpu().numpy()) for size in SIZES)

    def set_vectors(self, vectors: Tensor) -> None:
        columns = (vectors[codes_of(size)].detach().T.contiguous().cpu().numpy() for size in SIZES)
        self._tables = tuple(table._replace(vectors=part) for table, part in zip(self._tables, columns, strict=True))

    def codes(self, segments: Sequence[Segment], embeddings: Tensor, sizes: Tensor, width: int) -> Tensor:
        """(N,). `embeddings` are scaled by the penalty, so a code costs a multiple of -log p in Equation 8."""
        cuts = np.cumsum([len(units) for _, units in segments])[:-1]
        choices = np.split(np.searchsorted(SIZES, sizes.cpu().numpy()), cuts)
        parts = zip(choices, np.split(embeddings.detach().cpu().numpy(), cuts), segments, strict=True)
        tokens = [guided_search(self._tables, chosen, own, *segment, width) for chosen, own, segment in parts]
        return torch.as_tensor(np.concatenate(tokens), device=sizes.device) + first_code(sizes)
