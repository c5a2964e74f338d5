"""What the tokenizers named `foldtoken4` share."""

import threading
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from torch import Tensor, nn

from foldlab.base.errors import UserError
from foldlab.base.memory import keep_freed_memory
from foldlab.data.example import content_hash
from foldlab.tokenizers.backbone import Backbone, Layout
from foldlab.tokenizers.foldtoken.packing import Packing
from foldlab.tokenizers.records import SIZES, TokenRecord
from foldlab.tokenizers.tokenizer import SearchEntry, Tokenizer

MAX_RESIDUES = 50_000
_LARGE = 2048
"""In residues. Beyond it, each layer would spend most of its time on fresh pages of memory."""
DESCRIPTOR_SMOOTHING = 1.5
"""In residues, so that an alignment need not be exact to the residue."""


@contextmanager
def inference() -> Iterator[None]:
    """A worker thread keeps to one core, since the others have structures of their own."""
    threads = torch.get_num_threads()
    torch.set_num_threads(threads if threading.current_thread() is threading.main_thread() else 1)
    try:
        with torch.inference_mode():
            yield
    finally:
        torch.set_num_threads(threads)


class FoldTokenizer[Network: nn.Module](Tokenizer):
    """It runs on the CPU, one structure at a time."""

    name = "foldtoken4"
    sizes: tuple[int, ...] = SIZES
    searches = False

    def __init__(self, network: Network) -> None:
        self.network = network
        arrays = {name: value.numpy() for name, value in network.state_dict().items()}
        self.weights = f"{self.name}-{content_hash(arrays)[:12]}"

    @abstractmethod
    def descriptors(self, backbone: Backbone) -> Tensor:
        """(L, 32) unit vectors, by which `search` compares residues."""

    @inference()
    def search_entry(self, backbone: Backbone) -> SearchEntry:
        descriptors = gaussian_filter1d(self.descriptors(backbone).numpy(), DESCRIPTOR_SMOOTHING, axis=0)
        return SearchEntry.of(backbone, descriptors / np.linalg.norm(descriptors, axis=1, keepdims=True))

    def _record(self, layout: Layout, tokens: np.ndarray, sizes: np.ndarray) -> TokenRecord:
        nowhere = np.zeros((0, 6), np.float32)
        return TokenRecord(layout, self.name, self.weights, 0, tokens, nowhere, searched=False).with_sizes(sizes)

    def _packing(self, layout: Layout) -> Packing:
        if len(layout.sequence) > MAX_RESIDUES:
            raise UserError(
                f"{layout.name} has {len(layout.sequence):,} residues, and the limit is {MAX_RESIDUES:,}. "
                "Use --tokenizer steps, or split it up."
            )
        if len(layout.sequence) > _LARGE:
            keep_freed_memory()
        return Packing.of([layout])
