"""The encoder that picks step codes and anchors, and the decoder that refines the solver's backbone."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from foldlab.structure.residues import CA, O
from foldlab.tokenizers.foldtoken.anchored.anchors import measure_anchors
from foldlab.tokenizers.foldtoken.anchored.codes import DEEPEST, LEAVES, NODES
from foldlab.tokenizers.foldtoken.anchored.rounds import REACH, ChainRound, ContactRound, residue_axes
from foldlab.tokenizers.foldtoken.anchored.solver import StepStatistics
from foldlab.tokenizers.foldtoken.anchored.start import Start
from foldlab.tokenizers.foldtoken.anchored.step_tree import code_costs, step_matrices, to_code_space
from foldlab.tokenizers.foldtoken.layers.blockgat import zeroed
from foldlab.tokenizers.foldtoken.layers.graph import Graph
from foldlab.tokenizers.foldtoken.layers.stacks import Encoder, descriptor_head
from foldlab.tokenizers.foldtoken.layers.windows import POSE_WIDTH, STEP_FEATURES, WindowLayers, step_features
from foldlab.tokenizers.foldtoken.packing import Packing, gather
from foldlab.tokenizers.foldtoken.settings import Architecture

_STEP_GAIN, _ANCHOR_GAIN, _FORCE_GAIN = 0.05, 0.005, 0.2
"""Small for the same reason as those of the rounds."""


class AnchoredNetwork(nn.Module):
    paths: Tensor
    """(depths, LEAVES) the nodes above each leaf of the step tree."""
    centres: Tensor
    """(NODES, 12) of the step tree's nodes, in the code space."""
    moments: Tensor
    """(LEAVES, 13, 13): each code's share of the mean outer product of a step's matrix, with a 1 after it."""

    def __init__(self, size: Architecture) -> None:
        super().__init__()
        self.size, width = size, size.window_width
        self.register_buffer("paths", torch.ones(DEEPEST + 1, LEAVES, dtype=torch.long))
        self.register_buffer("centres", torch.zeros(NODES, POSE_WIDTH))
        self.register_buffer("moments", torch.zeros(LEAVES, 13, 13, dtype=torch.float64))
        self.windows = WindowLayers(STEP_FEATURES + 3, width, 2)
        self.to_offsets = zeroed(width, POSE_WIDTH + 2 * (2 * REACH + 1))
        self.from_steps, self.encoder = WindowLayers(STEP_FEATURES, size.width, 1), Encoder(size)
        self.to_descriptors = descriptor_head(size.width)
        self.from_means = nn.Linear(POSE_WIDTH, width)
        self.from_nodes = nn.Parameter(torch.zeros(NODES, width))
        self.decoder = nn.ModuleList(
            ChainRound(width) if kind == "chain" else ContactRound(size) for kind in size.rounds
        )

    def embed(self, atoms: Tensor, steps: Tensor, directions: Tensor, packing: Packing) -> tuple[Tensor, Tensor]:
        """(N, 12) steps in the code space and (N,) anchors in Å: the true ones, moved to help the decoder."""
        anchors = measure_anchors(atoms, directions, packing)
        residues, present = packing.along(range(-REACH, REACH + 1))
        heights = (gather(atoms[:, [CA, O]], residues) * directions[:, None, None]).sum(-1) - anchors[:, None, None]
        seen = [step_features(steps), (directions[:, None] @ residue_axes(atoms))[:, 0]]
        offsets = self.to_offsets(self.windows(torch.cat(seen, -1), packing))
        # The anchor is a weighted mean of nearby atoms, and so moves with them.
        anchors = anchors + (offsets[:, POSE_WIDTH:] * (heights * present[..., None]).flatten(1)).sum(-1) * _ANCHOR_GAIN
        return to_code_space(step_matrices(steps)) + offsets[:, :POSE_WIDTH] * _STEP_GAIN, anchors

    def costs(self, embeddings: Tensor) -> Tensor:
        return code_costs(embeddings, self.centres[self.paths])

    def describe(self, atoms: Tensor, steps: Tensor, packing: Packing) -> Tensor:
        """(N, 32) unit vectors, alike in residues that match between relatives."""
        graph = Graph.of(atoms, packing, self.size.neighbours)
        return F.normalize(
            self.to_descriptors(self.encoder(graph, self.from_steps(step_features(steps), packing))), dim=-1
        )

    def statistics(self) -> StepStatistics:
        sums = np.zeros((NODES, 13, 13))
        np.add.at(sums, self.paths.cpu().numpy(), self.moments.cpu().numpy())
        # A little of the root, so that a code without any step still has statistics.
        sums += 1e-6 * sums[1]
        sums /= sums[:, 12:, 12:]
        means = sums[:, 12, :12]
        return StepStatistics.of(means, sums[:, :12, :12] - means[:, :, None] * means[:, None])

    def node_states(self, statistics: StepStatistics) -> Tensor:
        """(NODES, width) what the decoder is told of each node of the step tree."""
        return self.from_nodes + self.from_means(
            3 * to_code_space(self.from_nodes.new_tensor(statistics.means).flatten(1))
        )

    def decode(self, state: Tensor, start: Start, packing: Packing) -> list[Tensor]:
        """The (N, 4, 3) atoms after each round. As in the paper, a gradient reaches earlier rounds by the state.

        A round's pushes are forces, to which the chain gives way where the tokens let it. The last round moves atoms.
        """
        rounds, unit = [start.atoms], start.uncertainty[..., None]
        for layer in self.decoder:
            state, pushes = layer(state, atoms := rounds[-1].detach(), start, packing)
            is_last = layer is self.decoder[-1]
            rounds.append(atoms + (pushes * unit if is_last else start.response(pushes * _FORCE_GAIN / unit)))
        return rounds[1:]
