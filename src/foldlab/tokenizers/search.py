"""`foldlab tokens search`: structures that are like a query."""

import heapq
from itertools import batched
from pathlib import Path
from typing import Any

from foldlab.base.errors import UserError
from foldlab.base.files import StrPath
from foldlab.base.progress import progress
from foldlab.base.workers import map_processes
from foldlab.tokenizers.description import Description
from foldlab.tokenizers.interface import Tokenizer
from foldlab.tokenizers.matching import best_hits
from foldlab.tokenizers.records import TokenRecord
from foldlab.tokenizers.sources import Sources
from foldlab.tokenizers.token_files import read_records, tokenizer_of

_TARGETS_PER_BATCH = 2048


def search_file(query: StrPath, tokens: StrPath, tokenizer: StrPath | None = None, top: int = 10) -> dict[str, Any]:
    """The best `top` records of a token file for each structure in `query`. The file is streamed."""
    model, failures = tokenizer_of(Path(tokens), tokenizer), list[str]()
    backbones = Sources.find([query]).backbones(failures)
    queries = list(map_processes(model.describe, backbones))
    if not queries:
        raise UserError(failures[0] if failures else f"{query} holds no structure.")
    letter_scores, searched = model.letter_scores(), 0
    best: list[list[dict[str, Any]]] = [[] for _ in queries]
    records = read_records(Path(tokens), model, is_named=tokenizer is not None)
    described = map_processes(lambda record: describe_record(model, record), records)
    for targets in batched(progress(described, "Searching", None), _TARGETS_PER_BATCH, strict=False):
        for hits, ranked in zip(best, best_hits(letter_scores, queries, targets, top), strict=True):
            found = [
                {"name": targets[index].name, "similarity": similarity, "residues": len(targets[index].features)}
                for index, similarity in ranked
            ]
            hits[:] = heapq.nlargest(top, hits + found, key=lambda hit: hit["similarity"])
        searched += len(targets)
    results = [
        {"name": one.name, "residues": len(one.features), "hits": hits} for one, hits in zip(queries, best, strict=True)
    ]
    return {"searched": searched, "queries": results, "failures": failures}


def describe_record(tokenizer: Tokenizer, record: TokenRecord) -> Description:
    return tokenizer.describe(tokenizer.decode(record))
