"""The tokenizer `foldtoken4`."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from torch import Tensor

from foldlab.base.errors import UserError
from foldlab.base.memory import keep_freed_memory
from foldlab.data.example import content_hash
from foldlab.structure.residues import CA
from foldlab.tokenizers.backbone import Backbone, Layout
from foldlab.tokenizers.foldtoken.inputs import Inputs
from foldlab.tokenizers.foldtoken.network import ERROR_THRESHOLD, Encoding, FoldToken, StepFoldToken
from foldlab.tokenizers.foldtoken.packing import Packing
from foldlab.tokenizers.foldtoken.quantizer import SIZES, choose, codes_of, first_code
from foldlab.tokenizers.foldtoken.step_codes import CodeSearch, compose
from foldlab.tokenizers.foldtoken.weights import SHIPPED, load_network
from foldlab.tokenizers.records import TokenRecord, residue_sizes
from foldlab.tokenizers.steps.codebook import BEAM_WIDTH
from foldlab.tokenizers.steps.units import from_placement, to_placement
from foldlab.tokenizers.tokenizer import SearchEntry, Tokenizer, transitions

MAX_RESIDUES = 50_000
_LARGE = 2048
"""In residues. Beyond it, each layer would spend most of its time on fresh pages of memory."""
ERROR_MARGIN = 0.5
"""In log-odds. A right token this near to the threshold is listed as unusual too, as a wrong neighbour may tip it."""
DESCRIPTOR_SMOOTHING = 1.5
"""In residues, so that an alignment need not be exact to the residue."""


@contextmanager
def _inference() -> Iterator[None]:
    """A worker thread keeps to one core, since the others have structures of their own."""
    threads = torch.get_num_threads()
    torch.set_num_threads(threads if threading.current_thread() is threading.main_thread() else 1)
    try:
        with torch.inference_mode():
            yield
    finally:
        torch.set_num_threads(threads)


class FoldTokenizer(Tokenizer):
    """It runs on the CPU, one structure at a time."""

    name = "foldtoken4"
    sizes: tuple[int, ...] = SIZES

    def __init__(self, network: FoldToken) -> None:
        self.network = network
        arrays = {name: value.numpy() for name, value in network.state_dict().items()}
        self.weights = f"{self.name}-{content_hash(arrays)[:12]}"

    @classmethod
    def load(cls, path: Path = SHIPPED) -> Self:
        return cls(load_network(path))

    @_inference()
    def encode(self, backbone: Backbone, codes: int | np.ndarray, search: bool = True) -> TokenRecord:
        """A network that starts from no structure has nothing to search with, and stores no placements."""
        network, sizes = self.network, torch.from_numpy(residue_sizes(codes, len(backbone), self.sizes))
        inputs, packing, encoding = self._encoded(backbone)
        searched = search and isinstance(network, StepFoldToken)
        chosen = self._chosen(inputs, encoding, sizes, search)
        tokens, nowhere = (chosen - first_code(sizes)).numpy(), np.zeros((0, 6), np.float32)
        record = TokenRecord(backbone.layout, self.name, self.weights, 0, tokens, nowhere, searched).with_sizes(
            sizes.numpy()
        )
        if not isinstance(network, StepFoldToken):
            return record
        error_logits = network.read(chosen, sizes, torch.full(sizes.shape, searched), packing).error_logits
        placements = np.array([to_placement(start) for start, _ in inputs.segments], np.float32)
        return replace(
            record, placements=placements, unusual=np.flatnonzero(error_logits.numpy() > ERROR_THRESHOLD - ERROR_MARGIN)
        )

    @_inference()
    def tokens_by_size(self, backbone: Backbone, search: bool) -> list[np.ndarray]:
        inputs, _, encoding = self._encoded(backbone)
        each = (torch.full((len(backbone),), size) for size in self.sizes)
        return [(self._chosen(inputs, encoding, sizes, search) - first_code(sizes)).numpy() for sizes in each]

    @_inference()
    def decode(self, record: TokenRecord) -> Backbone:
        network, (codes, sizes, packing) = self.network, self._unpacked(record)
        state = network.from_code(network.table[codes])
        if not isinstance(network, StepFoldToken):
            return Backbone(record.layout, network.decode(state, packing).layers[-1].double().numpy())
        searched, replaced = torch.full(sizes.shape, record.searched), torch.zeros(sizes.shape, dtype=torch.bool)
        corrections = network.read(codes, sizes, searched, packing)
        if record.unusual is not None:
            replaced = (corrections.error_logits > ERROR_THRESHOLD).index_fill(
                0, torch.from_numpy(record.unusual), False
            )
        atoms = self._composed(record, network.corrected_steps(corrections, codes, searched, replaced))
        centre = atoms[:, CA].mean(0)
        decoding = network.refine(
            state, packing, torch.from_numpy(atoms - centre).float(), corrections, sizes, searched, replaced
        )
        return Backbone(record.layout, decoding.layers[-1].numpy() + centre)

    def composed(self, record: TokenRecord) -> Backbone | None:
        if not isinstance(self.network, StepFoldToken):
            return None
        return Backbone(record.layout, self._composed(record, self.network.steps[self._unpacked(record)[0]]))

    @_inference()
    def with_error_correction(self, record: TokenRecord) -> TokenRecord:
        if not isinstance(self.network, StepFoldToken):
            return super().with_error_correction(record)
        if record.unusual is not None:
            return record
        codes, sizes, packing = self._unpacked(record)
        error_logits = self.network.read(codes, sizes, torch.full(sizes.shape, record.searched), packing).error_logits
        return replace(record, unusual=np.flatnonzero(error_logits.numpy() < 0))

    def convert(self, record: TokenRecord, codes: int) -> TokenRecord:
        """By Equation 7's tables, with no network. Searched tokens lean on each other, so they are encoded anew."""
        own = self._unpacked(record)[1].numpy()
        sizes = np.minimum(own, codes)
        if (sizes == own).all():
            return record
        if record.searched and isinstance(self.network, StepFoldToken):
            return self.encode(self.decode(record), sizes)
        tokens = record.tokens.copy()
        for size in np.unique(own[own > codes]).tolist():
            tokens[own == size] = self._transitions[size, codes][tokens[own == size]]
        return replace(record, tokens=tokens, unusual=None).with_sizes(sizes)

    def code_vectors(self, size: int) -> np.ndarray:
        return self.network.table[codes_of(size)].numpy()

    def search_entry(self, backbone: Backbone) -> SearchEntry:
        descriptors = gaussian_filter1d(self.embed(backbone).descriptors.numpy(), DESCRIPTOR_SMOOTHING, axis=0)
        return SearchEntry.of(backbone, descriptors / np.linalg.norm(descriptors, axis=1, keepdims=True))

    @_inference()
    def embed(self, backbone: Backbone) -> Encoding:
        """The encoder's output before any code is chosen."""
        return self._encoded(backbone)[2]

    def _encoded(self, backbone: Backbone) -> tuple[Inputs, Packing, Encoding]:
        packing, inputs = self._packing(backbone.layout), Inputs.of([backbone])
        return inputs, packing, self.network.encode(inputs.atoms, inputs.steps, packing)

    def _chosen(self, inputs: Inputs, encoding: Encoding, sizes: Tensor, search: bool) -> Tensor:
        if search and isinstance(self.network, StepFoldToken):
            embeddings = encoding.embeddings * self.network.size.search_penalty
            return self._search.codes(inputs.segments, embeddings, sizes, BEAM_WIDTH)
        return choose(encoding.embeddings, self.network.table, sizes)

    def _unpacked(self, record: TokenRecord) -> tuple[Tensor, Tensor, Packing]:
        record.require_made_by(self.weights, self.sizes)
        sizes = torch.from_numpy(record.residue_sizes)
        return torch.tensor(record.tokens) + first_code(sizes), sizes, self._packing(record.layout)

    def _packing(self, layout: Layout) -> Packing:
        if len(layout.sequence) > MAX_RESIDUES:
            raise UserError(
                f"{layout.name} has {len(layout.sequence):,} residues, and the limit is {MAX_RESIDUES:,}. "
                "Use --tokenizer steps, or split it up."
            )
        if len(layout.sequence) > _LARGE:
            keep_freed_memory()
        return Packing.of([layout])

    def _composed(self, record: TokenRecord, steps: Tensor) -> np.ndarray:
        return compose(steps, [*map(from_placement, record.required_placements())], record.layout.segment_lengths)

    @cached_property
    def _search(self) -> CodeSearch:
        search = CodeSearch(self.network.get_buffer("steps"))
        search.set_vectors(self.network.table)
        return search

    @cached_property
    def _transitions(self) -> dict[tuple[int, int], np.ndarray]:
        pairs = [(fine, coarse) for fine in SIZES for coarse in SIZES if coarse < fine]
        return {pair: transitions(*map(self.code_vectors, pair)) for pair in pairs}
