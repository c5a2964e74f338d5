"""What every tokenizer offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from foldlab.base.conversion import as_numpy, like
from foldlab.base.errors import UserError
from foldlab.base.progress import log
from foldlab.base.workers import map_threads
from foldlab.structure.record import MAX_PEPTIDE_BOND
from foldlab.structure.residues import CA, C, N
from foldlab.tokenizers.backbone import ATOMS, MAX_RESIDUES, Backbone, Layout
from foldlab.tokenizers.records import TokenRecord

DEFAULT_CODES, PADDING = 256, -1


class SearchEntry(NamedTuple):
    """What a structure is searched by."""

    name: str
    features: np.ndarray
    """(L,) letters, which are coarse and stable tokens; or (L, D) descriptors, which are float32 unit vectors."""
    alpha_carbons: np.ndarray

    @classmethod
    def of(cls, backbone: Backbone, features: np.ndarray) -> SearchEntry:
        return cls(backbone.layout.name, features, backbone.atoms[:, CA].copy())


class Tokenizer(ABC):
    """A tokenizer, as `load_tokenizer` gives it. Several threads may use one at once, and it can be pickled."""

    name: str
    weights: str
    """The name of the weights, which every record repeats."""
    sizes: tuple[int, ...]
    """The numbers of codes that it offers."""
    searches: bool = True
    """Whether `search` changes its tokens."""

    def __repr__(self) -> str:
        return f"<Tokenizer {self.weights}: {self.sizes[0]:,} to {self.sizes[-1]:,} codes>"

    def encode_arrays(self, atoms: Any, codes: int = DEFAULT_CODES, mask: Any = None, search: bool = True) -> Any:
        """A token for each residue of (L, 4, 3) arrays that hold N, CA, C and O in Å.

        `atoms` is one such array, a list of them, or a padded batch (B, L, 4, 3), in NumPy or torch, and the result
        has the same form. A residue that is false in `mask` (B, L), or is NaN throughout, gets -1. Bare tokens cannot
        say where a chain breaks, so each array is taken as one unbroken chain. `encode` keeps breaks and chains.
        """

        def encode(own: np.ndarray, kept: np.ndarray) -> np.ndarray:
            kept, tokens = kept & ~np.isnan(own).all((1, 2)), np.full(len(own), PADDING)
            if kept.any():
                backbone = Backbone(_bare_layout(kept), own[kept].astype(np.float64))
                bonds = np.linalg.norm(backbone.atoms[1:, N] - backbone.atoms[:-1, C], axis=-1)
                if (bonds > MAX_PEPTIDE_BOND).any():
                    log.warning("An array has a chain break, which its tokens bridge. `encode` would keep it.")
                tokens[kept] = self.encode(backbone, codes, search).tokens
            return tokens

        return _for_each(encode, atoms, mask, (ATOMS, 3))

    def decode_arrays(self, tokens: Any, codes: int = DEFAULT_CODES, mask: Any = None, search: bool = True) -> Any:
        """The reverse of `encode_arrays`, with the same `codes` and `search`: float32 atoms, in a pose of their own.

        `tokens` is (L,), a list of those, or (B, L). A residue whose token is -1, or that is masked, gets zeros.
        """

        def decode(own: np.ndarray, kept: np.ndarray) -> np.ndarray:
            if own.size and own.dtype.kind not in "iu":
                raise UserError(f"Tokens must be integers, and these are {own.dtype}.")
            kept, atoms = kept & (own != PADDING), np.zeros((len(own), ATOMS, 3), np.float32)
            if kept.any():
                bare, origin = own[kept].astype(np.int64), np.zeros((1, 6), np.float32)
                record = TokenRecord(_bare_layout(kept), self.name, self.weights, codes, bare, origin, search)
                atoms[kept] = self.decode(record).atoms
            return atoms

        return _for_each(decode, tokens, mask, ())

    @abstractmethod
    def encode(self, backbone: Backbone, codes: int | np.ndarray, search: bool = True) -> TokenRecord:
        """The record of a backbone with any number of chains. `codes` is a size, or one for each residue.

        Without `search`, each residue takes the code that suits it alone, and makes up for no other's error.
        """

    @abstractmethod
    def decode(self, record: TokenRecord) -> Backbone:
        """The backbone of a record, with its chains, sequence and numbering."""

    @abstractmethod
    def convert(self, record: TokenRecord, codes: int) -> TokenRecord:
        """A record at a coarser size, from its tokens alone."""

    @abstractmethod
    def code_vectors(self, size: int) -> np.ndarray:
        """A (size, D) unit vector for each code, in a space that all sizes share."""

    @abstractmethod
    def tokens_by_size(self, backbone: Backbone, search: bool) -> list[np.ndarray]:
        """The tokens that `encode` gives at each of `sizes`, with the work that they share done once."""

    @abstractmethod
    def search_entry(self, backbone: Backbone) -> SearchEntry: ...

    def substitution_matrix(self) -> np.ndarray | None:
        # Whole numbers, if search entries hold letters.
        return None

    def composed(self, record: TokenRecord) -> Backbone | None:
        # What a network starts from, if it starts from a structure.
        return None

    def with_error_correction(self, record: TokenRecord) -> TokenRecord:
        # Decoding the result replaces the tokens that are likelier wrong than right.
        raise UserError(f"{self.weights} cannot tell a wrong token. Leave out --mend, or use foldtoken4.")


def transitions(fine: np.ndarray, coarse: np.ndarray) -> np.ndarray:
    """FoldToken4's Equation 7: for each of (K, D) unit vectors, the most similar of the coarser ones."""
    return (fine @ coarse.T).argmax(-1)


def _bare_layout(kept: np.ndarray) -> Layout:
    if (length := int(kept.sum())) > MAX_RESIDUES:
        raise UserError(f"An array has {length:,} residues, and the limit is {MAX_RESIDUES:,}.")
    return Layout.of_unknown_chain("The array", length)


def _for_each(
    work: Callable[[np.ndarray, np.ndarray], np.ndarray], given: Any, mask: Any, shape: tuple[int, ...]
) -> Any:
    """`work` on each array and its mask, in the form that they came in. `shape` is that of one residue."""

    def one(pair: tuple[Any, Any]) -> np.ndarray:
        values = as_numpy(pair[0])
        kept = np.ones(values.shape[:1], bool) if pair[1] is None else as_numpy(pair[1]).astype(bool)
        if kept.ndim != 1 or values.shape != (*kept.shape, *shape):
            raise UserError(f"Arrays must be {('L', *shape)} and masks (L,), not {values.shape} and {kept.shape}.")
        return work(values, kept)

    if len(given) and as_numpy(given[0]).ndim == len(shape):
        return like(given, one((given, mask)))
    if mask is not None and len(mask) != len(given):
        raise UserError(f"There are {len(given)} arrays, and {len(mask)} masks.")
    results = list(map_threads(one, zip(given, [None] * len(given) if mask is None else mask, strict=True)))
    return [*map(like, given, results, strict=True)] if isinstance(given, Sequence) else like(given, np.array(results))
