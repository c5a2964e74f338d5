"""What an audit returns. docs/splits.md explains each part."""

from typing import NotRequired, TypedDict

from foldlab.splits.balance import Divergence
from foldlab.splits.stored import Counts

type Grid = list[list[int]]


class SplitPair(TypedDict):
    first: str
    second: str
    shared: dict[str, int]
    homologous_chains: int
    close_chains: int
    program: str


class Nearest(TypedDict):
    id: str
    nearest: str
    identity: float
    coverage: float
    score: int


class AlignmentRows(TypedDict):
    searched: int
    total: int
    homologous: dict[str, dict[str, int]]
    program: str


class Leakage(TypedDict):
    rule: dict[str, float]
    pairs: list[SplitPair]
    nearest_training_summary: dict[str, dict[str, float]]
    nearest_training: list[Nearest]
    alignment_rows: AlignmentRows | None


class Balance(TypedDict):
    counts: dict[str, Counts]
    comparisons: list[Divergence]


class Coverage(TypedDict):
    embeddings: str
    records: int
    measured_records: int
    neighbours: int
    nearest_train: dict[str, dict[str, float]]
    density_deciles: dict[str, list[float]]
    occupancy: dict[str, dict[str, dict[str, float]]]


class Maps(TypedDict):
    pool: Grid
    ours: dict[str, Grid]
    whole_clusters: dict[str, Grid]


class Randomization(TypedDict):
    redraws: int
    seed: int
    units: int
    reserve: int
    metrics: dict[str, dict[str, float | str]]


class Audit(TypedDict):
    """What `audit_benchmark` returns."""

    fingerprint: str
    protocol: str
    passed: bool
    """False where the split breaks its own protocol, in the ways that `violations` lists."""
    violations: list[str]
    chains: dict[str, int]
    pool: dict[str, int | str]
    leakage: Leakage
    balance: Balance
    coverage: Coverage | None
    umap: Maps | None
    randomization: Randomization
    skipped: dict[str, str]
    page: NotRequired[str]
