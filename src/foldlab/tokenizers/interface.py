"""What every tokenizer offers, and how one is found by name."""

from pathlib import Path
from typing import Protocol

import numpy as np

from foldlab.base.errors import UserError
from foldlab.base.files import StrPath
from foldlab.tokenizers.backbone import Backbone
from foldlab.tokenizers.records import TokenRecord
from foldlab.tokenizers.steps.tokenizer import SHIPPED, TOKENIZER, StepTokenizer

DEFAULT_TOKENIZER, DEFAULT_CODES = "steps", 256


class Tokenizer(Protocol):
    """Its methods release the GIL, so threads can work on several structures at once."""

    name: str
    weights: str
    sizes: tuple[int, ...]

    def encode(self, backbone: Backbone, codes: int, search: bool = True) -> TokenRecord:
        """Without `search`, each residue takes the code that suits it alone."""

    def decode(self, record: TokenRecord) -> Backbone: ...

    def convert(self, record: TokenRecord, codes: int) -> TokenRecord:
        """To a coarser size, from the tokens alone."""

    def letters(self, backbone: Backbone) -> np.ndarray:
        """(L,) coarse and stable tokens, for aligning one structure with another."""

    def letter_scores(self) -> np.ndarray:
        """A substitution matrix of whole numbers for `letters`."""


def load_tokenizer(name_or_folder: StrPath = DEFAULT_TOKENIZER) -> Tokenizer:
    """`steps`, or a folder written by `foldlab tokens train`."""
    if isinstance(name_or_folder, str) and name_or_folder.lower() == StepTokenizer.name:
        return StepTokenizer(SHIPPED)
    if not Path(name_or_folder).is_dir():
        raise UserError(
            f"There is no tokenizer {str(name_or_folder)!r}. Give `steps`, or a folder from `foldlab tokens train`."
        )
    return StepTokenizer(Path(name_or_folder) / TOKENIZER.read(Path(name_or_folder))["file"])


def require_size(tokenizer: Tokenizer, codes: int) -> None:
    if codes not in tokenizer.sizes:
        raise UserError(
            f"{tokenizer.name} has no size of {codes} codes. Choose from {', '.join(map(str, tokenizer.sizes))}."
        )
