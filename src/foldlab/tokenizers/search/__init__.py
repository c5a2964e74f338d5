"""`foldlab tokens search`: structures that are like a query."""

import heapq
from itertools import batched
from pathlib import Path
from typing import TypedDict

from foldlab.base.errors import UserError
from foldlab.base.files import StrPath
from foldlab.base.progress import progress
from foldlab.base.workers import map_processes
from foldlab.tokenizers.files.sources import Sources
from foldlab.tokenizers.files.token_files import read_records
from foldlab.tokenizers.interface import tokenizer_of
from foldlab.tokenizers.records import TokenRecord
from foldlab.tokenizers.search.matching import best_hits
from foldlab.tokenizers.tokenizer import SearchEntry, Tokenizer

_TARGETS_PER_BATCH = 2048


class Hit(TypedDict):
    name: str
    similarity: float
    residues: int


class Query(TypedDict):
    name: str
    residues: int
    hits: list[Hit]


class SearchResult(TypedDict):
    searched: int
    queries: list[Query]
    failures: list[str]


def search_file(query: StrPath, tokens: StrPath, tokenizer: StrPath | None = None, top: int = 10) -> SearchResult:
    """The best `top` records of a token file for each structure in `query`. The file is streamed."""
    model, failures = tokenizer_of(Path(tokens), tokenizer), list[str]()
    backbones = Sources.find([query]).backbones(failures)
    queries = list(map_processes(model.search_entry, backbones))
    if not queries:
        raise UserError(failures[0] if failures else f"{query} holds no structure.")
    substitution_matrix, searched = model.substitution_matrix(), 0
    best: list[list[Hit]] = [[] for _ in queries]
    records = read_records(Path(tokens), model, is_named=tokenizer is not None)
    described = map_processes(lambda record: record_entry(model, record), records)
    for targets in batched(progress(described, "Searching", None), _TARGETS_PER_BATCH, strict=False):
        for hits, ranked in zip(best, best_hits(substitution_matrix, queries, targets, top), strict=True):
            found = [
                Hit(name=targets[index].name, similarity=similarity, residues=len(targets[index].features))
                for index, similarity in ranked
            ]
            hits[:] = heapq.nlargest(top, hits + found, key=lambda hit: hit["similarity"])
        searched += len(targets)
    results = [
        Query(name=one.name, residues=len(one.features), hits=hits) for one, hits in zip(queries, best, strict=True)
    ]
    return {"searched": searched, "queries": results, "failures": failures}


def record_entry(tokenizer: Tokenizer, record: TokenRecord) -> SearchEntry:
    return tokenizer.search_entry(tokenizer.decode(record))
