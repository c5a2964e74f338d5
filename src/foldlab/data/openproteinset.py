"""`foldlab data pull openproteinset`: the sources that NanoFold was built from."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypedDict
from urllib.parse import urlsplit

from foldlab.base.errors import UserError
from foldlab.base.files import StrPath, StrPaths, as_paths, read_text
from foldlab.base.output.rules import only_writer
from foldlab.base.progress import progress
from foldlab.base.workers import map_threads
from foldlab.data.download import download
from foldlab.data.example import chain_stem
from foldlab.data.manifests import read_manifest, write_manifest
from foldlab.structure.names import normal_name

CHAIN_CACHE, DUPLICATES, CLASSIFICATIONS = "chain_data_cache.json", "duplicate_pdb_chains.txt", "classifications"
TABLES = {
    CHAIN_CACHE: "https://openfold.s3.amazonaws.com/data_caches/chain_data_cache.json",
    DUPLICATES: "https://openfold.s3.amazonaws.com/duplicate_pdb_chains.txt",
    f"{CLASSIFICATIONS}/cath.txt": (
        "https://download.cathdb.info/cath/releases/latest-release/cath-classification-data/cath-domain-list.txt"
    ),
    f"{CLASSIFICATIONS}/scope.txt": "http://scop.berkeley.edu/downloads/parse/dir.cla.scope.2.08-stable.txt",
    f"{CLASSIFICATIONS}/ecod.txt": "http://prodata.swmed.edu/ecod/distributions/ecod.latest.domains.txt",
}
ALIGNMENT_URL = "https://openfold.s3.amazonaws.com/pdb/{chain}/a3m/uniref90_hits.a3m"
STRUCTURE_URL = "https://files.rcsb.org/download/{entry}.cif"
MAX_FAILURES = 20
"""After this many, the network is taken to be down."""
_CHAIN_ID = re.compile(r"\d[a-z0-9]{3}_[A-Za-z0-9]{1,4}")

Fetch = Callable[[], bool]


class Pulled(TypedDict):
    out: str
    tables: list[str]
    chains: int
    unavailable: list[str]


def pull_openproteinset(out: StrPath, manifests: StrPaths = (), mirror: str | None = None, workers: int = 8) -> Pulled:
    """Fetch the tables that a split is drawn from or, given manifests, their chains' alignments and structures.

    Files that are already there are kept. With `mirror`, every address becomes `mirror/<host>/<path>`.
    """
    out, manifests = Path(out), as_paths(manifests)
    chains = sorted({id_ for path in manifests for id_ in _read_ids(path)})

    def fetch(url: str, path: Path) -> bool:
        parts = urlsplit(url)
        return download(f"{mirror.rstrip('/')}/{parts.netloc}{parts.path}" if mirror else url, path)

    with only_writer(out / ".pull.lock", out):
        tables = [DUPLICATES] if manifests else list(TABLES)
        if absent := _fetch_all({name: partial(fetch, TABLES[name], out / name) for name in tables}, workers):
            raise UserError(f"There is no longer a file at {TABLES[absent[0]]}. Save that table as {out / absent[0]}.")
        if not manifests:
            return {"out": str(out), "tables": tables, "chains": 0, "unavailable": []}
        twins = {id_: line for line in _read_duplicates(out / DUPLICATES) for id_ in line}

        def fetch_alignment(id_: str) -> bool:
            # The official folder names, because 1abc_A and 1abc_a must differ on every file system.
            path = out / "alignments" / chain_stem(id_) / "uniref90_hits.a3m"
            return any(
                fetch(ALIGNMENT_URL.format(chain=twin), path) for twin in dict.fromkeys([id_, *twins.get(id_, ())])
            )

        entries = {
            id_[:4]: partial(fetch, STRUCTURE_URL.format(entry=id_[:4].upper()), out / "mmcif" / f"{id_[:4]}.cif")
            for id_ in chains
        }
        absent_files = set(_fetch_all(entries | {id_: partial(fetch_alignment, id_) for id_ in chains}, workers))
        unavailable = [id_ for id_ in chains if absent_files & {id_, id_[:4]}]
        write_manifest(out / "unavailable.txt", unavailable)
        return {"out": str(out), "tables": tables, "chains": len(chains) - len(unavailable), "unavailable": unavailable}


def _read_ids(path: Path) -> list[str]:
    ids = read_manifest(path)
    if malformed := [id_ for id_ in ids if not _CHAIN_ID.fullmatch(id_)]:
        raise UserError(f"{path}: {malformed[0]!r} is not a chain id such as 1abc_A.")
    return ids


def _read_duplicates(path: Path) -> list[list[str]]:
    return [
        [id_ for id_ in map(normal_name, line.split()) if _CHAIN_ID.fullmatch(id_)]
        for line in read_text(path).split("\n")
    ]


def _fetch_all(fetches: dict[str, Fetch], workers: int) -> list[str]:
    """The names of what the servers lack. One failure does not stop the others, but is an error at the end."""
    failures: list[str] = []

    def attempt(name: str) -> bool:
        try:
            return len(failures) >= MAX_FAILURES or fetches[name]()
        except UserError as error:
            failures.append(str(error))
            return True

    found = list(progress(map_threads(attempt, fetches, workers), "Downloading", len(fetches)))
    if failures:
        raise UserError(f"Downloads failed: {len(failures)}. {failures[0]} Run the same command again to continue.")
    return [name for name, is_there in zip(fetches, found, strict=True) if not is_there]
