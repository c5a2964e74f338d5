"""An alphabet of local shapes for search, and its substitution matrix."""

import numpy as np

from foldlab.tokenizers.steps.codebook import nearest

LETTERS = 26
"""The aligner's limit."""
SPREAD = 2.0
"""In Å, how far a step moves between relatives."""
SCORE_UNIT = 0.2
"""In nats."""


def choose_letters(codes: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The codes that are most often nearest to a true step, and their shares. The others are corrective moves."""
    letters = codes[np.sort(np.argsort(-np.bincount(nearest(steps, codes), minlength=len(codes)))[:LETTERS])]
    counts = np.bincount(nearest(steps, letters), minlength=LETTERS) + 1
    return letters.astype(np.float32), (counts / counts.sum()).astype(np.float32)


def substitution_scores(letters: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Log-odds of two letters in relatives against chance, if changes grow rarer with the distance between codes.

    Sinkhorn's iteration keeps each letter's share, so a match of rare shapes is worth more than one of helix.
    """
    closeness = np.exp(-np.linalg.norm(letters[:, None] - letters, axis=-1) / SPREAD)
    factors = np.ones(len(letters))
    for _ in range(100):
        factors = np.sqrt(factors / (closeness @ (factors * shares)))
    return np.rint(np.log(factors[:, None] * closeness * factors) / SCORE_UNIT).astype(int)
