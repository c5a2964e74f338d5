"""`foldlab tokens inspect`: how a tokenizer's codes and sizes relate (FoldToken4, section 4)."""

from functools import partial

import numpy as np

from foldlab.base.files import StrPath, StrPaths
from foldlab.base.progress import progress
from foldlab.base.workers import map_processes
from foldlab.tokenizers.evaluation import measured, read_backbones, usage
from foldlab.tokenizers.evaluation.results import Inspection, SizeInspection
from foldlab.tokenizers.interface import DEFAULT_TOKENIZER, load_tokenizer
from foldlab.tokenizers.tokenizer import transitions


def inspect_tokenizer(sources: StrPaths, tokenizer: StrPath = DEFAULT_TOKENIZER, search: bool = False) -> Inspection:
    """For each size, Table 3's similarity, each code's count in the sources, and its parent at the size below."""
    model, failures = load_tokenizer(tokenizer), list[str]()
    backbones, vectors = read_backbones(sources, failures), [*map(model.code_vectors, model.sizes)]
    parents = [None, *map(transitions, vectors[1:], vectors[:-1], strict=True)]
    encoding = map_processes(partial(model.tokens_by_size, search=search), backbones)
    tokens, rows = zip(*progress(encoding, "Encoding", len(backbones)), strict=True), list[SizeInspection]()
    for size, own, used, above, below in zip(model.sizes, vectors, tokens, parents, [*parents[1:], None], strict=True):
        counts, products = np.bincount(np.concatenate(used), minlength=size), own @ own.T
        np.fill_diagonal(products, -np.inf)
        nearest = products.max(-1)
        rows.append(
            {
                "similarity": {"mean": float(nearest.mean()), "max": float(nearest.max()), "min": float(nearest.min())},
                **usage(counts),
                "most_children": None if below is None else int(np.bincount(below).max()),
                "counts": counts.tolist(),
                "parents": None if above is None else above.tolist(),
            }
        )
    return {**measured(model, backbones, search), "sizes": rows, "failures": failures}
