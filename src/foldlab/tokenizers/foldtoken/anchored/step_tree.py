"""The step codes: a tree over the steps, which is fitted before the network is trained."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import torch
from sklearn.cluster import KMeans
from torch import Tensor
from torch.nn import functional as F

from foldlab.base.files.arrays import Arrays
from foldlab.tokenizers.backbone import Backbone
from foldlab.tokenizers.foldtoken.anchored.codes import LEAVES, NODES
from foldlab.tokenizers.foldtoken.inputs import Inputs
from foldlab.tokenizers.foldtoken.layers.windows import SHIFT_WEIGHT, step_frames

RESIDUES, ROUNDS = 100_000, 20
DEPTH_WEIGHTS = (0.0, 0.2, 0.1, 1.0, 0.3, 1.5)
"""How much the error at each depth of the tree counts, when a step takes its code."""
_FIRST_DEPTH, _JITTER = 3, 0.01


def step_matrices(steps: Tensor) -> Tensor:
    """(N, 12) the solver's (3, 4) matrices, from (N, 12) steps."""
    return step_frames(steps)[:, :3].flatten(1)


def to_code_space(matrices: Tensor) -> Tensor:
    return matrices * matrices.new_tensor([1, 1, 1, SHIFT_WEIGHT] * 3)


def code_costs(points: Tensor, centres: Tensor) -> Tensor:
    """(N, LEAVES) mean squared distances to the (depths, LEAVES, 12) centres on each path, less a common term."""
    weights = centres.new_tensor(DEPTH_WEIGHTS) / sum(DEPTH_WEIGHTS)
    return weights @ centres.square().sum(-1) - 2 * points @ torch.tensordot(weights, centres, 1).T


def fit_step_tree(backbones: Sequence[Backbone], seed: int) -> Arrays:
    """`paths`, `centres` and `moments`. Lloyd's rounds move the centres at all depths together."""
    generator = np.random.default_rng(seed)
    order = generator.permutation(len(backbones))
    enough = np.searchsorted(np.cumsum([len(backbones[index]) for index in order]), RESIDUES) + 1
    matrices = step_matrices(Inputs.of([backbones[index] for index in order[:enough]]).steps)
    # Drawn again and shaken, so that even a few residues fill every leaf.
    matrices = matrices[generator.integers(len(matrices), size=min(RESIDUES, 40 * len(matrices) + 10_000))]
    points = torch.from_numpy(generator.normal(to_code_space(matrices).numpy(), _JITTER))
    paths, leaves = map(torch.from_numpy, _first_tree(points.numpy(), seed))
    centres = points.new_zeros(NODES, points.shape[1])
    for _ in range(ROUNDS):
        sums = points.new_zeros(LEAVES, 13).index_add_(0, leaves, F.pad(points, (0, 1), value=1.0))
        sums = sums.new_zeros(NODES, 13).index_add_(0, paths.flatten(), sums.repeat(len(paths), 1))
        centres = torch.where(sums[:, -1:] > 0, sums[:, :-1] / sums[:, -1:], centres)
        leaves = code_costs(points, centres[paths]).argmin(-1)
    return {
        "paths": paths.numpy(),
        "centres": centres.float().numpy(),
        "moments": step_moments(matrices, leaves).numpy(),
    }


def _first_tree(points: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The paths, and each point's leaf. It grows from the middle, and unevenly: halving from the root errs 7% more."""
    leaves = KMeans(1 << _FIRST_DEPTH, n_init=3, random_state=seed).fit_predict(points).astype(np.int64)
    groups, cuts = np.arange(1 << _FIRST_DEPTH), {}

    def spread(members: np.ndarray) -> float:
        return points[members].var(0).sum() * members.sum()

    # Upwards, the two groups merge whose union adds the least spread.
    while len(kept := np.unique(groups)) > 1:
        cuts[len(kept)], under = np.searchsorted(kept, groups), {group: groups[leaves] == group for group in kept}
        added = {
            (a, b): spread(under[a] | under[b]) - spread(under[a]) - spread(under[b]) for a, b in combinations(kept, 2)
        }
        first, second = min(added, key=added.__getitem__)
        groups[groups == second] = first
    paths = np.array([0 * groups, *(cuts[1 << depth] for depth in range(1, _FIRST_DEPTH + 1))])
    # Downwards, the leaf with the most spread splits.
    for leaf in range(1 << _FIRST_DEPTH, LEAVES):
        members = np.flatnonzero(leaves == (widest := max(range(leaf), key=lambda one: spread(leaves == one))))
        leaves[members[KMeans(2, n_init=1, random_state=seed).fit_predict(points[members]) == 1]] = leaf
        paths = np.c_[paths, paths[:, widest]]
        if (leaf + 1).bit_count() == 1:
            paths = np.r_[paths, [np.arange(leaf + 1)]]
    return paths + (1 << np.arange(len(paths)))[:, None], leaves


def step_moments(matrices: Tensor, leaves: Tensor) -> Tensor:
    rows = F.pad(matrices.double(), (0, 1), value=1.0)
    return rows.new_zeros(LEAVES, 13, 13).index_add_(0, leaves, rows[:, :, None] * rows[:, None]) / len(rows)
