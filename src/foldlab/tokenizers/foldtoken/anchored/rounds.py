"""The decoder's rounds. Each takes a state and (N, 4, 3) atoms, and gives the next state and a push on each atom."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from foldlab.geometry.frames import from_axes, rotations
from foldlab.nn.linear import FastLinear
from foldlab.structure.residues import CA, C, N
from foldlab.tokenizers.foldtoken.anchored.anchors import measure_anchors
from foldlab.tokenizers.foldtoken.anchored.start import Start
from foldlab.tokenizers.foldtoken.layers.blockgat import zeroed
from foldlab.tokenizers.foldtoken.layers.graph import Graph
from foldlab.tokenizers.foldtoken.layers.stacks import DecoderLayer
from foldlab.tokenizers.foldtoken.packing import Packing
from foldlab.tokenizers.foldtoken.settings import Architecture

REACH = 5
"""In residues, how far each way a residue sees the chain's geometry."""
_VECTORS, _SCALARS = 6, 6
_CHAIN_GAIN, _CONTACT_GAIN = 0.1, 0.4
"""On the heads' outputs. What is left to gain is small, and the optimizer's own noise would drown it."""


def residue_axes(atoms: Tensor) -> Tensor:
    return rotations(from_axes(atoms[:, CA], atoms[:, CA] - atoms[:, N], atoms[:, C] - atoms[:, CA]))


class ChainRound(nn.Module):
    """Each residue sees its neighbours' bonds and unmet anchors in its own frame, and pushes its atoms there."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.seen = FastLinear((2 * REACH + 1) * _VECTORS * 3 + 12 + _SCALARS, width)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(3))
        self.gates = nn.ModuleList(FastLinear(3 * width, 2 * width) for _ in range(2))
        self.outputs = nn.ModuleList(FastLinear(width, width) for _ in range(2))
        self.moves = zeroed(width, 12)

    def forward(self, state: Tensor, atoms: Tensor, start: Start, packing: Packing) -> tuple[Tensor, Tensor]:
        axes, unit = residue_axes(atoms), start.uncertainty
        state = state + self.seen(_seen(atoms, axes, unit, start, packing))
        for reach, norm, gate, output in zip((1, 3), self.norms, self.gates, self.outputs, strict=False):
            values, gates = gate(packing.window(norm(state), reach, reach).flatten(1)).chunk(2, -1)
            state = state + output(values * F.silu(gates))
        return state, (self.moves(self.norms[-1](state)) * _CHAIN_GAIN).view(-1, 4, 3) @ axes.mT


@torch.no_grad()
def _seen(atoms: Tensor, axes: Tensor, unit: Tensor, start: Start, packing: Packing) -> Tensor:
    misses = (start.anchors - measure_anchors(atoms, start.directions, packing))[:, None]
    pulls, following = torch.asinh(misses / unit * 2), packing.along([1])[0][:, 0]
    bonds = torch.cat([atoms.diff(dim=1), (atoms[following, CA] - atoms[:, CA])[:, None] / 2], 1)
    vectors = torch.cat([bonds, start.directions[:, None], (start.directions * pulls)[:, None]], 1)
    rows = torch.cat(
        [packing.window(vectors, REACH).flatten(1, 2), torch.asinh((start.atoms - atoms) / unit[..., None])], 1
    )
    outside = torch.asinh((misses.abs() / start.half_widths[:, None] - 1).relu() * 3)
    # A bond's length says how far the last round fell short, and is hard to read from its three parts.
    lengths = (atoms[following, N] - atoms[:, C]).norm(dim=-1, keepdim=True), bonds[:, -1].norm(dim=-1, keepdim=True)
    scalars = [pulls.abs(), outside, start.half_widths[:, None].log(), 2.0 * ~start.trusted[:, None]]
    return torch.cat(
        [(rows @ axes).flatten(1), *scalars, (4 * (lengths[0] - 1.33)).tanh(), (8 * (lengths[1] - 1.9)).tanh()], -1
    )


class ContactRound(nn.Module):
    """The paper's decoder layer, which sees the neighbours in space."""

    def __init__(self, size: Architecture) -> None:
        super().__init__()
        self.neighbours, self.layer = size.round_neighbours, DecoderLayer(size)
        self.inputs = nn.Sequential(nn.LayerNorm(size.window_width), FastLinear(size.window_width, size.width))
        self.output = FastLinear(size.width, size.window_width)

    def forward(self, state: Tensor, atoms: Tensor, start: Start, packing: Packing) -> tuple[Tensor, Tensor]:
        moved, nodes, _ = self.layer(self.inputs(state), Graph.of(atoms, packing, self.neighbours))
        return state + self.output(nodes), (moved - atoms) * _CONTACT_GAIN
