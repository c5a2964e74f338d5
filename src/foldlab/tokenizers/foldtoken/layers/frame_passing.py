"""The SE(3) frame-passing layer (Equations 16, 17 and 19).

Every neighbour proposes a pose for the residue. The restraints are averaged, and mapped from 9 numbers to a quaternion,
in the residue's own frame: in the laboratory's, that learned map would tie the result to the orientation.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from foldlab.geometry.frames import from_quaternions, to_global
from foldlab.tokenizers.foldtoken.layers.blockgat import LENGTH_UNIT, zeroed
from foldlab.tokenizers.foldtoken.layers.graph import Graph
from foldlab.tokenizers.foldtoken.settings import Architecture

# Of a rotation's entries by rows, with 1 added to the first: four times w times its quaternion.
_TO_QUATERNION = [
    [1, 0, 0, 0, 1, 0, 0, 0, 1],
    [0, 0, 0, 0, 0, -1, 0, 1, 0],
    [0, 0, 1, 0, 0, 0, -1, 0, 0],
    [0, -1, 0, 1, 0, 0, 0, 0, 0],
]
_FINE = 0.1
"""A start that has the fold needs only small moves."""


class FramePassing(nn.Module):
    def __init__(self, size: Architecture) -> None:
        super().__init__()
        self.refines = size.start != "nothing"
        self.weights = nn.Linear(size.edge_width, 4)
        self.poses = (zeroed if self.refines else nn.Linear)(size.edge_width, 12)
        self.atoms = zeroed(size.width, 12)
        self.to_quaternion = nn.Linear(9, 4)
        with torch.no_grad():
            self.to_quaternion.weight.copy_(torch.tensor(_TO_QUATERNION))
            self.to_quaternion.bias.copy_(torch.eye(4)[0])

    def forward(self, nodes: Tensor, edges: Tensor, graph: Graph) -> Tensor:
        """(N, 4, 3) atoms."""
        scores, gates = self.weights(edges).mT.chunk(2, 1)
        # What an edge keeps of its present pose proposes no move, so only the rest has to be summed.
        shares = scores.masked_fill(~graph.mask[:, None], -1e4).softmax(-1) * (1 - gates.sigmoid())
        turns, shifts = self.poses(edges).split([9, 3], -1)
        if self.refines:
            turns, shifts = turns.unflatten(-1, (3, 3)) * _FINE, shifts * (LENGTH_UNIT * _FINE)
        else:
            turns, shifts = turns.unflatten(-1, (3, 3)) - graph.turns, shifts * LENGTH_UNIT - graph.shifts
        back = graph.turns.flatten(1, 2).mT
        turn = torch.eye(3, device=nodes.device) + back @ (turns * shares[:, 0, :, None, None]).flatten(1, 2)
        shift = back @ (shifts * shares[:, 1, :, None]).flatten(1)[..., None]
        real, vector = F.normalize(self.to_quaternion(turn.flatten(1)), dim=-1).split([1, 3], -1)
        frames = graph.frames @ from_quaternions(vector, shift[..., 0], real)
        return to_global(frames, graph.own_atoms + self.atoms(nodes).unflatten(-1, (4, 3)) * _FINE)
