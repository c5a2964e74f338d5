"""Scores that search for the best superposition of CA atoms: GDT and TM-score.

`model` and `reference` are (n, 3) in Å for the residues that both have. Scores divide by `length`, the number of
residues in the reference, so that a residue which the model lacks is a miss.
"""

import numpy as np

from foldlab.base.kernels import kernel
from foldlab.structure.superposition import fit, squared_distances, stack_points

_GDT_CUTOFFS = np.array([0.5, 1.0, 2.0, 4.0, 8.0])
_GDT_WINDOWS, _GDT_SEEDS_PER_WINDOW, _GDT_ROUNDS = (3, 5, 9), 48, 8
_TM_SEEDS_PER_WINDOW, _TM_ROUNDS = 100, 20


def gdt(model: np.ndarray, reference: np.ndarray, length: int) -> tuple[float, float]:
    """GDT-HA and GDT-TS (Zemla, Nucleic Acids Res. 31, 2003), with the official scorer's seeds and rounds."""
    count = len(model)
    if count < 3:
        return 0.0, 0.0
    seeds = _seeds(count, _GDT_WINDOWS, _GDT_SEEDS_PER_WINDOW)
    shares = _most_within(stack_points(model, reference), seeds, _GDT_CUTOFFS**2) / length
    return float(shares[:4].mean()), float(shares[1:].mean())


def tm_score(model: np.ndarray, reference: np.ndarray, length: int) -> float:
    """TM-score for a known correspondence (Zhang and Skolnick, Proteins 57, 2004), with that program's search."""
    count = len(model)
    if count == 0:
        return 0.0
    scale = max(0.5, 1.24 * np.cbrt(length - 15) - 1.8)
    windows = (*(count >> halvings for halvings in range(1, 5) if count >> halvings > 4), 4)
    seeds = _seeds(count, windows, _TM_SEEDS_PER_WINDOW)
    return float(_best_tm_sum(stack_points(model, reference), seeds, scale, min(8.0, max(4.5, scale))) / length)


def _seeds(count: int, windows: tuple[int, ...], per_window: int) -> np.ndarray:
    """(seeds, 2) starts and stops: the whole chain, then evenly spaced windows of each size."""
    spaced = [
        np.arange(0, count - size + 1, max(1, (count - size) // per_window))[:, None] + [0, size] for size in windows
    ]
    return np.concatenate([[[0, count]], *spaced])


@kernel
def _select(squares: np.ndarray, limit: float, weights: np.ndarray) -> tuple[float, int]:
    """Set the weights to the points within the limit. Returns their number and a hash of the set."""
    count, signature = 0.0, 0
    for i in range(len(squares)):
        within = squares[i] <= limit
        weights[i] = 1.0 if within else 0.0
        count += weights[i]
        mixed = (i + 1) * 0x2545F4914F6CDD1D
        signature += (mixed ^ mixed >> 29) * 0x3C79AC492BA7B653 if within else 0
    return count, signature


@kernel
def _fit_seed(points: np.ndarray, start: int, stop: int, squares: np.ndarray) -> None:
    window = np.ascontiguousarray(points[:, start:stop])
    squared_distances(points, fit(window, np.ones(stop - start)), squares)


@kernel
def _most_within(points: np.ndarray, seeds: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """For each squared cutoff, the most points within it after any seed's last round."""
    size = points.shape[1]
    best, seeded, squares, weights = np.zeros(len(limits)), np.empty(size), np.empty(size), np.empty(size)
    # Seeds soon reach selections that others have had, and the same selection at the same round ends the same way.
    visited = {0}
    for seed in range(len(seeds)):
        _fit_seed(points, seeds[seed, 0], seeds[seed, 1], seeded)
        for cutoff in range(len(limits)):
            if best[cutoff] == size:
                continue
            count, signature = _select(seeded, limits[cutoff], weights)
            for done in range(1, _GDT_ROUNDS):
                state = signature + cutoff * _GDT_ROUNDS + done
                if count < 3 or state in visited:
                    count = count if count < 3 else 0.0
                    break
                visited.add(state)
                squared_distances(points, fit(points, weights), squares)
                previous = signature
                count, signature = _select(squares, limits[cutoff], weights)
                if signature == previous:
                    break
            best[cutoff] = max(best[cutoff], count)
    return best


@kernel
def _best_tm_sum(points: np.ndarray, seeds: np.ndarray, scale: float, search_distance: float) -> float:
    size = points.shape[1]
    best, squares, weights, visited = 0.0, np.empty(size), np.empty(size), {0}
    for seed in range(len(seeds)):
        _fit_seed(points, seeds[seed, 0], seeds[seed, 1], squares)
        for done in range(_TM_ROUNDS + 1):
            total = 0.0
            for i in range(size):
                total += scale**2 / (scale**2 + squares[i])
            best = max(best, total)
            distance = search_distance + (1 if done else -1)
            count, signature = _select(squares, distance**2, weights)
            if count < min(3, size):
                # Widen in steps of 0.5 Å until three points are in.
                distance += np.ceil(2 * (np.sqrt(np.sort(squares)[min(3, size) - 1]) - distance) + 1e-6) / 2
                count, signature = _select(squares, distance**2, weights)
            if signature in visited:
                break
            visited.add(signature)
            squared_distances(points, fit(points, weights), squares)
    return best
