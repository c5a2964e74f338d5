"""What every tokenizer offers, and how one is found by name."""

from pathlib import Path
from typing import Protocol

import numpy as np

from foldlab.base.errors import UserError
from foldlab.base.files import StrPath
from foldlab.tokenizers.backbone import Backbone
from foldlab.tokenizers.description import Description
from foldlab.tokenizers.records import TokenRecord
from foldlab.tokenizers.steps.tokenizer import SHIPPED, StepTokenizer
from foldlab.tokenizers.training_set import TOKENIZER

NAMES = ("steps", "foldtoken4")
DEFAULT_TOKENIZER, DEFAULT_CODES = "steps", 256


class Tokenizer(Protocol):
    """Several threads may use one at once, and it can be pickled."""

    name: str
    weights: str
    sizes: tuple[int, ...]

    def encode(self, backbone: Backbone, codes: int | np.ndarray, search: bool = True) -> TokenRecord:
        """`codes` is a size, or one for each residue. Without `search`, each takes the code that suits it alone."""

    def tokens_by_size(self, backbone: Backbone, search: bool) -> list[np.ndarray]:
        """The tokens that `encode` gives at each of `sizes`, with the work that they share done once."""

    def decode(self, record: TokenRecord) -> Backbone: ...

    def composed(self, record: TokenRecord) -> Backbone | None:
        """The codes' steps end to end, if a network starts from them."""

    def open_to_doubt(self, record: TokenRecord) -> TokenRecord:
        """So that decoding replaces the tokens that are likelier wrong than right, where none are vouched for."""

    def convert(self, record: TokenRecord, codes: int) -> TokenRecord:
        """To a coarser size, from the tokens alone."""

    def code_vectors(self, size: int) -> np.ndarray:
        """(size, D) of unit length, in a space that all sizes share."""

    def describe(self, backbone: Backbone) -> Description:
        """For aligning one structure with another."""

    def letter_scores(self) -> np.ndarray | None:
        """A substitution matrix of whole numbers, if descriptions hold letters and not traits."""


def load_tokenizer(name_or_folder: StrPath = DEFAULT_TOKENIZER) -> Tokenizer:
    """`steps`, `foldtoken4`, or a folder written by `foldlab tokens train`."""
    if isinstance(name_or_folder, str) and name_or_folder.lower() in NAMES:
        return _load(name_or_folder.lower(), None)
    if not Path(name_or_folder).is_dir():
        raise UserError(
            f"There is no tokenizer {str(name_or_folder)!r}. "
            "Give steps, foldtoken4, or a folder from `foldlab tokens train`."
        )
    summary = TOKENIZER.read(Path(name_or_folder))
    file = Path(name_or_folder) / summary["file"]
    if (tokenizer := _load(summary["tokenizer"], file)).weights != summary["weights"]:
        raise UserError(f"{file} is damaged: it does not hold the weights {summary['weights']}. Restore it.")
    return tokenizer


def _load(name: str, file: Path | None) -> Tokenizer:
    if name == StepTokenizer.name:
        return StepTokenizer(file or SHIPPED)
    from foldlab.tokenizers.foldtoken.tokenizer import FoldTokenizer  # Only this one needs torch.

    return FoldTokenizer.load(file) if file else FoldTokenizer.load()
