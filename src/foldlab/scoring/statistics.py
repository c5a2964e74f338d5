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


def paired_interval(
    first: np.ndarray, second: np.ndarray, same_seeds: bool, confidence: float = 0.95
) -> tuple[float, float, float]:
    """The mean of `second - first`, both (seeds, chains) on the same chains, and its lower and upper bound.

    The variance over chains and that over seeds add up, with Welch's degrees of freedom; a bootstrap over two or
    three seeds would be far too narrow. With `same_seeds` the rows pair up too. One seed adds no variance.
    """
    from scipy.special import stdtrit  # Scoring a file should not wait for SciPy.

    over_chains = second.mean(0) - first.mean(0)
    over_seeds = [second.mean(1) - first.mean(1)] if same_seeds else [first.mean(1), second.mean(1)]
    sources = [values for values in (over_chains, *over_seeds) if len(values) > 1]
    variances = np.array([values.var(ddof=1) / len(values) for values in sources])
    mean, reach = float(over_chains.mean()), 0.0
    if variances.sum() > 0:
        freedom = variances.sum() ** 2 / (variances**2 / [len(values) - 1 for values in sources]).sum()
        reach = float(stdtrit(freedom, (1 + confidence) / 2) * np.sqrt(variances.sum()))
    return mean, mean - reach, mean + reach
