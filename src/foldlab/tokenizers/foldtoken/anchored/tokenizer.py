"""Anchored tokens to and from backbones."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from foldlab.tokenizers.backbone import Backbone
from foldlab.tokenizers.foldtoken.anchored.anchors import anchor_axes, bounding_box, principal_axes
from foldlab.tokenizers.foldtoken.anchored.codes import code_vectors, from_tokens, to_coarser, to_tokens
from foldlab.tokenizers.foldtoken.anchored.network import AnchoredNetwork
from foldlab.tokenizers.foldtoken.anchored.relaxation import relax
from foldlab.tokenizers.foldtoken.anchored.solver import Evidence, estimate_scales, solve
from foldlab.tokenizers.foldtoken.anchored.start import Start
from foldlab.tokenizers.foldtoken.inputs import Inputs
from foldlab.tokenizers.foldtoken.tokenizer import FoldTokenizer, inference
from foldlab.tokenizers.records import TokenRecord, residue_sizes


class AnchoredTokenizer(FoldTokenizer[AnchoredNetwork]):
    """No token is searched for, and a structure is decoded in its principal pose."""

    def __init__(self, network: AnchoredNetwork) -> None:
        super().__init__(network)
        self._statistics, self._paths = network.statistics(), network.paths.numpy()

    @inference()
    def encode(self, backbone: Backbone, codes: int | np.ndarray, search: bool = True) -> TokenRecord:
        sizes, packing = residue_sizes(codes, len(backbone), self.sizes), self._packing(backbone.layout)
        inputs = Inputs.of([backbone])
        axes = anchor_axes(len(backbone))
        directions = torch.from_numpy(principal_axes(backbone.atoms).T[axes]).float()
        embeddings, anchors = self.network.embed(inputs.atoms, inputs.steps, directions, packing)
        middle, scales = bounding_box(anchors.numpy())
        leaves = self.network.costs(embeddings).argmin(-1).numpy()
        tokens = to_tokens(self._paths, leaves, (anchors.numpy() - middle[axes]) / scales[axes], sizes)
        return replace(self._record(backbone.layout, tokens, sizes), scales=scales)

    def tokens_by_size(self, backbone: Backbone, search: bool) -> list[np.ndarray]:
        finest = self.encode(backbone, self.sizes[-1])
        return [self.convert(finest, size).tokens for size in self.sizes]

    @inference()
    def decode(self, record: TokenRecord) -> Backbone:
        network, packing, start = self.network, self._packing(record.layout), self._start(record)
        atoms = network.decode(network.node_states(self._statistics)[start.nodes], start, packing)[-1]
        return Backbone(record.layout, relax(atoms.double().numpy(), record.layout.segment_lengths))

    def composed(self, record: TokenRecord) -> Backbone:
        return Backbone(record.layout, self._start(record).atoms.double().numpy())

    def with_error_correction(self, record: TokenRecord) -> TokenRecord:
        """The solver outvotes wrong tokens in any record."""
        return record

    def convert(self, record: TokenRecord, codes: int) -> TokenRecord:
        """The result is what `encode` gives at that size."""
        record.require_made_by(self.weights, self.sizes)
        sizes = np.minimum(record.residue_sizes, codes)
        tokens = to_coarser(self._paths, record.tokens, record.residue_sizes, sizes)
        return replace(self._record(record.layout, tokens, sizes), scales=record.scales)

    def code_vectors(self, size: int) -> np.ndarray:
        return code_vectors(self._paths, size)

    def descriptors(self, backbone: Backbone) -> Tensor:
        packing, inputs = self._packing(backbone.layout), Inputs.of([backbone])
        return self.network.describe(inputs.atoms, inputs.steps, packing)

    def _start(self, record: TokenRecord) -> Start:
        record.require_made_by(self.weights, self.sizes)
        evidence = Evidence(*from_tokens(record.tokens, record.residue_sizes), record.layout.segment_lengths)
        scales = estimate_scales(self._statistics, evidence) if record.scales is None else record.scales
        return Start.of([(evidence, scales, solve(self._statistics, evidence, scales))], torch.device("cpu"))
