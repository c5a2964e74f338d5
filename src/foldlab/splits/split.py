"""`foldlab split`: a pool of chains to a hash-locked benchmark and its private folder."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field

from foldlab.base.errors import UserError
from foldlab.base.files import StrPath, read_bytes
from foldlab.base.output.folder import claim_folder, working_folder
from foldlab.base.output.rules import Plan, delete
from foldlab.base.progress import log
from foldlab.base.settings import Settings
from foldlab.data.classifications import read_domain_classes
from foldlab.data.layout import DATA_SET
from foldlab.data.manifests import write_manifest
from foldlab.splits.allocation import draw_key
from foldlab.splits.balance import field_counts
from foldlab.splits.homology.alignment_rows import MAX_EXACT_PAIRS, write_split_data
from foldlab.splits.homology.clustering import Choice, Clusterer, choose_clusterer
from foldlab.splits.homology.embedded import EmbeddedAligner
from foldlab.splits.homology.rule import COVERAGE, IDENTITY
from foldlab.splits.pool import Pool, find_clusters, make_pool, mark_isolated, read_clusters
from foldlab.splits.salt import settle_salt
from foldlab.splits.sources import Source, open_source
from foldlab.splits.stored import (
    BENCHMARK,
    LACKING,
    POOL,
    PRIVATE,
    PUBLIC_SPLITS,
    WHOLE_POOL,
    BenchmarkLock,
    PrivateLock,
    data_path,
    lock_split,
    manifest_path,
    splits_fingerprint,
)


class SplitSettings(Settings):
    """The options of `foldlab split`. Sizes count chains."""

    train: int | None = Field(default=None, ge=1)
    """By default, every unit that is not held out or spare."""
    val: int | None = Field(default=None, ge=1)
    hidden: int | None = Field(default=None, ge=0)
    """By default each is a tenth of the units, and at most 1,000."""
    spare: int | None = Field(default=None, ge=0)
    """Units in no split, which give the salt a choice. By default, a partner for each hidden one."""
    seed: int = 0
    protocol: Literal["strict", "paper"] = "strict"
    homology: Choice = "auto"
    classifications: tuple[Path, ...] = ()
    clusters: Path | None = None
    exclude: tuple[Path, ...] = ()
    data: Path | None = None
    """The data set that holds the drawn chains, when the source is a chain cache."""
    salt_file: Path | None = None


@dataclass(frozen=True, eq=False)
class Draw:
    """The chains of each split, and those of the units outside the public splits, hidden or not."""

    splits: dict[str, Pool]
    outside: Pool
    paired: bool
    guessable: float
    """The share of the hidden chains that someone with the source can name."""

    @property
    def candidates(self) -> Pool:
        """The chains that some salt could hide."""
        return self.outside.where(self.outside["isolated"])


def make_split(
    source: StrPath, out: StrPath, private: StrPath, settings: SplitSettings | None = None, force: bool = False
) -> BenchmarkLock:
    """Split a data set or a chain cache, and return the public lock. Nothing in `out` depends on the salt."""
    out, private, settings = Path(out), Path(private), settings or SplitSettings()
    chains = open_source(Path(source), settings.data, settings.exclude)
    _require_apart(out, private, [Path(source), *([chains.data.folder] if chains.data else [])])
    settings = settings.model_copy(update={"classifications": settings.classifications or chains.classifications})
    clusterer = choose_clusterer(settings.homology, len({chain.sequence for chain in chains.chains + chains.excluded}))
    plan = _plan(chains, settings, clusterer)
    with claim_folder(BENCHMARK, out, plan, force) as public:
        private.mkdir(mode=0o700, parents=True, exist_ok=True)
        salt_hash = settle_salt(private, settings.salt_file)
        with claim_folder(PRIVATE, private, {**plan, "salt": salt_hash}, force, reopen=True) as secret:
            saved = secret / WHOLE_POOL
            pool = Pool.read(saved) if saved.exists() else _build_pool(chains, settings, clusterer)
            draw = draw_splits(pool, settings, salt_hash)
            _require_data(chains, draw, private / LACKING)
            # Saved only now: after a refusal, the corrected command must not meet unfinished work.
            pool.write(saved)
            lock = _write_public(public, chains, pool, draw, settings, clusterer)
            _write_private(secret, chains, pool, draw, salt_hash, lock["fingerprint"])
            delete(secret, WHOLE_POOL)
        return BENCHMARK.finish(public, lock)


def _require_apart(out: Path, private: Path, sources: list[Path]) -> None:
    """`out` is meant to be shared, so nothing that holds hidden labels or the salt may lie in it."""
    own = {
        data_path(folder, split).resolve()
        for folder in (out, working_folder(BENCHMARK, out))
        for split in PUBLIC_SPLITS
    }
    stored = [
        folder for folder in DATA_SET.started_below(out) + PRIVATE.started_below(out) if folder.resolve() not in own
    ]
    for path in (private, *sources, *stored):
        if path in stored or path.resolve().is_relative_to(out.resolve()):
            raise UserError(
                f"{path} must lie outside {out}, which is meant to be shared, because it could give away the hidden "
                "split. Choose another --out."
            )
    if within := [path for path in sources if path.resolve().is_relative_to((private / "data").resolve())]:
        raise UserError(f"The split would write over its own source, {within[0]}. Choose another private folder.")


def draw_splits(pool: Pool, settings: SplitSettings, salt_hash: str) -> Draw:
    """The public splits come first, from the seed alone; the hidden one afterwards, from the salt."""
    chains, units = pool.representatives, pool.units(settings.protocol)

    def keys(tag: str) -> np.ndarray:
        named = zip(chains.strata, chains["id"], strict=True)
        return np.array([draw_key(settings.seed, f"{tag}:{stratum}", id_) for stratum, id_ in named], np.uint64)

    sizes = units.resolve_sizes(settings.train, settings.val, settings.hidden, settings.spare)
    train, val = units.draw_public(sizes, keys)
    hidden, guessable = units.draw_hidden(sizes, train | val, keys(f"hidden_val_fixed_public:{salt_hash}"))
    splits = {"train": chains.where(train), "val": chains.where(val), "hidden": chains.where(hidden)}
    return Draw(splits, chains.where(~train & ~val), sizes.paired, guessable)


def _plan(source: Source, settings: SplitSettings, clusterer: Clusterer) -> Plan:
    return settings.model_dump(include={"train", "val", "hidden", "spare", "seed", "protocol"}) | {
        "source": source.digest(),
        "data": source.data.fingerprint if source.data else None,
        "homology": [settings.homology, clusterer.describe()],
        "classifications": sorted(map(_file_hash, settings.classifications)),
        "clusters": _file_hash(settings.clusters) if settings.clusters else None,
    }


def _file_hash(path: Path) -> str:
    return hashlib.sha256(read_bytes(path)).hexdigest()


def _build_pool(source: Source, settings: SplitSettings, clusterer: Clusterer) -> Pool:
    classes = read_domain_classes(settings.classifications)
    if settings.clusters:
        clusters = read_clusters(settings.clusters, source.chains)
    else:
        log.info(f"Clustering {len(source.chains):,} chains with {clusterer.describe()}.")
        clusters = find_clusters(source.chains + source.excluded, clusterer)
    pool = make_pool(source.chains, clusters, classes, settings.seed)
    if settings.protocol == "strict":
        log.info(f"Searching {len(pool.representatives):,} units against each other.")
        pool = mark_isolated(pool)
    return pool


def _require_data(source: Source, draw: Draw, listing: Path) -> None:
    """Also for every chain that a salt could hide, or excluding failures would tie the public splits to the salt."""
    if source.data is None:
        return
    stored, needed = source.data.chains, (draw.splits["train"], draw.splits["val"], draw.candidates)
    drawn = [pair for chains in needed for pair in zip(chains["id"], chains["sequence"], strict=True)]
    if lacking := sorted(id_ for id_, sequence in drawn if id_ not in stored or stored[id_].sequence != sequence):
        write_manifest(listing, lacking)
        raise UserError(
            f"{source.data.folder} lacks {len(lacking)} of the drawn chains, or has other sequences. They are "
            f"listed in {listing}. Pull and build them, or keep a copy of that list and draw again with --exclude."
        )
    listing.unlink(missing_ok=True)


def _write_public(
    out: Path, source: Source, pool: Pool, draw: Draw, settings: SplitSettings, clusterer: Clusterer
) -> BenchmarkLock:
    train, val = (draw.splits[name]["id"].tolist() for name in ("train", "val"))
    fingerprints = dict.fromkeys(("train", "val"))
    row_filter: dict[str, str | int] | None = None
    if source.data:
        # Every unit that any salt could hide, so that the missing rows say nothing of which were.
        unseen = [*draw.splits["val"]["sequence"], *draw.outside["sequence"]]
        held_out = sorted(unseen) if settings.protocol == "strict" else []
        rows = sum(source.data.msa_rows(id_) - 1 for id_ in train)
        exact = settings.homology == "embedded" or rows * len(held_out) <= MAX_EXACT_PAIRS
        if held_out:
            log.info(f"Searching {rows:,} training alignment rows for {len(held_out):,} held-out sequences.")
        written = write_split_data(source.data, train, data_path(out, "train"), held_out, exact)
        fingerprints = {
            "train": written["fingerprint"],
            "val": write_split_data(source.data, val, data_path(out, "val"))["fingerprint"],
        }
        if held_out:
            row_filter = {
                "program": EmbeddedAligner().describe(),
                "exact": exact,
                "rows": rows,
                "dropped": written["alignment_rows_dropped"],
            }
    pool.where(~pool.has("unit", draw.outside["id"])).write(out / POOL)
    splits = {name: lock_split(out, name, ids, fingerprints[name]) for name, ids in (("train", train), ("val", val))}
    return {
        "fingerprint": splits_fingerprint(splits),
        "protocol": settings.protocol,
        "seed": settings.seed,
        "splits": splits,
        "hidden_chains": len(draw.splits["hidden"]),
        "hidden_guessable_share": draw.guessable,
        "paired_spares": draw.paired,
        "pool": {
            "chains": len(pool),
            "clusters": len(set(pool["cluster"])),
            "units": len(pool.representatives),
            "isolated_units": int(pool.representatives["isolated"].sum()),
            "ineligible": source.ineligible,
            "excluded": len(source.excluded),
        },
        "homology": {
            "searcher": clusterer.name,
            "program": clusterer.describe(),
            "identity": IDENTITY,
            "coverage": COVERAGE,
            "given_clusters_sha256": _file_hash(settings.clusters) if settings.clusters else None,
        },
        "alignment_row_filter": row_filter,
        "strata": {
            "train": field_counts(draw.splits["train"]),
            "val": field_counts(draw.splits["val"]),
            "pool": field_counts(pool.representatives),
        },
    }


def _write_private(private: Path, source: Source, pool: Pool, draw: Draw, salt_hash: str, benchmark: str) -> None:
    hidden: Sequence[str] = draw.splits["hidden"]["id"].tolist()
    fingerprint = (
        write_split_data(source.data, hidden, data_path(private, "hidden"))["fingerprint"] if source.data else None
    )
    pool.where(pool.has("unit", draw.outside["id"])).write(private / POOL)
    write_manifest(manifest_path(private, "candidates"), draw.candidates["id"])
    splits = {"hidden": lock_split(private, "hidden", hidden, fingerprint)}
    strata = {"hidden": field_counts(draw.splits["hidden"])}
    PRIVATE.finish(
        private, PrivateLock(salt_sha256=salt_hash, benchmark_fingerprint=benchmark, splits=splits, strata=strata)
    )
