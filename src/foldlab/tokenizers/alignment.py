"""Local alignment under any matrix of scores. pyopal is faster, but knows only 26 letters."""

import numpy as np

from foldlab.base.kernels import kernel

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
