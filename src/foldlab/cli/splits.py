"""`foldlab split`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from foldlab.cli.options import Force, Json
from foldlab.cli.output import Document, emit

Homology = Annotated[str, Option(help="auto (by size), embedded or mmseqs2.")]
Classifications = Annotated[
    list[Path] | None, Option("--classification", help="A CATH, SCOPe or ECOD table, for the domain class. Repeatable.")
]


def split(
    context: Context,
    source: Annotated[Path, Argument(metavar="DATASET", help="A data set, or OpenFold's chain cache.")],
    out: Annotated[Path, Option(help="The benchmark's folder, to be shared.")],
    private: Annotated[Path, Option(help="The folder for the salt and the hidden split.")],
    train: Annotated[int | None, Option(help="Training chains. Default: every unit not held out or spare.")] = None,
    val: Annotated[int | None, Option(help="Validation chains. Default: a tenth, at most 1,000.")] = None,
    hidden: Annotated[int | None, Option(help="Hidden chains. Default: a tenth, at most 1,000.")] = None,
    spare: Annotated[
        int | None, Option(help="Units in no split, which give the salt a choice. Default: as --hidden.")
    ] = None,
    seed: Annotated[int, Option(help="Decides the public splits.")] = 0,
    salt_file: Annotated[Path | None, Option(help="Decides the hidden split. Default: a new random salt.")] = None,
    protocol: Annotated[str, Option(help="strict (searches for leaks) or paper (disjoint clusters only).")] = "strict",
    homology: Homology = "auto",
    classifications: Classifications = None,
    clusters: Annotated[Path | None, Option(help="A ready cluster table: centre, tab, member.")] = None,
    exclude: Annotated[
        list[Path] | None, Option(help="A manifest or ledger of chains to leave out. Repeatable.")
    ] = None,
    data: Annotated[Path | None, Option(help="With a chain cache: the data set that holds the drawn chains.")] = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Draw leak-free, balanced training, validation and hidden splits."""
    from foldlab.splits.split import SplitSettings, make_split

    def show(lock: Document) -> None:
        sizes, pool = {name: entry["chains"] for name, entry in lock["splits"].items()}, lock["pool"]
        print(f"{pool['chains']:,} chains form {pool['clusters']:,} clusters and {pool['units']:,} units.")
        print(
            f"{out}: {sizes['train']:,} training and {sizes['val']:,} validation chains, fingerprint {lock['fingerprint'][:12]}."
        )
        if rows := lock["alignment_row_filter"]:
            print(
                f"Dropped {rows['dropped']:,} of {rows['rows']:,} training alignment rows, as close to held-out chains."
            )
        print(f"{private}: {lock['hidden_chains']:,} hidden chains and the salt. Keep this folder to yourself.")

    given = {
        name: value
        for name, value in context.params.items()
        if name in SplitSettings.model_fields and value is not None
    }
    emit(make_split(source, out, private, SplitSettings.parse(given, "The options"), force), as_json, show)
