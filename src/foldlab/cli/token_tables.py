"""The tables that `foldlab tokens evaluate` and `inspect` print."""

from typing import TYPE_CHECKING

from foldlab.cli.output import table

if TYPE_CHECKING:
    from foldlab.tokenizers.evaluation.results import Evaluation, Inspection, Measured


def show_evaluation(found: Evaluation) -> None:
    print(
        f"{found['weights']} on {found['structures']:,} structures, {'with' if found['search'] else 'without'} search:"
    )
    header = ["Codes", "Bits", "TM mean", "best", "worst", "RMSD mean", "best", "worst"]
    header += ["Used", "Perplexity", "Survive 0.1 Å", "RMSD, 1% wrong"]
    others = ("codes_used", "perplexity", "tokens_surviving_noise", "rmsd_with_wrong_tokens")
    rows, composed, translated = [], [], []
    for row in found["sizes"]:
        codes, rmsd, damaged = row["codes"], row["rmsd"]["mean"], row["rmsd_with_wrong_tokens"]
        ranges = *row["tm_score"].values(), *row["rmsd"].values()
        rows.append([codes, row["bits_per_residue"], *ranges, *map(row.get, others)])
        if start := row["composed"]:
            composed.append([codes, start["rmsd"], rmsd, start["rmsd_with_wrong_tokens"], damaged])
        if coarse := row["translated"]:
            translated.append([codes, coarse["same_tokens"], coarse["rmsd"], rmsd])
            finest = coarse["from_codes"]
    table(header, rows)
    if composed:
        print("\nRMSD of what the decoder's network starts from, and of its result:")
        table(["Codes", "Start", "Decoded", "Start, 1% wrong", "Decoded, 1% wrong"], composed)
    if translated:
        print(f"\nTokens translated from {finest} codes, against direct ones:")
        table(["Codes", "Same tokens", "RMSD", "Direct RMSD"], translated)
    if hit := found["top_hit"]:
        print(f"\nTop hits with the query's label, among tokens of {hit['codes']} codes:")
        table(["All", "Tuning half", "Other half"], [[hit["all"], hit["tuning_half"], hit["other_half"]]])
    _point_to_page(found)


def show_inspection(found: Inspection) -> None:
    print(
        f"{found['weights']}, used on {found['residues']:,} residues {'with' if found['search'] else 'without'} search:"
    )
    cells = (
        [row["codes"], *row["similarity"].values(), row["codes_used"], row["perplexity"], row["most_children"]]
        for row in found["sizes"]
    )
    table(["Codes", "Similarity mean", "max", "min", "Used", "Perplexity", "Most children"], cells)
    _point_to_page(found)


def _point_to_page(found: Measured) -> None:
    if "page" in found:
        print(f"\nOpen {found['page']} in a browser.")
