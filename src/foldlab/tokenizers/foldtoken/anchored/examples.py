"""What training draws for a crop."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.spatial.transform import Rotation

from foldlab.tokenizers.backbone import Backbone
from foldlab.tokenizers.foldtoken.anchored.anchors import principal_axes
from foldlab.tokenizers.records import SIZES

SIZE_SHARES = np.array([5, 2, 2, 4, 1, 2, 1, 3]) / 20
MIXED_SHARE, TURNED_SHARE, DAMAGED_SHARE, MOST_WRONG = 0.08, 0.7, 0.3, 0.06
WIDENED_SHARE, MOST_WIDENED = 0.3, 2.0
"""Scales are widened, since a crop is smaller than the complexes that are encoded whole."""
NOISE = 0.1
"""In Å along each axis, at most, on the relative that a crop is compared with."""

type Relative = tuple[Backbone, np.ndarray]
"""A like structure, and (pairs, 2) residues of the crop and of that one."""


@dataclass(frozen=True, eq=False)
class Example:
    atoms: np.ndarray
    """Along the anchors' axes, which are mostly random, so that a chain gives new tokens each time."""
    widening: np.ndarray
    """(3,) factors of the scales."""
    sizes: np.ndarray
    damage: np.ndarray
    """Added to each token."""
    relative: Relative | None

    @classmethod
    def draw(cls, atoms: np.ndarray, relative: Relative | None, generator: np.random.Generator) -> Self:
        length, (mixed, turned, damaged, widened) = len(atoms), generator.random(4)
        axes = Rotation.random(rng=generator).as_matrix() if turned < TURNED_SHARE else principal_axes(atoms)
        widening = generator.uniform(1, MOST_WIDENED if widened < WIDENED_SHARE else 1, 3)
        # Runs of one size, as --region gives them.
        runs = (generator.random(length) < (mixed < MIXED_SHARE) / 30).cumsum()
        sizes = generator.choice(SIZES, runs[-1] + 1, p=SIZE_SHARES)[runs]
        wrong = generator.random(length) < (damaged < DAMAGED_SHARE) * MOST_WRONG * generator.random() ** 1.5
        return cls(atoms @ axes, widening, sizes, wrong * generator.integers(1, sizes), relative)


def draw_relative(
    backbones: Sequence[Backbone], relatives: np.ndarray, item: int, residues: range, generator: np.random.Generator
) -> Relative | None:
    """For those residues of one backbone. `relatives` are from `find_relatives`, by column."""
    matches = relatives[1:, slice(*np.searchsorted(relatives[0], np.array([item, item + 1], np.int32)))]
    matches = matches[:, (matches[1] >= residues.start) & (matches[1] < residues.stop)]
    whole = backbones[item]
    if matches.size:
        other = generator.choice(np.unique(matches[0]))
        relative, pairs = backbones[other], matches[1:, matches[0] == other].T - [residues.start, 0]
    elif len(whole.layout.chain_lengths) > 1:
        # Complexes seldom have a relative, and the encoder must learn to read them too.
        relative, pairs = (
            whole.cropped(residues.start, residues.stop),
            np.arange(len(residues)).repeat(2).reshape(-1, 2),
        )
    else:
        return None
    return replace(relative, atoms=generator.normal(relative.atoms, generator.uniform(0, NOISE))), pairs
