"""The paper's encoder, and a round of its decoder."""

import torch
from torch import Tensor, nn

from foldlab.tokenizers.foldtoken.layers.blockgat import BlockGAT, perceptron
from foldlab.tokenizers.foldtoken.layers.frame_passing import FramePassing
from foldlab.tokenizers.foldtoken.layers.graph import Featurizer, Graph
from foldlab.tokenizers.foldtoken.settings import Architecture

DESCRIPTOR_WIDTH = 32


class Encoder(nn.Module):
    def __init__(self, size: Architecture) -> None:
        super().__init__()
        self.featurizer = Featurizer(size)
        self.layers = nn.ModuleList(
            BlockGAT(size, index + 1 < size.encoder_layers) for index in range(size.encoder_layers)
        )
        self.gate = nn.Linear(size.width, 1)

    def forward(self, graph: Graph, extra: Tensor | float) -> Tensor:
        nodes, edges = self.featurizer(graph)
        nodes, output = nodes + extra, torch.zeros_like(nodes)
        for layer in self.layers:
            nodes, edges = layer(nodes, edges, graph)
            output = output + self.gate(nodes).sigmoid() * nodes
        return output


class DecoderLayer(nn.Module):
    """The network of one round of Equation 18."""

    def __init__(self, size: Architecture) -> None:
        super().__init__()
        self.featurizer, self.norm = Featurizer(size), nn.LayerNorm(size.width)
        self.block, self.frame_passing = BlockGAT(size), FramePassing(size)

    def forward(self, state: Tensor, graph: Graph) -> tuple[Tensor, Tensor, Tensor]:
        """Atoms, nodes and edges."""
        nodes, edges = self.featurizer(graph)
        nodes, edges = self.block(self.norm(state + nodes), edges, graph)
        return self.frame_passing(nodes, edges, graph), nodes, edges


def descriptor_head(width: int) -> nn.Sequential:
    """From the encoder's output to what `search` compares."""
    return nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 2 * width), *perceptron([2 * width, DESCRIPTOR_WIDTH]))
