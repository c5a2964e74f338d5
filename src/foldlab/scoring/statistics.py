"""From scores of chains and checkpoints to one figure, with its uncertainty."""

import numpy as np
from numpy.typing import ArrayLike

from foldlab.base.errors import UserError

RESAMPLES = 2000


def learning_curve_auc(samples: ArrayLike, scores: ArrayLike) -> np.ndarray:
    """The trapezoid area under `scores` (checkpoints, ...) over `samples` (checkpoints,), divided by the budget.

    The first checkpoint must be at 0 samples, and the last is taken as the budget.
    """
    samples = np.asarray(samples, float)
    if len(samples) < 2 or samples[0] != 0 or (np.diff(samples) <= 0).any():
        raise UserError(f"A learning curve needs rising sample counts that start at 0, not {samples.tolist()}.")
    return np.asarray(np.trapezoid(np.asarray(scores, float), samples, axis=0) / samples[-1])


def bootstrap_interval(values: ArrayLike, confidence: float = 0.95, seed: int = 0) -> np.ndarray:
    """(2, ...) percentile bounds for the mean of `values` (chains, ...) over resampled chains."""
    values = np.asarray(values, float)
    generator = np.random.default_rng(seed)
    counts = (
        np.bincount(generator.integers(len(values), size=len(values)), minlength=len(values)) for _ in range(RESAMPLES)
    )
    means = np.array([count @ values.reshape(len(values), -1) for count in counts]) / len(values)
    return np.quantile(means, [(1 - confidence) / 2, (1 + confidence) / 2], axis=0).reshape(2, *values.shape[1:])
