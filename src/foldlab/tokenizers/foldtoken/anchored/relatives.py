"""Pairs of like structures within a training set, found without labels. They teach the encoder what to search by."""

from collections.abc import Sequence

import numpy as np

from foldlab.base.progress import progress
from foldlab.base.workers import chunks, map_threads
from foldlab.structure.residues import CA
from foldlab.tokenizers.alignment import WINDOW, local_pairs, superposed_pairs
from foldlab.tokenizers.backbone import Backbone
from foldlab.tokenizers.steps.aligner import GAP_EXTEND, GAP_OPEN, LetterAligner
from foldlab.tokenizers.steps.tokenizer import SHIPPED, StepTokenizer

MIN_LENGTH, MAX_LENGTH = 50, 384
GROUP = 4096
"""Chains are compared within groups of like length, so that the work grows with their number and not its square."""
CANDIDATES = 12
MIN_MATCHES, MIN_SHARE = 45, 0.5
_ROUNDS = 3


def find_relatives(backbones: Sequence[Backbone]) -> np.ndarray:
    """(matches, 4) int32, sorted: a structure, its relative, and a residue of each. Every pair stands both ways."""
    steps = StepTokenizer(SHIPPED)
    table, aligner = steps.substitution_matrix().astype(np.float32), LetterAligner(steps.substitution_matrix())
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
        found, closeness = superposed_pairs(first, second, seed, _ROUNDS, WINDOW)
        found = found[closeness > 0.5]
        is_relative = len(found) >= max(MIN_MATCHES, MIN_SHARE * min(len(first), len(second)))
        return np.c_[np.tile(pair, (len(found), 1)), found][: len(found) * is_relative].astype(np.int32)

    pairs = sorted(pair for pair in candidates if pair[0] != pair[1])
    found = progress(map_threads(match, pairs), "Finding relatives", len(pairs))
    matches = np.concatenate([np.zeros((0, 4), np.int32), *found])
    matches = np.concatenate([matches, matches[:, [1, 0, 3, 2]]])
    return matches[np.lexsort(matches.T[::-1])]
