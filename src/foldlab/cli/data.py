"""`foldlab data ...`."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Option, Typer

from foldlab.cli.options import Classifications, Force, Json
from foldlab.cli.output import counted, emit, table

if TYPE_CHECKING:
    from foldlab.data.layout import DatasetSummary
    from foldlab.data.openproteinset import Pulled
    from foldlab.splits.info import BenchmarkInfo, DatasetInfo

app = Typer(help="Build, fetch, convert and inspect data sets.", no_args_is_help=True, rich_markup_mode=None)
pull = Typer(help="Download the official data, or its sources.", no_args_is_help=True, rich_markup_mode=None)
app.add_typer(pull, name="pull")


@app.command()
def build(
    context: Context,
    sources: Annotated[
        list[Path], Argument(metavar="SOURCE...", help="Structure and alignment files, or folders of them.")
    ],
    out: Annotated[Path, Option(help="The data set's folder.")],
    single_sequence: Annotated[
        bool,
        Option("--single-sequence", help="Keep chains whose alignment is missing or does not match, with one row."),
    ] = False,
    monomers_only: Annotated[bool, Option("--monomers-only", help="Exclude chains whose assembly has others.")] = False,
    predicted_labels: Annotated[
        bool, Option("--predicted-labels", help="Take predicted structures as labels.")
    ] = False,
    min_length: int = 40,
    max_length: int = 256,
    max_resolution: Annotated[float, Option(help="In Å. Chains of unknown resolution pass.")] = 3.0,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Turn structures and alignments, matched by name, into a data set with a ledger of exclusions."""
    from foldlab.data.build import build_dataset
    from foldlab.data.eligibility import Gates

    def show(summary: DatasetSummary) -> None:
        _show_stored(out, summary)
        print(f"Excluded: {counted(summary['excluded'])}. Unused files: {counted(summary['unused_files'])}.")
        if summary["single_sequence"]:
            print(f"Kept as single sequences: {counted(summary['single_sequence'])}.")
        if summary["remarks"]:
            print(f"Kept chains with remarks: {counted(summary['remarks'])}.")
        print(f"{out / 'ledger.tsv'} has the details of each.")

    emit(build_dataset(sources, out, Gates.of_options(context.params), force), as_json, show)


@pull.command()
def nanofold(
    out: Annotated[Path, Option(help="The benchmark's folder.")],
    repository: Annotated[str, Option(help="Another data set in the same form.")] = "ChrisHayduk/nanofold-public",
    revision: Annotated[str | None, Option(help="A commit, tag or branch.")] = None,
    mirror: Annotated[str | None, Option(help="Another address for the Hub. Default: HF_ENDPOINT, if set.")] = None,
    classifications: Classifications = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """The official benchmark, from the Hugging Face Hub."""
    from foldlab.splits.hub import pull_nanofold

    emit(
        pull_nanofold(out, repository, revision, mirror, classifications or (), force),
        as_json,
        partial(_show_stored, out),
    )


@pull.command()
def openproteinset(
    out: Annotated[Path, Option(help="The folder for the files.")],
    chains: Annotated[
        list[Path] | None, Option(help="A manifest of chains to fetch. Repeatable. Default: the tables only.")
    ] = None,
    mirror: Annotated[str | None, Option(help="Fetch each file from MIRROR/<host>/<path>.")] = None,
    workers: Annotated[int, Option(min=1, max=64, help="Downloads at once.")] = 8,
    as_json: Json = False,
) -> None:
    """The chain cache and classification tables, or chains' alignments and structures."""
    from foldlab.data.openproteinset import pull_openproteinset

    def show(summary: Pulled) -> None:
        print(f"{out}: {summary['chains']:,} chains." if chains else f"{out}: {', '.join(summary['tables'])}.")
        if summary["unavailable"]:
            print(f"The servers lack {len(summary['unavailable']):,} chains, listed in {out / 'unavailable.txt'}.")

    emit(pull_openproteinset(out, chains or (), mirror, workers), as_json, show)


@app.command("import")
def import_(
    source: Annotated[
        Path, Argument(help="A folder with processed_features and processed_labels, or with Parquet files.")
    ],
    out: Annotated[Path, Option(help="The benchmark's folder.")],
    manifests: Annotated[
        Path | None, Option(help="The folder with train.txt and val.txt, if not in the source.")
    ] = None,
    classifications: Classifications = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Read the official npz or Parquet form."""
    from foldlab.splits.importing import import_official

    emit(import_official(source, out, manifests, classifications or (), force), as_json, partial(_show_stored, out))


@app.command()
def export(
    source: Annotated[Path, Argument(help="A benchmark or a data set.")],
    out: Annotated[Path, Option(help="The folder to write.")],
    format: Annotated[str, Option(help="npz, which the official trainer reads, or parquet.")] = "npz",
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Write the official npz or Parquet form."""
    from foldlab.splits.exporting import export_official

    emit(
        export_official(source, out, format, force),
        as_json,
        lambda summary: print(f"{out}: {counted(summary['chains'])} chains."),
    )


@app.command()
def info(folder: Annotated[Path, Argument(help="A data set or a benchmark.")], as_json: Json = False) -> None:
    """Say what a data set or a benchmark holds."""
    from foldlab.splits.info import describe

    def show(summary: DatasetInfo | BenchmarkInfo) -> None:
        _show_stored(folder, summary)
        spread = "{min}-{max}, median {median}".format_map
        rows = [
            [name, held["chains"], spread(held["length"]), spread(held["msa_rows"]), counted(held["secondary_class"])]
            for name, held in summary["contents"].items()
        ]
        table(["", "Chains", "Residues", "Alignment rows", "Secondary structure"], rows) if rows else print(
            "It has manifests only."
        )

    emit(describe(folder), as_json, show)


def _show_stored(folder: Path, summary: Mapping[str, Any]) -> None:
    sizes = (
        counted({name: split["chains"] for name, split in summary["splits"].items()})
        if "splits" in summary
        else f"{summary['chains']:,}"
    )
    print(f"{folder}: {sizes} chains, fingerprint {summary['fingerprint'][:12]}.")
