"""The structure module (Algorithm 20): from the single and pair representations to atoms."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from foldlab.folding.af2.profiles import Profile
from foldlab.folding.layers import LayerNorm, Linear, channels_first, hide_keys
from foldlab.geometry.building import place_atoms
from foldlab.geometry.frames import from_quaternions, make_frames, origins, rotations, to_global, to_local
from foldlab.geometry.measuring import TORSIONS

LENGTH_UNIT = 10.0
"""The module works in nanometres."""


@dataclass(frozen=True)
class StructureOutputs:
    """Lengths are in Å."""

    single: Tensor
    """(B, L, C) after the last layer."""
    backbones: Tensor
    """(layers, B, L, 4, 4)."""
    torsions: Tensor
    """(layers, B, L, 7, 2) sines and cosines, before they are normalised."""
    atoms: Tensor
    """(B, L, 14, 3)."""
    groups: Tensor
    """(B, L, 6, 4, 4)."""


class InvariantPointAttention(nn.Module):
    """Algorithm 22."""

    def __init__(self, size: Profile) -> None:
        super().__init__()
        self.heads, self.width = size.ipa_heads, size.ipa_head_width
        self.point_counts = [size.query_points, size.query_points, size.value_points]
        self.scalars = Linear(size.single, self.heads * self.width, "lecun", "lecun", "lecun", bias=False)
        self.points = Linear(size.single, self.heads * sum(self.point_counts) * 3, bias=False)
        self.pair_bias = Linear(size.pair, self.heads, bias=False)
        self.point_weights = nn.Parameter(torch.full((self.heads, 1, 1), math.log(math.e - 1)))
        self.output = Linear(self.heads * (self.width + size.pair + 4 * size.value_points), size.single, "zero")

    def bias(self, pair: Tensor, residues: Tensor | None) -> Tensor:
        """(B, H, L, L). The layers share their weights and their pair, so they share this too."""
        return hide_keys(channels_first(self.pair_bias(pair)), residues)

    def forward(self, single: Tensor, pair: Tensor, bias: Tensor, frames: Tensor) -> Tensor:
        query, key, value = self.scalars(single).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        points = to_global(frames, self.points(single).unflatten(-1, (-1, 3))).unflatten(2, (self.heads, -1))
        query_points, key_points, value_points = (
            part.flatten(-2) for part in points.transpose(1, 2).split(self.point_counts, 3)
        )
        # Of the squared distance |q|² - 2 q·k + |k|², the softmax cancels the first term, and the rest is a product.
        weight = F.softplus(self.point_weights) * math.sqrt(2 / (9 * self.point_counts[0]))
        queries = torch.cat(
            [query * self.width**-0.5, query_points * weight, -0.5 * weight.expand_as(query[..., :1])], -1
        )
        keys = torch.cat([key, key_points, key_points.square().sum(-1, keepdim=True)], -1)
        attention = torch.softmax((queries @ keys.mT + bias) * math.sqrt(1 / 3), -1)

        gathered = (attention @ torch.cat([value, value_points], -1)).transpose(1, 2)
        local = to_local(frames, gathered[..., self.width :].reshape(*single.shape[:2], -1, 3))
        parts = (
            gathered[..., : self.width],
            attention.transpose(1, 2) @ pair,
            local,
            (local.square().sum(-1) + 1e-8).sqrt(),
        )
        return self.output(torch.cat([part.flatten(2) for part in parts], -1))


class AngleNetwork(nn.Module):
    """Lines 11 to 14 of Algorithm 20."""

    def __init__(self, single: int, width: int) -> None:
        super().__init__()
        self.current, self.initial = Linear(single, width), Linear(single, width)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.ReLU(), Linear(width, width, "relu"), nn.ReLU(), Linear(width, width, "zero"))
            for _ in range(2)
        )
        self.output = Linear(width, 2 * TORSIONS)

    def forward(self, current: Tensor, initial: Tensor) -> Tensor:
        hidden = self.current(current) + self.initial(initial)
        for block in self.blocks:
            hidden = hidden + block(hidden)
        return self.output(hidden.relu()).unflatten(-1, (TORSIONS, 2))


class StructureModule(nn.Module):
    def __init__(self, size: Profile) -> None:
        super().__init__()
        channels = size.single
        self.layers = size.structure_layers
        self.single_norm, self.pair_norm = LayerNorm(channels), LayerNorm(size.pair)
        self.start = Linear(channels, channels)
        self.attention = InvariantPointAttention(size)
        self.after_attention, self.after_transition = (
            nn.Sequential(nn.Dropout(size.structure_dropout), LayerNorm(channels)) for _ in range(2)
        )
        self.transition = nn.Sequential(
            Linear(channels, channels, "relu"),
            nn.ReLU(),
            Linear(channels, channels, "relu"),
            nn.ReLU(),
            Linear(channels, channels, "zero"),
        )
        self.backbone_update = Linear(channels, 6, "zero")
        self.angles = AngleNetwork(channels, size.angle_width)

    def forward(self, single: Tensor, pair: Tensor, aatype: Tensor, residues: Tensor | None) -> StructureOutputs:
        initial, pair = self.single_norm(single), self.pair_norm(pair)
        single, bias = self.start(initial), self.attention.bias(pair, residues)
        frames = torch.eye(4, dtype=single.dtype, device=single.device).expand(*aatype.shape, 4, 4)
        singles, trajectory = [], []
        for _ in range(self.layers):
            single = self.after_attention(single + self.attention(single, pair, bias, frames))
            single = self.after_transition(single + self.transition(single))
            frames = frames @ from_quaternions(*self.backbone_update(single).chunk(2, -1))
            singles.append(single)
            trajectory.append(frames)
            # No gradient passes through the rotations between layers, which keeps training stable.
            frames = make_frames(rotations(frames).detach(), origins(frames))
        steps = torch.stack(trajectory)
        backbones = make_frames(rotations(steps), origins(steps) * LENGTH_UNIT)
        torsions = self.angles(torch.stack(singles), initial)
        atoms, groups = place_atoms(backbones[-1], F.normalize(torsions[-1], dim=-1, eps=1e-6), aatype)
        return StructureOutputs(single, backbones, torsions, atoms, groups)
