"""`foldlab data ...`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from foldlab.cli.options import Force, Json
from foldlab.cli.output import Document, counted, emit

app = Typer(help="Build, fetch, convert and inspect data sets.", no_args_is_help=True, rich_markup_mode=None)


@app.command()
def build(
    sources: Annotated[
        list[Path], Argument(metavar="SOURCE...", help="Structure and alignment files, or folders of them.")
    ],
    out: Annotated[Path, Option(help="The data set's folder.")],
    single_sequence: Annotated[
        bool,
        Option("--single-sequence", help="Keep chains whose alignment is missing or does not match, with one row."),
    ] = False,
    monomers_only: Annotated[bool, Option("--monomers-only", help="Exclude chains whose assembly has others.")] = False,
    min_length: int = 40,
    max_length: int = 256,
    max_resolution: Annotated[float, Option(help="In Å. Chains of unknown resolution pass.")] = 3.0,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Turn structures and alignments, matched by name, into a data set with a ledger of exclusions."""
    from foldlab.data.build import build_dataset
    from foldlab.data.eligibility import Gates

    def show(summary: Document) -> None:
        print(f"{out}: {summary['chains']:,} chains, fingerprint {summary['fingerprint'][:12]}.")
        print(f"Excluded: {counted(summary['excluded'])}. Unused files: {counted(summary['unused_files'])}.")
        if summary["single_sequence"]:
            print(f"Kept as single sequences: {counted(summary['single_sequence'])}.")
        print(f"{out / 'ledger.tsv'} has the reason for each.")

    limits = {"min_length": min_length, "max_length": max_length, "max_resolution": max_resolution}
    gates = Gates.parse(limits | {"monomers_only": monomers_only, "single_sequence": single_sequence}, "The options")
    emit(build_dataset(sources, out, gates, force), as_json, show)
