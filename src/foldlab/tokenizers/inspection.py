"""`foldlab tokens inspect`: how a tokenizer's codes and sizes relate (FoldToken4, section 4)."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from foldlab.base.files import StrPath
from foldlab.base.progress import progress
from foldlab.base.workers import map_threads
from foldlab.tokenizers.backbone import Backbone
from foldlab.tokenizers.evaluation import read_backbones, usage
from foldlab.tokenizers.interface import DEFAULT_TOKENIZER, Tokenizer, load_tokenizer


def inspect_tokenizer(
    sources: Sequence[StrPath], tokenizer: StrPath = DEFAULT_TOKENIZER, search: bool = False
) -> dict[str, Any]:
    """For each size, Table 3's similarity, each code's count in the sources, and its parent at the size below."""
    model, failures = load_tokenizer(tokenizer), list[str]()
    backbones, vectors = read_backbones(sources, failures), [*map(model.code_vectors, model.sizes)]
    parents = [None, *map(transitions, vectors[1:], vectors)]
    rows = []
    for size, own, above, below in progress(
        zip(model.sizes, vectors, parents, [*parents[1:], None], strict=True), "Counting", len(vectors)
    ):
        counts, products = _counts(model, backbones, size, search), own @ own.T
        np.fill_diagonal(products, -np.inf)
        nearest = products.max(-1)
        rows.append(
            {
                "codes": size,
                "similarity": {"mean": float(nearest.mean()), "max": float(nearest.max()), "min": float(nearest.min())},
                **usage(counts),
                "most_children": None if below is None else int(np.bincount(below).max()),
                "counts": counts.tolist(),
                "parents": None if above is None else above.tolist(),
            }
        )
    totals = {"search": search, "structures": len(backbones), "residues": sum(map(len, backbones))}
    return {"tokenizer": model.name, "weights": model.weights, **totals, "sizes": rows, "failures": failures}


def transitions(fine: np.ndarray, coarse: np.ndarray) -> np.ndarray:
    """Equation 7: for each of (K, D) unit vectors, the most similar of the coarser ones."""
    return (fine @ coarse.T).argmax(-1)


def _counts(model: Tokenizer, backbones: Sequence[Backbone], size: int, search: bool) -> np.ndarray:
    records = map_threads(partial(model.encode, codes=size, search=search), backbones)
    return np.bincount(np.concatenate([record.tokens for record in records]), minlength=size)
