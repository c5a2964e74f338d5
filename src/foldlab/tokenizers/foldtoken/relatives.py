"""Pairs of like structures within a training set, found without labels. They teach the encoder what to search by."""

from collections.abc import Sequence

import numpy as np

from foldlab.base.kernels import kernel
from foldlab.base.progress import progress
from foldlab.base.workers import chunks, map_threads
from foldlab.structure.residues import CA
from foldlab.structure.superposition import fit, squared_distances
from foldlab.tokenizers.alignment import local_pairs
from foldlab.tokenizers.backbone import Backbone
from foldlab.tokenizers.search import GAP_EXTEND, GAP_OPEN, LetterAligner
from foldlab.tokenizers.steps.tokenizer import SHIPPED, StepTokenizer

MIN_LENGTH, MAX_LENGTH = 50, 384
GROUP = 4096
"""Chains are compared within groups of like length, so that the work grows with their number and not its square."""
CANDIDATES = 12
CLOSE = 3.5
"""In Å, between the CA atoms of matching residues."""
MIN_MATCHES, MIN_SHARE = 45, 0.5
_SEED_PAIRS, _ROUNDS = 24, 3


def find_relatives(backbones: Sequence[Backbone]) -> np.ndarray:
    """(matches, 4) int32, sorted: a structure, its relative, and a residue of each. Every pair stands both ways."""
    steps = StepTokenizer(SHIPPED)
    table, aligner = steps.letter_scores().astype(np.float32), LetterAligner(steps.letter_scores())
    usable = [index for index, backbone in enumerate(backbones) if MIN_LENGTH <= len(backbone) <= MAX_LENGTH]
    letters = {index: steps.letters(backbones[index]) for index in usable}
    candidates = set()
    for group in chunks(sorted(usable, key=lambda index: len(backbones[index])), GROUP):
        words = [letters[index] for index in group]
        best = np.argsort(-aligner.similarities(words, words), 1, kind="stable")[:, : CANDIDATES + 1]
        candidates |= {(min(a, group[b]), max(a, group[b])) for a, row in zip(group, best, strict=True) for b in row}

    def match(pair: tuple[int, int]) -> np.ndarray:
        first, second = (np.ascontiguousarray(backbones[index].atoms[:, CA]) for index in pair)
        seed = local_pairs(table[letters[pair[0]]].take(letters[pair[1]], 1), GAP_OPEN, GAP_EXTEND)
        found = _superposed_pairs(first, second, seed)
        is_relative = len(found) >= max(MIN_MATCHES, MIN_SHARE * min(len(first), len(second)))
        return np.c_[np.tile(pair, (len(found), 1)), found][: len(found) * is_relative].astype(np.int32)

    pairs = sorted(pair for pair in candidates if pair[0] != pair[1])
    found = progress(map_threads(match, pairs), "Finding relatives", len(pairs))
    matches = np.concatenate([np.zeros((0, 4), np.int32), *found])
    matches = np.concatenate([matches, matches[:, [1, 0, 3, 2]]])
    return matches[np.lexsort(matches.T[::-1])]


@kernel
def _superposed_pairs(first: np.ndarray, second: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Superpose on the pairs and align by distance, in turns, as TM-align does. Only close pairs are returned."""
    for done in range(_ROUNDS):
        if len(pairs) < _SEED_PAIRS:
            return pairs[:0]
        motion = _best_motion(np.hstack((first[pairs[:, 0]], second[pairs[:, 1]])).T.copy(), done == 0)
        closeness = _closeness(first, second, motion)
        pairs = local_pairs(closeness, 0.6, 0.0)
    return pairs[np.array([closeness[i, j] > 0.5 for i, j in pairs], np.bool_)]


@kernel
def _best_motion(points: np.ndarray, from_windows: bool) -> np.ndarray:
    """Reweighted towards the pairs that fit, starting from each window of pairs or else from all."""
    count = points.shape[1]
    window, squares = _SEED_PAIRS if from_windows else count, np.empty(count)
    best, best_total = np.zeros(12), -1.0
    for start in range(0, count - window + 1, window // 2):
        weights = np.zeros(count)
        weights[start : start + window] = 1
        for _ in range(4):
            motion = fit(points, weights)
            squared_distances(points, motion, squares)
            weights = (CLOSE**2 / (CLOSE**2 + squares)) ** 2
        if weights.sum() > best_total:
            best, best_total = np.array(motion), weights.sum()
    return best


@kernel
def _closeness(first: np.ndarray, second: np.ndarray, motion: np.ndarray) -> np.ndarray:
    """(n, m): 1 for atoms that coincide once the first set is moved, and a half at `CLOSE`."""
    closeness, others = np.empty((len(first), len(second)), np.float32), second.T.copy()
    for i, (a, b, c) in enumerate(first):
        x = motion[0] * a + motion[1] * b + motion[2] * c + motion[9]
        y = motion[3] * a + motion[4] * b + motion[5] * c + motion[10]
        z = motion[6] * a + motion[7] * b + motion[8] * c + motion[11]
        for j in range(len(second)):
            square = (others[0, j] - x) ** 2 + (others[1, j] - y) ** 2 + (others[2, j] - z) ** 2
            closeness[i, j] = CLOSE**2 / (CLOSE**2 + square)
    return closeness
