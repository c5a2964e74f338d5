"""What `tokens evaluate` and `tokens inspect` return. docs/tokens.md defines each measure."""

from typing import NotRequired, TypedDict


class Usage(TypedDict):
    codes: int
    codes_used: float
    perplexity: float


class SizeEvaluation(Usage):
    bits_per_residue: float
    rmsd: dict[str, float]
    rmsd_up_to_256_residues: float | None
    tm_score: dict[str, float]
    worst_structure: str
    tokens_surviving_noise: float
    rmsd_with_wrong_tokens: float
    composed: dict[str, float] | None
    translated: dict[str, float] | None
    rmsd_by_structure: list[float]


class SizeInspection(Usage):
    similarity: dict[str, float]
    most_children: int | None
    counts: list[int]
    parents: list[int] | None


class Measured(TypedDict):
    tokenizer: str
    weights: str
    search: bool
    structures: int
    residues: int
    failures: list[str]
    page: NotRequired[str]


class Evaluation(Measured):
    top_hit: dict[str, float | None] | None
    sizes: list[SizeEvaluation]
    names: list[str]
    lengths: list[int]


class Inspection(Measured):
    sizes: list[SizeInspection]
