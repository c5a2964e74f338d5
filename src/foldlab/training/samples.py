"""Which example comes when. Everything here is a function of the seed and the sample's index."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch

from foldlab.base.workers import chunks

_ORDER, _SAMPLE, _GLOBAL = range(3)


@dataclass(frozen=True)
class Sample:
    item: int
    """The example's place in the training set."""
    seed: int
    """For its crop, its rows and whatever else is drawn for it."""


def nth_sample(seed: int, index: int, examples: int) -> Sample:
    """Each epoch visits every example once."""
    epoch, place = divmod(index, examples)
    return Sample(int(_epoch_order(seed, epoch, examples)[place]), _derive(seed, _SAMPLE, index))


def micro_batches(seed: int, indices: range, lengths: Sequence[int], size: int) -> list[Sequence[Sample]]:
    """One step's samples, grouped by length so that little is padding."""
    samples = (nth_sample(seed, index, len(lengths)) for index in indices)
    return chunks(sorted(samples, key=lambda sample: -lengths[sample.item]), size)


def seed_globals(seed: int, device: torch.device) -> None:
    """For code that draws from the global generators, such as initialisation and dropout."""
    derived = _derive(seed, _GLOBAL, 0)
    random.seed(derived)
    np.random.seed(derived)
    torch.default_generator.manual_seed(derived)
    if device.type == "cuda":
        torch.cuda.manual_seed(derived)


@lru_cache(maxsize=4)
def _epoch_order(seed: int, epoch: int, count: int) -> np.ndarray:
    return np.random.default_rng([seed, _ORDER, epoch]).permutation(count)


def _derive(seed: int, purpose: int, index: int) -> int:
    return int(np.random.SeedSequence([seed, purpose, index]).generate_state(1)[0])
