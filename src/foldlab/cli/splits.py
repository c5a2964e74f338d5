"""`foldlab split` and `audit`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Exit, Option

from foldlab.cli.options import BenchmarkFolder, Classifications, Force, Json
from foldlab.cli.output import counted, emit, table

if TYPE_CHECKING:
    from foldlab.splits.audit.findings import Audit
    from foldlab.splits.stored import BenchmarkLock

Homology = Annotated[str, Option(help="What clusters the pool: auto (by size), embedded or mmseqs2.")]


def split(
    context: Context,
    source: Annotated[
        Path,
        Argument(
            metavar="DATASET", help="A data set, a chain cache, or the folder that `data pull openproteinset` wrote."
        ),
    ],
    out: Annotated[Path, Option(help="The benchmark's folder, to be shared.")],
    private: Annotated[Path, Option(help="The folder for the salt and the hidden split.")],
    train: Annotated[int | None, Option(help="Training chains. Default: every unit not held out or spare.")] = None,
    val: Annotated[int | None, Option(help="Validation chains. Default: a tenth, at most 1,000.")] = None,
    hidden: Annotated[int | None, Option(help="Hidden chains. Default: a tenth, at most 1,000.")] = None,
    spare: Annotated[
        int | None, Option(help="Units in no split, for the salt to choose from. Default: one for each hidden chain.")
    ] = None,
    seed: Annotated[int, Option(help="Decides the public splits.")] = 0,
    salt_file: Annotated[Path | None, Option(help="Decides the hidden split. Default: a new random salt.")] = None,
    protocol: Annotated[str, Option(help="strict (searches for leaks) or paper (disjoint clusters only).")] = "strict",
    homology: Homology = "auto",
    classifications: Classifications = None,
    clusters: Annotated[Path | None, Option(help="A ready cluster table: centre, tab, member.")] = None,
    exclude: Annotated[list[Path] | None, Option(help="A manifest of chains to leave out. Repeatable.")] = None,
    data: Annotated[Path | None, Option(help="With a chain cache: the data set that holds the drawn chains.")] = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Draw leak-free, balanced training, validation and hidden splits."""
    from foldlab.splits.split import SplitSettings, make_split

    def show(lock: BenchmarkLock) -> None:
        sizes, pool = {name: entry["chains"] for name, entry in lock["splits"].items()}, lock["pool"]
        print(f"{pool['chains']:,} chains form {pool['clusters']:,} clusters and {pool['units']:,} units.")
        print(f"{out}: {sizes['train']:,} training and {sizes['val']:,} validation chains.")
        if rows := lock["alignment_row_filter"]:
            print(
                f"Dropped {rows['dropped']:,} of {rows['rows']:,} training alignment rows, as close to held-out chains."
            )
            if not rows["exact"]:
                print("That search was narrowed, because of its size. --homology embedded aligns every pair.")
        print(f"{private}: {lock['hidden_chains']:,} hidden chains and the salt. Keep this folder to yourself.")
        if lock["hidden_chains"]:
            print(f"Someone who has the source can name {lock['hidden_guessable_share']:.0%} of the hidden chains.")

    emit(make_split(source, out, private, SplitSettings.of_options(context.params), force), as_json, show)


def audit(
    context: Context,
    benchmark: BenchmarkFolder,
    out: Annotated[Path | None, Option(help="The page; the JSON goes beside it. Default: audit-<hash>.html.")] = None,
    private: Annotated[Path | None, Option(help="The private folder, for aggregates of the hidden split.")] = None,
    homology: Homology = "auto",
    max_pairs: Annotated[
        int | None, Option(help="Pairs of rows and held-out chains to align, before rows are sampled. Default: 10^8.")
    ] = None,
    coverage: Annotated[bool, Option(help="Measure coverage in embedding space.")] = True,
    model: Annotated[str | None, Option(help="An ESM2 name or folder. Default: facebook/esm2_t33_650M_UR50D.")] = None,
    embeddings: Annotated[Path | None, Option(help="Ready embeddings: an npz with `ids` and `embeddings`.")] = None,
    cache: Annotated[Path | None, Option(help="Where embeddings are kept. Default: your cache folder.")] = None,
    umap: Annotated[bool, Option(help="Draw the UMAP figure.")] = True,
    redraws: Annotated[int, Option(help="Alternative splits to compare with.")] = 1000,
    seed: Annotated[int, Option(help="Of the redraws and the figure.")] = 0,
    pool: Annotated[
        Path | None, Option(help="For an imported split: the data set or chain cache that it came from.")
    ] = None,
    clusters: Annotated[
        Path | None, Option(help="For an imported split: the cluster table that it was drawn with.")
    ] = None,
    classifications: Classifications = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Check a split's leakage, balance, coverage and typicality. Exits with 1 if it breaks its protocol."""
    from foldlab.report.audit import require_new_audit, write_audit
    from foldlab.splits.audit.audit import AuditSettings, audit_benchmark

    if out:
        require_new_audit(out, force)
    findings = audit_benchmark(benchmark, AuditSettings.of_options(context.params))
    emit(findings | {"page": str(write_audit(findings, out, force))}, as_json, _show_audit)
    raise Exit(0 if findings["passed"] else 1)


def _show_audit(findings: Audit) -> None:
    pairs = findings["leakage"]["pairs"]
    header = ["Leakage", *(f"Shared {name}" for name in pairs[0]["shared"]), "Homologous chains"]
    table(
        header,
        (
            [f"{pair['second']} against {pair['first']}", *pair["shared"].values(), pair["homologous_chains"]]
            for pair in pairs
        ),
    )
    if rows := findings["leakage"]["alignment_rows"]:
        counts = counted({name: hits["rows"] for name, hits in rows["homologous"].items()})
        print(f"Training alignment rows homologous to held-out chains, of {rows['searched']:,}: {counts}.")
        if rows["searched"] < rows["total"]:
            bounds = counted({name: hits["at_most"] for name, hits in rows["homologous"].items()})
            print(f"That is a random sample. With 95% confidence, all {rows['total']:,} rows hold at most: {bounds}.")
    print()
    comparisons = findings["balance"]["comparisons"]
    cells = (
        [f"{row['first']} against {row['second']}", 1000 * row["jsd"], 1000 * row["tv"], 1000 * row["max_deviation"]]
        for row in comparisons
    )
    table(["Balance, × 1000", "JSD", "TV", "Deviation"], cells)
    print()
    keys = ("observed", "p05", "p50", "p95", "percentile")
    table(
        ["Among redraws", *keys],
        ([name, *(f"{row[key]:.4g}" for key in keys)] for name, row in findings["randomization"]["metrics"].items()),
    )
    for part, reason in findings["skipped"].items():
        print(f"Left out: {part}. {reason}")
    verdict = (
        "keeps to its protocol" if findings["passed"] else f"breaks its protocol: {'; '.join(findings['violations'])}"
    )
    print(f"\nThe split ({findings['protocol']}) {verdict}. Open {findings['page']} in a browser.")
