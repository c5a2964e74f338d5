"""Encoder, codes and decoder together."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from foldlab.tokenizers.foldtoken.layers.graph import Graph
from foldlab.tokenizers.foldtoken.layers.stacks import DecoderLayer, Encoder
from foldlab.tokenizers.foldtoken.packing import Packing
from foldlab.tokenizers.foldtoken.paper.quantizer import CODE_WIDTH, CODES, Adapters
from foldlab.tokenizers.foldtoken.settings import Architecture

IDEAL_RESIDUE = torch.tensor([[0.0, 0.0, 0.0], [1.458, 0.0, 0.0], [2.005, 1.424, 0.0], [2.5, 1.9, 1.0]])


class PaperNetwork(nn.Module):
    """Without `trainable`, it has no adapters, and `table` holds the vectors that they gave."""

    table: Tensor

    def __init__(self, size: Architecture, trainable: bool = False) -> None:
        super().__init__()
        self.size = size
        self.encoder = Encoder(size)
        self.adapters = Adapters(size) if trainable else None
        self.register_buffer("table", torch.zeros(CODES, CODE_WIDTH), persistent=not trainable)
        self.to_embedding, self.from_code = nn.Linear(size.width, CODE_WIDTH), nn.Linear(CODE_WIDTH, size.width)
        self.decoder = nn.ModuleList(
            DecoderLayer(size) for _ in range(size.decoder_layers - (0 if trainable else size.dropped_layers))
        )

    def vectors(self) -> Tensor:
        """(CODES, 32) of unit length."""
        return F.normalize(self.adapters(), dim=-1) if self.adapters else self.table

    def encode(self, atoms: Tensor, packing: Packing) -> tuple[Tensor, Tensor]:
        """From (N, 4, 3) atoms: the paper's f, (N, width), and (N, 32) unit embeddings in the space of the codes."""
        raw = self.encoder(Graph.of(atoms, packing, self.size.neighbours), 0.0)
        return raw, F.normalize(self.to_embedding(raw), dim=-1)

    def decode(self, state: Tensor, packing: Packing, start: Tensor | None = None) -> list[Tensor]:
        """(N, 4, 3) atoms after each layer. By default all residues start in one pose, with neighbours by sequence."""
        atoms, layers = IDEAL_RESIDUE.to(state.device).expand(len(state), 4, 3) if start is None else start, []
        located_at: Tensor | None = F.pad(packing.place[:, None] * 3.8, (0, 2))
        for layer in self.decoder:
            graph = Graph.of(atoms, packing, self.size.neighbours, located_at)
            atoms, located_at = layer(state, graph)[0], None
            layers.append(atoms)
        return layers
