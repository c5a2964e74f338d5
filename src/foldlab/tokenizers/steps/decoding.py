"""Decoding: compose the steps, then smooth each unit by its neighbours."""

import numpy as np

from foldlab.base.kernels import kernel
from foldlab.tokenizers.steps.units import compose, to_global, to_local

REACH = 3
"""Units on each side that the smoothing reads. As many at each end of a segment are left as they are."""
CONTEXT = 12 * (2 * REACH + 1) + 1
"""Their coordinates in the middle unit's frame, and a constant."""


@kernel
def compose_steps(
    codes: np.ndarray, code_frames: np.ndarray, start: np.ndarray, tokens: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(n, 12) units, and (n + 1, 12) frames from the start on."""
    units, frames = np.empty((len(tokens), 12)), np.empty((len(tokens) + 1, 12))
    frames[0] = start
    for index, token in enumerate(tokens):
        to_global(frames[index], codes[token], units[index], 0, 12, True)
        compose(frames[index], code_frames[token], frames[index + 1])
    return units, frames


@kernel
def seen_from(frames: np.ndarray, units: np.ndarray) -> np.ndarray:
    """(n, 12) each unit in its given frame."""
    local = np.empty_like(units)
    for index in range(len(units)):
        to_local(frames[index], units[index], local[index], 0, 12, True)
    return local


@kernel
def _read_context(units: np.ndarray, frame: np.ndarray, middle: int, out: np.ndarray) -> None:
    to_local(frame, units[middle - REACH : middle + REACH + 1].ravel(), out, 0, CONTEXT - 1, True)
    out[-1] = 1


@kernel
def contexts(units: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """(n - 2 × REACH, CONTEXT) for the units that are smoothed."""
    rows = np.empty((max(0, len(units) - 2 * REACH), CONTEXT), np.float32)
    for row in range(len(rows)):
        _read_context(units, frames[row + REACH + 1], row + REACH, rows[row])
    return rows


@kernel
def smooth(units: np.ndarray, frames: np.ndarray, shapes: np.ndarray, filters: np.ndarray) -> np.ndarray:
    """Move each unit by a linear map of its context, chosen by the coarse shapes of its step and the next.

    The search lets a token err where the next can make up for it, so the neighbours tell much of a unit's error.
    `filters` is (shapes, shapes, 12, CONTEXT).
    """
    smoothed, context, shift = units.copy(), np.empty(CONTEXT, np.float32), np.empty(12)
    for middle in range(REACH, len(units) - REACH):
        _read_context(units, frames[middle + 1], middle, context)
        chosen = filters[shapes[middle], shapes[middle + 1]]
        for at in range(12):
            total = np.float32(0)
            for feature in range(CONTEXT):
                total += chosen[at, feature] * context[feature]
            shift[at] = total
        to_global(frames[middle + 1], shift, shift, 0, 12, False)
        for at in range(12):
            smoothed[middle, at] += shift[at]
    return smoothed
