"""Tokens as rows of a table of code vectors."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from foldlab.tokenizers.backbone import Backbone
from foldlab.tokenizers.foldtoken.inputs import Inputs
from foldlab.tokenizers.foldtoken.packing import Packing
from foldlab.tokenizers.foldtoken.paper.network import PaperNetwork
from foldlab.tokenizers.foldtoken.paper.quantizer import choose, codes_of, first_code
from foldlab.tokenizers.foldtoken.tokenizer import FoldTokenizer, inference
from foldlab.tokenizers.records import SIZES, TokenRecord, residue_sizes
from foldlab.tokenizers.tokenizer import transitions


class TableTokenizer[Network: nn.Module](FoldTokenizer[Network]):
    """For a network with a `table`."""

    def convert(self, record: TokenRecord, codes: int) -> TokenRecord:
        """By Equation 7's tables, with no network."""
        own = self._unpacked(record)[1].numpy()
        if own.max() <= codes:
            return record
        tokens = record.tokens.copy()
        for size in np.unique(own[own > codes]).tolist():
            tokens[own == size] = self._transitions[size, codes][tokens[own == size]]
        return replace(record, tokens=tokens, unusual=None).with_sizes(np.minimum(own, codes))

    def code_vectors(self, size: int) -> np.ndarray:
        return self.network.get_buffer("table")[codes_of(size)].numpy()

    def _unpacked(self, record: TokenRecord) -> tuple[Tensor, Tensor, Packing]:
        """The rows of the table, their sizes, and the packing."""
        record.require_made_by(self.weights, self.sizes)
        sizes = torch.from_numpy(record.residue_sizes)
        return torch.tensor(record.tokens) + first_code(sizes), sizes, self._packing(record.layout)

    def _nearest(self, embeddings: Tensor, sizes: np.ndarray) -> np.ndarray:
        return choose(embeddings, self.network.get_buffer("table"), torch.from_numpy(sizes)).numpy() - first_code(sizes)

    @cached_property
    def _transitions(self) -> dict[tuple[int, int], np.ndarray]:
        pairs = [(fine, coarse) for fine in SIZES for coarse in SIZES if coarse < fine]
        return {pair: transitions(*map(self.code_vectors, pair)) for pair in pairs}


class PaperTokenizer(TableTokenizer[PaperNetwork]):
    """It has nothing to search with, and stores no placements."""

    @inference()
    def encode(self, backbone: Backbone, codes: int | np.ndarray, search: bool = True) -> TokenRecord:
        sizes = residue_sizes(codes, len(backbone), self.sizes)
        return self._record(backbone.layout, self._nearest(self.descriptors(backbone), sizes), sizes)

    @inference()
    def tokens_by_size(self, backbone: Backbone, search: bool) -> list[np.ndarray]:
        embeddings = self.descriptors(backbone)
        return [self._nearest(embeddings, np.full(len(backbone), size)) for size in self.sizes]

    @inference()
    def decode(self, record: TokenRecord) -> Backbone:
        network, (codes, _, packing) = self.network, self._unpacked(record)
        return Backbone(
            record.layout, network.decode(network.from_code(network.table[codes]), packing)[-1].double().numpy()
        )

    def descriptors(self, backbone: Backbone) -> Tensor:
        packing = self._packing(backbone.layout)
        return self.network.encode(Inputs.of([backbone]).atoms, packing)[1]
