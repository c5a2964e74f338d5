"""The block graph of a structure, and its invariant features (section 2.2). No gradient passes through either."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor, nn
from torch.nn import functional as F

from foldlab.geometry.frames import from_axes, origins, rotations, to_global, to_local
from foldlab.nn.linear import FastLinear
from foldlab.structure.residues import CA, C, N, O
from foldlab.tokenizers.foldtoken.packing import Packing, gather
from foldlab.tokenizers.foldtoken.settings import Architecture

FEATURE_REACH, CONTACT_REACH = 20.0, 10.0
"""In Å, the last radial basis."""
_FREQUENCIES, _MAX_OFFSET = 8, 1024
_TIE_BREAK = 0.3
"""In Å. Repeated tokens compose an exact helix, where rounding would choose between neighbours."""


def nearest_residues(points: Tensor, packing: Packing, count: int) -> tuple[Tensor, Tensor]:
    """(N, K) neighbours of (N, 3) points within their structure, each point's own first, and a mask for the short."""
    values, found, start = points.detach().double().cpu().numpy(), [], 0
    chain = packing.chain.cpu().numpy()
    ties = _TIE_BREAK * np.sin((np.arange(len(chain)) - np.searchsorted(chain, chain)) ** 2.0)
    if not np.isfinite(values).all():
        values = np.zeros_like(values)  # Any graph will do: the loss is not finite, and the trainer reports that.
    for length in packing.lengths:
        part = np.c_[values[start : start + length], ties[start : start + length]]
        near = KDTree(part, leafsize=32).query(part, count)[1]
        found.append(np.where(near < length, near + start, -1))
        start += length
    neighbours = torch.as_tensor(np.concatenate(found), device=points.device)
    return torch.where(neighbours < 0, packing.index[:, None], neighbours), neighbours >= 0


def radial_bases(lengths: Tensor, count: int, reach: float) -> Tensor:
    """(..., V · count) Gaussians of (..., V) lengths. They are cut off before they become slow, denormal numbers."""
    centres = torch.linspace(0, count, count, device=lengths.device).repeat(lengths.shape[-1])
    # A product repeats the lengths much faster than a broadcast along so short an axis.
    spread = torch.eye(lengths.shape[-1], device=lengths.device).repeat_interleave(count, 0) * (count / reach)
    offsets = F.linear(lengths, spread, -centres)
    return torch.addcmul(offsets.new_zeros(()), offsets, offsets, value=-1, out=offsets).clamp_(min=-20).exp_()


@dataclass(frozen=True, eq=False)
class Graph:
    packing: Packing
    neighbours: Tensor
    """(N, K)."""
    mask: Tensor
    frames: Tensor
    """(N, 4, 4), with the origin on N and x towards CA."""
    own_atoms: Tensor
    """(N, 4, 3) in the residue's frame."""
    bonds: Tensor
    """(N, 4, 3) in that frame: to each atom from the one before."""
    other_atoms: Tensor
    """(N, K, 3, 4) each neighbour's atoms in that frame, as columns."""
    turns: Tensor
    """(N, K, 3, 3) and below (N, K, 3): the residue's pose as each neighbour sees it."""
    shifts: Tensor

    @classmethod
    @torch.no_grad()
    def of(cls, atoms: Tensor, packing: Packing, count: int, located_at: Tensor | None = None) -> Self:
        """From (N, 4, 3) atoms in Å. Neighbours are nearest by CA, unless they are `located_at` other points."""
        neighbours, mask = nearest_residues(atoms[:, CA] if located_at is None else located_at, packing, count)
        frames = from_axes(atoms[:, N], atoms[:, CA] - atoms[:, N], atoms[:, C] - atoms[:, N])
        axes, own = rotations(frames), to_local(frames, atoms)
        before, is_bonded = packing.along([-1])
        link = to_local(frames, gather(atoms[:, O], before)) * is_bonded[..., None]
        # As rows, a neighbour's atoms and axes all turn into the residue's frame in one product.
        rows = gather(torch.cat([atoms, axes.mT], 1), neighbours)
        rows[:, :, :4] -= origins(frames)[:, None, None]
        seen = (rows.flatten(1, 2) @ axes).view_as(rows)
        turns = seen[:, :, 4:].contiguous()
        shifts = -(turns @ seen[:, :, N, :, None])[..., 0]
        bonds = torch.cat([link, own], 1).diff(dim=1)
        return cls(packing, neighbours, mask, frames, own, bonds, seen[:, :, :4].mT.contiguous(), turns, shifts)


def _describe(columns: Tensor, bases: int) -> list[Tensor]:
    """The directions and radial bases of (..., 3, V) vectors. A vector near zero has next to no direction."""
    x, y, z = columns.square().unbind(-2)
    lengths = (x + y + z + 0.01).sqrt_()
    return [
        (columns / lengths[..., None, :]).flatten(-2),
        radial_bases(lengths, bases, FEATURE_REACH),
    ]


def _contact_distances(graph: Graph) -> Tensor:
    """(N, K, 4): both hydrogen bonds, CA to CA, and CB to CB, with CB where ideal geometry puts it."""
    nitrogen, alpha, carbon, oxygen = to_global(graph.frames, graph.own_atoms).unbind(1)
    inwards, outwards = alpha - nitrogen, carbon - alpha
    beta = alpha + 0.568 * inwards - 0.541 * outwards - 0.583 * torch.linalg.cross(inwards, outwards)
    own, other = torch.stack([nitrogen, oxygen, alpha, beta], -1), torch.stack([oxygen, nitrogen, alpha, beta], -1)
    x, y, z = (gather(other, graph.neighbours) - own[:, None]).square_().unbind(-2)
    return (x + y + z).sqrt_()


class Featurizer(nn.Module):
    """Node and edge states from a graph. What belongs to a residue alone is projected once, not for each edge."""

    sinusoids: Tensor

    def __init__(self, size: Architecture) -> None:
        super().__init__()
        vector, self.bases = 3 + size.radial_bases, size.radial_bases
        self.contact_bases = size.contact_bases
        self.nodes = nn.Sequential(FastLinear(4 * vector, size.width), *_finish(size.width))
        self.own = FastLinear(4 * vector, size.edge_width)
        self.other = FastLinear(5 * vector + 9 + 2 * _FREQUENCIES + 4 * size.contact_bases, size.edge_width, bias=False)
        self.edges = nn.Sequential(*_finish(size.edge_width))
        self.other_chain = nn.Parameter(torch.randn(size.edge_width) * 0.5)
        phases = torch.arange(-_MAX_OFFSET, _MAX_OFFSET + 1)[:, None] * 1e4 ** -(
            torch.arange(_FREQUENCIES) / _FREQUENCIES
        )
        # The last row is for other chains, so that their order does not matter.
        table = torch.cat([torch.cat([phases.cos(), phases.sin()], -1), torch.zeros(1, 2 * _FREQUENCIES)])
        self.register_buffer("sinusoids", table, persistent=False)

    def forward(self, graph: Graph) -> tuple[Tensor, Tensor]:
        packing = graph.packing
        apart = packing.chain[graph.neighbours] != packing.chain[:, None]
        offsets = (packing.index[:, None] - graph.neighbours).clamp(-_MAX_OFFSET, _MAX_OFFSET) + _MAX_OFFSET
        features = [
            *_describe(torch.cat([graph.other_atoms, graph.shifts[..., None]], -1), self.bases),
            graph.turns.flatten(-2),
            gather(self.sinusoids, offsets.masked_fill(apart, len(self.sinusoids) - 1)),
        ]
        if self.contact_bases:
            features.append(radial_bases(_contact_distances(graph) - 1.5, self.contact_bases, CONTACT_REACH))
        own = self.own(torch.cat(_describe(graph.own_atoms.mT, self.bases), -1))
        edges = self.edges(self.other(torch.cat(features, -1)) + own[:, None])
        if len(packing.lengths) <= int(packing.chain[-1]):
            edges = edges + apart[..., None] * self.other_chain
        return self.nodes(torch.cat(_describe(graph.bonds.mT, self.bases), -1)), edges


def _finish(width: int) -> list[nn.Module]:
    return [nn.LayerNorm(width), nn.ReLU(), FastLinear(width, width)]
