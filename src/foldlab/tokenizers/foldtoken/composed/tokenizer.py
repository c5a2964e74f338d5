"""Tokens whose steps are laid end to end from stored placements."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from foldlab.structure.residues import CA
from foldlab.tokenizers.backbone import Backbone
from foldlab.tokenizers.foldtoken.composed.network import ComposedNetwork
from foldlab.tokenizers.foldtoken.composed.step_codes import CodeSearch, compose
from foldlab.tokenizers.foldtoken.inputs import Inputs
from foldlab.tokenizers.foldtoken.paper.tokenizer import TableTokenizer
from foldlab.tokenizers.foldtoken.tokenizer import inference
from foldlab.tokenizers.records import TokenRecord, residue_sizes
from foldlab.tokenizers.steps.units import from_placement, to_placement

ERROR_THRESHOLD = -3.0
"""The log-odds above which a token is replaced, unless its record lists it as unusual."""
ERROR_MARGIN = 0.5
"""In log-odds. A right token this near to the threshold is listed as unusual too, as a wrong neighbour may tip it."""


class ComposedTokenizer(TableTokenizer[ComposedNetwork]):
    searches = True

    @inference()
    def encode(self, backbone: Backbone, codes: int | np.ndarray, search: bool = True) -> TokenRecord:
        sizes, (inputs, embeddings, _) = residue_sizes(codes, len(backbone), self.sizes), self._encoded(backbone)
        record = replace(
            self._record(backbone.layout, self._chosen(inputs, embeddings, sizes, search), sizes),
            searched=search,
            placements=np.array([to_placement(start) for start, _ in inputs.segments], np.float32),
        )
        return replace(record, unusual=np.flatnonzero(self._error_logits(record) > ERROR_THRESHOLD - ERROR_MARGIN))

    @inference()
    def tokens_by_size(self, backbone: Backbone, search: bool) -> list[np.ndarray]:
        inputs, embeddings, _ = self._encoded(backbone)
        return [self._chosen(inputs, embeddings, np.full(len(backbone), size), search) for size in self.sizes]

    @inference()
    def decode(self, record: TokenRecord) -> Backbone:
        network, (codes, sizes, packing) = self.network, self._unpacked(record)
        searched, replaced = torch.full(sizes.shape, record.searched), torch.zeros(sizes.shape, dtype=torch.bool)
        corrections = network.read(codes, sizes, searched, packing)
        if record.unusual is not None:
            replaced = corrections.error_logits > ERROR_THRESHOLD
            replaced[torch.from_numpy(record.unusual)] = False
        atoms = self._composed(record, network.corrected_steps(corrections, codes, searched, replaced))
        state, centre = network.from_code(network.table[codes]), atoms[:, CA].mean(0)
        start = torch.from_numpy(atoms - centre).float()
        refined = network.refine(state, packing, start, corrections, sizes, searched, replaced)
        return Backbone(record.layout, refined.numpy() + centre)

    def composed(self, record: TokenRecord) -> Backbone:
        return Backbone(record.layout, self._composed(record, self.network.steps[self._unpacked(record)[0]]))

    @inference()
    def with_error_correction(self, record: TokenRecord) -> TokenRecord:
        if record.unusual is not None:
            return record
        return replace(record, unusual=np.flatnonzero(self._error_logits(record) < 0))

    def convert(self, record: TokenRecord, codes: int) -> TokenRecord:
        """Searched tokens lean on each other, so they are encoded anew."""
        if record.searched and record.codes > codes:
            return self.encode(self.decode(record), np.minimum(record.residue_sizes, codes))
        return super().convert(record, codes)

    def descriptors(self, backbone: Backbone) -> Tensor:
        return self._encoded(backbone)[2]

    def _encoded(self, backbone: Backbone) -> tuple[Inputs, Tensor, Tensor]:
        packing, inputs = self._packing(backbone.layout), Inputs.of([backbone])
        return inputs, *self.network.encode(inputs, packing)

    def _chosen(self, inputs: Inputs, embeddings: Tensor, sizes: np.ndarray, search: bool) -> np.ndarray:
        if not search:
            return self._nearest(embeddings, sizes)
        return self._search.tokens(inputs.segments, embeddings.numpy() * self.network.size.search_penalty, sizes)

    def _error_logits(self, record: TokenRecord) -> np.ndarray:
        codes, sizes, packing = self._unpacked(record)
        return self.network.read(codes, sizes, torch.full(sizes.shape, record.searched), packing).error_logits.numpy()

    def _composed(self, record: TokenRecord, steps: Tensor) -> np.ndarray:
        return compose(steps, [*map(from_placement, record.required_placements())], record.layout.segment_lengths)

    @cached_property
    def _search(self) -> CodeSearch:
        return CodeSearch(self.network.steps, self.network.table)
