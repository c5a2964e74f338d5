"""The BlockGAT layer (Equation 4), on (N, C) nodes and (N, K, E) edges.

Layer norms stand where the authors have batch norms, which would tie a structure's tokens to its batch mates.
"""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from foldlab.nn.linear import FastLinear
from foldlab.tokenizers.foldtoken.layers.graph import Graph, radial_bases
from foldlab.tokenizers.foldtoken.packing import gather
from foldlab.tokenizers.foldtoken.settings import Architecture

LENGTH_UNIT = 10.0
"""In Å, of learned points and shifts."""
_DISTANCE_REACH = 50.0


def perceptron(widths: list[int], activation: Callable[[], nn.Module] = nn.ReLU) -> list[nn.Module]:
    """An activation before each linear map, so it follows a first map of the caller's own."""
    return [part for pair in pairwise(widths) for part in (activation(), FastLinear(*pair))]


def zeroed(inputs: int, outputs: int) -> nn.Linear:
    layer = FastLinear(inputs, outputs)
    nn.init.zeros_(layer.weight), nn.init.zeros_(layer.bias)
    return layer


class EdgeInput(nn.Module):
    """A linear map of (node, edge, neighbour), with the node terms projected once for each node."""

    def __init__(self, size: Architecture) -> None:
        super().__init__()
        self.ends = FastLinear(size.width, 2 * size.edge_width)
        self.edge = FastLinear(size.edge_width, size.edge_width, bias=False)

    def forward(self, nodes: Tensor, edges: Tensor, graph: Graph) -> Tensor:
        own, other = self.ends(nodes).chunk(2, -1)
        return self.edge.plus(gather(other.contiguous(), graph.neighbours) + own[:, None], edges)


class Geometry(nn.Module):
    """Learned points of the residue and of the edge, as they are and as the neighbour sees them."""

    def __init__(self, size: Architecture) -> None:
        super().__init__()
        points, width, self.bases = 3 * size.points, size.edge_width, size.radial_bases
        self.node_points, self.edge_points = FastLinear(size.width, points), FastLinear(width, points)
        self.own = FastLinear(points, width)
        self.joined = FastLinear(3 * points + size.points + 12 + self.bases, width, bias=False)
        self.output = nn.Sequential(nn.LayerNorm(width), *perceptron([width] * size.depth))
        self.kept = FastLinear(width, width, bias=False)

    def forward(self, nodes: Tensor, edges: Tensor, graph: Graph) -> Tensor:
        own, edge = self.node_points(nodes), self.edge_points(edges)
        turns, shifts = graph.turns, graph.shifts
        own_turned = (turns.flatten(1, 2) @ own.unflatten(-1, (3, -1))).view_as(edge)
        edge_turned = (turns @ edge.unflatten(-1, (3, -1))).view_as(edge)
        x, y, z = (own_turned * gather(own, graph.neighbours)).chunk(3, -1)
        # Moving a point adds the shift to its turned copy, which the linear map can do itself.
        pose = [
            turns.flatten(-2),
            shifts / LENGTH_UNIT,
            radial_bases(shifts.norm(dim=-1, keepdim=True), self.bases, _DISTANCE_REACH),
        ]
        joined = torch.cat([edge, edge_turned, own_turned, x + y + z, *pose], -1)
        return self.kept.plus(self.output(self.joined(joined) + self.own(own)[:, None]), edges)


class BlockGAT(nn.Module):
    def __init__(self, size: Architecture, updates_edges: bool = True) -> None:
        super().__init__()
        width, edge, self.heads = size.width, size.edge_width, size.heads
        self.geometry = Geometry(size)
        self.score_input = EdgeInput(size)
        self.scores = nn.Sequential(*perceptron([edge] * (size.depth - 1) + [size.heads]))
        self.values, self.message = FastLinear(edge, edge), FastLinear(edge, 2 * width)
        self.transition = nn.Sequential(
            nn.LayerNorm(width), FastLinear(width, 4 * width), *perceptron([4 * width, width]), nn.LayerNorm(width)
        )
        self.context = nn.Sequential(FastLinear(width, width), *perceptron([width] * size.depth), nn.Sigmoid())
        self.edge_input = EdgeInput(size) if updates_edges else None
        if updates_edges:
            self.edge_update = nn.Sequential(*perceptron([edge] * size.depth, nn.GELU))
            self.edge_norm = nn.LayerNorm(edge)

    def forward(self, nodes: Tensor, edges: Tensor, graph: Graph) -> tuple[Tensor, Tensor]:
        edges = self.geometry(nodes, edges, graph)
        scores = self.scores(self.score_input(nodes, edges, graph)).mT.masked_fill(~graph.mask[:, None], -1e4)
        # Every head weighs every value, and keeps its own: one product is quicker than a broadcast and a sum.
        mixed = scores.softmax(-1) @ F.gelu(self.values(edges))
        message = mixed.unflatten(-1, (self.heads, -1)).diagonal(dim1=1, dim2=2).mT.flatten(1)
        update, gate = self.message(message).chunk(2, -1)
        nodes = nodes + update * gate.sigmoid()
        nodes = nodes + self.transition(nodes)
        nodes = nodes * gather(self.context(graph.packing.means(nodes)), graph.packing.structure)
        if self.edge_input:
            edges = self.edge_norm(edges + self.edge_update(self.edge_input(nodes, edges, graph)))
        return nodes, edges
