"""What the training loop asks of a model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor, nn

from foldlab.base.files.arrays import Arrays
from foldlab.tokenizers.backbone import Backbone
from foldlab.tokenizers.foldtoken.settings import Profile
from foldlab.training.samples import Sample
from foldlab.training.step import Batch


class Objective(nn.Module, ABC):
    """A network with its examples and its losses."""

    network: Any

    def __init__(self, profile: Profile, backbones: Sequence[Backbone], prepared: Arrays) -> None:
        super().__init__()
        self.recipe, self.backbones = profile.training, backbones

    @staticmethod
    def prepare(backbones: Sequence[Backbone], seed: int) -> Arrays:
        """What is fitted once, before training."""
        return {}

    @abstractmethod
    def load(self, samples: Sequence[Sample]) -> Batch: ...

    def inference_state(self) -> dict[str, Tensor]:
        return self.network.state_dict()

    def _crop(self, item: int, generator: np.random.Generator) -> tuple[Backbone, int]:
        """A random crop, and its first residue."""
        whole = self.backbones[item]
        length = min(len(whole), int(generator.integers(self.recipe.min_crop, self.recipe.max_crop + 1)))
        start = int(generator.integers(len(whole) - length + 1))
        return whole.cropped(start, start + length), start
