"""Local alignment under any matrix of scores, and by superposition. pyopal is faster, but knows only 26 letters."""

import numpy as np

from foldlab.base.kernels import kernel
from foldlab.structure.superposition import fit, squared_distances

CLOSE = 3.5
"""In Å, between the CA atoms of matching residues."""
WINDOW = 24
_NEVER = np.float32(-1e9)


@kernel
def _fill(scores: np.ndarray, gap_open: float, gap_extend: float, best: np.ndarray) -> float:
    """Gotoh's recursion. `best` has a row and a column more than `scores`, or else two rows that take turns."""
    rows, columns = scores.shape
    opening, extension = np.float32(gap_open), np.float32(gap_extend)
    from_above, highest = np.full(columns, _NEVER), np.zeros(columns, np.float32)
    for i in range(rows):
        above, row, gains = best[i % len(best)], best[(i + 1) % len(best)], scores[i]
        for j in range(columns):
            from_above[j] = max(from_above[j] - extension, above[j + 1] - opening)
            row[j + 1] = max(np.float32(0), above[j] + gains[j], from_above[j])
            highest[j] = max(highest[j], row[j + 1])
        from_left = _NEVER
        for j in range(1, columns + 1):
            value = row[j]
            row[j], from_left = max(value, from_left), max(from_left - extension, value - opening)
    return float(highest.max())


@kernel
def local_score(scores: np.ndarray, gap_open: float, gap_extend: float) -> float:
    """Smith-Waterman's, for (n, m) float32 scores. A gap of k costs `gap_open + (k - 1) * gap_extend`."""
    return _fill(scores, gap_open, gap_extend, np.zeros((2, scores.shape[1] + 1), np.float32))


@kernel
def local_pairs(scores: np.ndarray, gap_open: float, gap_extend: float) -> np.ndarray:
    """(pairs, 2) the rows and columns that the best local alignment matches, in order."""
    best = np.zeros((scores.shape[0] + 1, scores.shape[1] + 1), np.float32)
    _fill(scores, gap_open, gap_extend, best)
    i, j = divmod(best.argmax(), best.shape[1])
    pairs, count = np.empty((min(scores.shape), 2), np.int64), 0
    while best[i, j] > 0:
        if best[i - 1, j - 1] + scores[i - 1, j - 1] >= best[i, j]:
            i, j = i - 1, j - 1
            pairs[count, 0], pairs[count, 1], count = i, j, count + 1
            continue
        source, value = (0, 0), -np.inf
        for gap in range(1, max(i, j) + 1):
            cost = gap_open + (gap - 1) * gap_extend
            if gap <= i and best[i - gap, j] - cost > value:
                source, value = (i - gap, j), best[i - gap, j] - cost
            if gap <= j and best[i, j - gap] - cost > value:
                source, value = (i, j - gap), best[i, j - gap] - cost
        i, j = source
    return pairs[:count][::-1].copy()


@kernel
def superposed_pairs(
    first: np.ndarray, second: np.ndarray, pairs: np.ndarray, rounds: int, min_pairs: int
) -> tuple[np.ndarray, np.ndarray]:
    """Superpose (n, 3) and (m, 3) atoms on the pairs and align them by distance, in turns, as TM-align does.

    Returns the last pairs and how close each is: 1 for atoms that coincide, and a half at `CLOSE`.
    """
    for done in range(rounds):
        if len(pairs) < min_pairs:
            return pairs[:0], np.zeros(0, np.float32)
        motion = _best_motion(np.hstack((first[pairs[:, 0]], second[pairs[:, 1]])).T.copy(), done == 0)
        closeness = _closeness(first, second, motion)
        pairs = local_pairs(closeness, 0.6, 0.0)
    return pairs, np.array([closeness[i, j] for i, j in pairs], np.float32)


@kernel
def _best_motion(points: np.ndarray, from_windows: bool) -> np.ndarray:
    """Reweighted towards the pairs that fit, starting from each window of pairs or else from all."""
    count = points.shape[1]
    window, squares = min(WINDOW, count) if from_windows else count, np.empty(count)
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
    closeness, others = np.empty((len(first), len(second)), np.float32), second.T.copy()
    for i, (a, b, c) in enumerate(first):
        x = motion[0] * a + motion[1] * b + motion[2] * c + motion[9]
        y = motion[3] * a + motion[4] * b + motion[5] * c + motion[10]
        z = motion[6] * a + motion[7] * b + motion[8] * c + motion[11]
        for j in range(len(second)):
            square = (others[0, j] - x) ** 2 + (others[1, j] - y) ** 2 + (others[2, j] - z) ** 2
            closeness[i, j] = CLOSE**2 / (CLOSE**2 + square)
    return closeness
