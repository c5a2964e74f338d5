"""The tables that `foldlab tokens evaluate` and `inspect` print."""

from foldlab.cli.output import Document, table


def show_evaluation(found: Document) -> None:
    print(
        f"{found['weights']} on {found['structures']:,} structures, {'with' if found['search'] else 'without'} search:"
    )
    ranges = [(metric, part) for metric in ("tm_score", "rmsd") for part in ("mean", "best", "worst")]
    hidden = ("codes_used", "perplexity", "tokens_surviving_noise", "rmsd_with_wrong_tokens")
    header = [
        "Codes",
        "Bits",
        "TM mean",
        "best",
        "worst",
        "RMSD mean",
        "best",
        "worst",
        "Used",
        "Perplexity",
        "Survive 0.1 Å",
        "RMSD, 1% wrong",
    ]
    table(
        header,
        (
            [row["codes"], row["bits_per_residue"], *(row[a][b] for a, b in ranges), *(row[key] for key in hidden)]
            for row in found["sizes"]
        ),
    )
    if rows := [row for row in found["sizes"] if row["composed"]]:
        print("\nRMSD of the composed steps that the decoder starts from, and of its result:")
        cells = (
            [
                row["codes"],
                row["composed"]["rmsd"],
                row["rmsd"]["mean"],
                row["composed"]["rmsd_with_wrong_tokens"],
                row["rmsd_with_wrong_tokens"],
            ]
            for row in rows
        )
        table(["Codes", "Start", "Decoded", "Start, 1% wrong", "Decoded, 1% wrong"], cells)
    if rows := [row for row in found["sizes"] if row["translated"]]:
        print(f"\nTokens translated from {rows[0]['translated']['from_codes']} codes, against direct ones:")
        cells = (
            [row["codes"], row["translated"]["same_tokens"], row["translated"]["rmsd"], row["rmsd"]["mean"]]
            for row in rows
        )
        table(["Codes", "Same tokens", "RMSD", "Direct RMSD"], cells)
    if hit := found["top_hit"]:
        print(f"\nTop hits with the query's label, among tokens of {hit['codes']} codes:")
        table(["All", "Tuning half", "Other half"], [[hit["all"], hit["tuning_half"], hit["other_half"]]])
    _point_to_page(found)


def show_inspection(found: Document) -> None:
    print(
        f"{found['weights']}, used on {found['residues']:,} residues {'with' if found['search'] else 'without'} search:"
    )
    cells = (
        [row["codes"], *row["similarity"].values(), row["codes_used"], row["perplexity"], row["most_children"]]
        for row in found["sizes"]
    )
    table(["Codes", "Similarity mean", "max", "min", "Used", "Perplexity", "Most children"], cells)
    _point_to_page(found)


def _point_to_page(found: Document) -> None:
    if "page" in found:
        print(f"\nOpen {found['page']} in a browser.")
