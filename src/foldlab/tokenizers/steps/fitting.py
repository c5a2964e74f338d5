"""Fitting codebooks in closed loop, and their smoothing."""

from collections.abc import Sequence

import numpy as np
from sklearn.cluster import KMeans

from foldlab.base.kernels import LANES
from foldlab.base.workers import chunks, map_threads
from foldlab.tokenizers.steps.codebook import Codebook, nearest
from foldlab.tokenizers.steps.decoding import CONTEXT, REACH, contexts, seen_from
from foldlab.tokenizers.steps.units import Segment

SHAPES = 8
FITTING_WIDTH = 12
RESIDUES_PER_CODE, MIN_RESIDUES = 60, 40_000
OVERSHOOT = 1.7
RIDGE = 30.0


def cluster_steps(steps: np.ndarray, count: int, seed: int) -> np.ndarray:
    return np.asarray(KMeans(count, n_init=1, random_state=seed).fit(steps).cluster_centers_)


def fit_codes(
    codes: np.ndarray, segments: Sequence[Segment], rounds: int, generator: np.random.Generator
) -> np.ndarray:
    """Encode, and move each code to the mean of its targets as seen from the decoded frames.

    That spreads the codes into corrective moves. Early rounds take a small sample and overshoot, since the codes
    creep; the last ones take more and settle.
    """
    for done in range(rounds):
        is_late = done >= rounds - 3
        residues = max(MIN_RESIDUES, RESIDUES_PER_CODE * len(codes)) * (4 if is_late else 1)
        codes = in_spatial_order(codes)
        tokens, targets = _targets(Codebook(codes), sample(segments, residues, generator))
        counts = np.bincount(tokens, minlength=len(codes))
        sums = np.stack([np.bincount(tokens, column, len(codes)) for column in targets.T], -1)
        errors = np.square(targets - codes[tokens]).sum(-1)
        codes = codes + (1.0 if is_late else OVERSHOOT) * (sums - counts[:, None] * codes) / (counts[:, None] + 2)
        if not is_late and (idle := counts == 0).any():
            codes[idle] = targets[generator.choice(len(targets), idle.sum(), p=errors / errors.sum())]
    return in_spatial_order(codes)


def doubled(codes: np.ndarray, segments: Sequence[Segment], generator: np.random.Generator) -> np.ndarray:
    """Twice the codes: the new ones are targets that the old ones served badly."""
    tokens, targets = _targets(Codebook(codes), sample(segments, max(MIN_RESIDUES, 20 * len(codes)), generator))
    errors = np.linalg.norm(targets - codes[tokens], axis=-1) + 1e-9
    return np.concatenate([codes, targets[generator.choice(len(targets), len(codes), p=errors / errors.sum())]])


def fit_smoothing(codes: np.ndarray, shape_centres: np.ndarray, segments: Sequence[Segment]) -> Codebook:
    """Ridge regression of each unit's error on its context, for each pair of shapes, shrunk towards the common fit."""
    plain, shapes = Codebook(codes), nearest(codes, shape_centres)

    def moments(part: Sequence[Segment]) -> np.ndarray:
        rows, pairs = [], []
        for start, true in part:
            tokens = plain.encode(start, true)
            units, frames = plain.compose(start, tokens)
            errors = seen_from(frames[1:], true) - seen_from(frames[1:], units)
            rows.append(np.c_[contexts(units, frames), errors[REACH:-REACH]])
            pairs.append(shapes[tokens[REACH:-REACH]] * SHAPES + shapes[tokens[REACH + 1 : 1 - REACH]])
        table, pair = np.concatenate(rows), np.concatenate(pairs)
        return np.array([(chosen := table[pair == index]).T[:CONTEXT] @ chosen for index in range(SHAPES**2)])

    sums = np.sum(list(map_threads(moments, chunks(segments, 200))), axis=0)
    squares, products, ridge = sums[..., :CONTEXT], sums[..., CONTEXT:], RIDGE * np.eye(CONTEXT)
    common = np.linalg.solve(squares.sum(0) + ridge, products.sum(0))
    filters = np.linalg.solve(squares + ridge, products + RIDGE * common)
    return Codebook(
        codes, shapes, np.ascontiguousarray(filters.transpose(0, 2, 1), np.float32).reshape(SHAPES, SHAPES, 12, CONTEXT)
    )


def in_spatial_order(codes: np.ndarray) -> np.ndarray:
    """Halved again and again along the widest direction, so that near numbers mean near shapes."""
    if len(codes) <= LANES // 2:
        return codes
    centred = codes - codes.mean(0)
    ordered = codes[np.argsort(centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1])]
    return np.concatenate([in_spatial_order(half) for half in np.split(ordered, 2)])


def sample(segments: Sequence[Segment], residues: int, generator: np.random.Generator) -> list[Segment]:
    order = generator.permutation(len(segments))
    count = np.searchsorted(np.cumsum([len(segments[index][1]) for index in order]), residues) + 1
    return [segments[index] for index in order[:count]]


def _targets(codebook: Codebook, segments: Sequence[Segment]) -> tuple[np.ndarray, np.ndarray]:
    def encode(segment: Segment) -> tuple[np.ndarray, np.ndarray]:
        start, units = segment
        tokens = codebook.encode(start, units, FITTING_WIDTH)
        return tokens, seen_from(codebook.compose(start, tokens)[1], units)

    tokens, targets = zip(*map_threads(encode, segments), strict=True)
    return np.concatenate(tokens), np.concatenate(targets)
