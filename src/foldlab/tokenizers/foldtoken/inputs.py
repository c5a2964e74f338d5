"""Backbones as the network takes them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from foldlab.structure.residues import CA, O
from foldlab.tokenizers.backbone import Backbone, Layout
from foldlab.tokenizers.steps.tokenizer import segments_of
from foldlab.tokenizers.steps.units import Segment, true_steps


@dataclass(frozen=True, eq=False)
class Inputs:
    layouts: list[Layout]
    atoms: Tensor
    """(N, 4, 3) float32, with missing oxygens rebuilt. Each structure is centred, so that none loses digits."""
    steps: Tensor
    """(N, 12)."""
    segments: list[Segment]
    """Where the structures were given."""

    @classmethod
    def of(cls, backbones: Sequence[Backbone]) -> Self:
        atoms, segments = [], []
        for backbone in backbones:
            own, whole = segments_of(backbone), backbone.atoms.copy()
            whole[:, O] = np.concatenate([units[:, 3:6] for _, units in own])
            atoms.append(whole - whole[:, CA].mean(0))
            segments += own
        layouts = [backbone.layout for backbone in backbones]
        steps = np.concatenate([true_steps(*segment) for segment in segments])
        return cls(layouts, torch.from_numpy(np.concatenate(atoms)).float(), torch.from_numpy(steps).float(), segments)

    def to(self, device: torch.device) -> Self:
        return replace(self, atoms=self.atoms.to(device), steps=self.steps.to(device))
