"""Training examples: random crops, and all that is drawn for them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from foldlab.tokenizers.backbone import Backbone
from foldlab.tokenizers.foldtoken.inputs import Inputs
from foldlab.tokenizers.foldtoken.quantizer import SIZES
from foldlab.tokenizers.foldtoken.settings import Profile
from foldlab.tokenizers.foldtoken.training.losses import random_chain
from foldlab.training.samples import Sample
from foldlab.training.step import Batch

SEARCHED_SHARE, MIXED_SHARE = 0.4, 0.1
PLAIN_SIZE_SHARES = np.array([1, 1, 1, 2, 2, 3, 4, 6]) / 20
"""Without search, only the finer sizes compose a chain whose contacts can be put right."""
DAMAGED_SHARES = {True: 0.7, False: 0.25}
"""Of searched and of plain examples."""
WRONG_RATES = (0.003, 0.015)
RELATIVE_SHARE, NOISY_SHARE = 0.9, 0.6
NOISE = (0.05, 0.15)
"""In Å along each axis."""


@dataclass(frozen=True, eq=False)
class Examples:
    backbones: Sequence[Backbone]
    profile: Profile
    relatives: np.ndarray
    """From `find_relatives`, by column."""

    def load(self, samples: Sequence[Sample]) -> Batch:
        """`inputs` are the N residues of the crops, and the other keys hold something for each of them.

        From steps, `partners` are other structures for the encoder to compare, and `related` and `noisy_pairs` are
        (pairs, 2) residues of crops and partners that should agree.
        """
        crops, partners, columns = list[Backbone](), list[Backbone](), []
        recipe = self.profile.training
        for sample in samples:
            generator, whole = np.random.default_rng(sample.seed), self.backbones[sample.item]
            length = min(len(whole), int(generator.integers(recipe.min_crop, recipe.max_crop + 1)))
            start = int(generator.integers(len(whole) - length + 1))
            crop = whole.cropped(start, start + length)
            drawn = {
                "reference": random_chain(length, generator).astype(np.float32),
                "sizes": generator.choice(SIZES, length),
            }
            if self.profile.model.start == "steps":
                partner, pairs = self._partner(sample.item, crop, start, generator)
                offsets = sum(map(len, crops)), sum(map(len, partners))
                drawn |= _token_draws(drawn["sizes"], generator) | {
                    name: found + offsets for name, found in pairs.items()
                }
                partners += partner
            crops.append(crop)
            columns.append(drawn)
        tensors = {name: torch.from_numpy(np.concatenate([drawn[name] for drawn in columns])) for name in columns[0]}
        return tensors | {"inputs": Inputs.of(crops), "partners": Inputs.of(partners) if partners else None}

    def _partner(
        self, item: int, crop: Backbone, start: int, generator: np.random.Generator
    ) -> tuple[list[Backbone], dict[str, np.ndarray]]:
        """A relative, a noisy copy, or nothing."""
        pairs = dict.fromkeys(("related", "noisy_pairs"), np.zeros((0, 2), np.int64))
        matches = self.relatives[1:, slice(*np.searchsorted(self.relatives[0], np.array([item, item + 1], np.int32)))]
        if matches.size and generator.random() < RELATIVE_SHARE:
            other = generator.choice(np.unique(matches[0]))
            found = matches[1:, matches[0] == other].T - [start, 0]
            partner, pairs["related"] = self.backbones[other], found[(found[:, 0] >= 0) & (found[:, 0] < len(crop))]
        elif generator.random() < NOISY_SHARE:
            partner, pairs["noisy_pairs"] = crop, np.arange(len(crop)).repeat(2).reshape(-1, 2)
        else:
            return [], pairs
        return [replace(partner, atoms=generator.normal(partner.atoms, generator.uniform(*NOISE)))], pairs


def _token_draws(mixed_sizes: np.ndarray, generator: np.random.Generator) -> dict[str, np.ndarray]:
    """Most chains keep to one size, since a composed chain is only as good as its coarsest steps."""
    length, searched = len(mixed_sizes), generator.random() < SEARCHED_SHARE
    size = generator.choice(SIZES, p=None if searched else PLAIN_SIZE_SHARES)
    wrong_rate = generator.uniform(*WRONG_RATES) * (generator.random() < DAMAGED_SHARES[searched])
    return {
        "sizes": mixed_sizes if generator.random() < MIXED_SHARE else np.full(length, size),
        "searched": np.full(length, searched),
        "wrong": generator.random(length) < wrong_rate,
    }
