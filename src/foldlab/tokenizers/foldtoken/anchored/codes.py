"""A token is a step code, followed by the bits of its anchor's level. Both are nested, so the sizes are too.

The step codes of all sizes are the nodes of one tree, and those at depth d are numbered from 2^d. `paths` has a row for
each depth and a column for each leaf, and holds the nodes above that leaf.
"""

from collections.abc import Sequence

import numpy as np

from foldlab.tokenizers.records import SIZES

DEPTHS = np.array([1, 2, 2, 3, 3, 4, 4, 5])
"""For each size, how many of its bits go to the step."""
DEEPEST = int(DEPTHS[-1])
LEAVES, NODES = 1 << DEEPEST, 2 << DEEPEST
_BEND = 0.7
"""In radians. The levels' edges are the tangents of even angles up to this, so most residues get narrow cells."""


_ENOUGH_RESIDUES, _UNCLEAR = 25, (0.7, 0.85)


def step_depths(sizes: np.ndarray) -> np.ndarray:
    return DEPTHS[np.searchsorted(SIZES, sizes)]


def _levels(sizes: np.ndarray) -> np.ndarray:
    return sizes >> step_depths(sizes)


def _joined(paths: np.ndarray, leaves: np.ndarray, levels: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return (paths[step_depths(sizes), leaves] * _levels(sizes) + levels) - sizes


def to_tokens(paths: np.ndarray, leaves: np.ndarray, anchors: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """From the finest step codes, and anchors between -1 and 1."""
    shares, count = (np.arctan(anchors.astype(np.float64) * np.tan(_BEND)) / _BEND + 1) / 2, _levels(sizes)
    return _joined(paths, leaves, (shares * count).astype(np.int64).clip(0, count - 1), sizes)


def from_tokens(tokens: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each token's node, the middle of its anchor's cell, and half of that cell's width."""
    nodes, levels = np.divmod(tokens + sizes, _levels(sizes))
    low, high = np.tan(_BEND * (2 * np.array([levels, levels + 1]) / _levels(sizes) - 1)) / np.tan(_BEND)
    return nodes, (low + high) / 2, (high - low) / 2


def _split(paths: np.ndarray, tokens: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A leaf under each token's node, and its level."""
    (nodes, levels), under = np.divmod(tokens + sizes, _levels(sizes)), np.zeros(NODES, np.int64)
    under[paths] = np.arange(LEAVES)
    return under[nodes], levels


def to_coarser(paths: np.ndarray, tokens: np.ndarray, sizes: np.ndarray, coarser: np.ndarray) -> np.ndarray:
    leaves, levels = _split(paths, tokens, sizes)
    return _joined(paths, leaves, levels * _levels(coarser) // _levels(sizes), coarser)


def code_vectors(paths: np.ndarray, size: int) -> np.ndarray:
    """(size, D) unit vectors of a code's nodes and its level's bits. So Equation 7 finds the code that contains it."""
    sizes = np.full(size, size)
    (leaves, levels), depth = _split(paths, np.arange(size), sizes), step_depths(sizes)[0]
    bits, vectors = int(np.log2(size)) - depth, np.zeros((size, NODES + int(np.log2(SIZES[-1])) - DEEPEST), np.float32)
    vectors[np.arange(size), paths[1 : depth + 1, leaves]] = 0.7 ** np.arange(depth)[:, None]
    vectors[:, NODES : NODES + bits] = (2 * (levels[:, None] >> np.arange(bits)[::-1] & 1) - 1) * 0.7 ** np.arange(bits)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def are_anchored(chains: Sequence[tuple[np.ndarray, np.ndarray]]) -> bool | None:
    """From (tokens, sizes), or None if unclear. Real levels differ far less along one axis than between two."""
    anchors = [from_tokens(*chain)[1] for chain in chains]
    within, between = (np.abs(np.concatenate([own[3:] - own[3 - gap : -gap] for own in anchors])) for gap in (3, 1))
    low, high = (bound * between.sum() for bound in _UNCLEAR)
    return None if len(within) < _ENOUGH_RESIDUES or low <= within.sum() <= high else bool(within.sum() < low)
