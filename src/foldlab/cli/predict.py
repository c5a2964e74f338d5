"""`foldlab predict`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from foldlab.cli.options import Device, Force, Json, Trusted
from foldlab.cli.output import emit, others_print_to_stderr, table


def predict(
    inputs: Annotated[list[Path], Argument(metavar="INPUT...", help="FASTA or alignment files, or folders of them.")],
    out: Annotated[Path, Option(help="The folder for the structures.")],
    model: Annotated[
        str | None, Option(metavar="RUN", help="A finished run. Default: quick-1, a small research model.")
    ] = None,
    format: Annotated[str, Option(help="cif or pdb.")] = "cif",
    device: Device = "auto",
    trusted: Trusted = False,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Predict structures, with pLDDT from 0 to 100 as the B factor."""
    from foldlab.benchmark.prediction import Predictions, predict_files

    def show(summary: Predictions) -> None:
        rows = summary["predictions"]
        cells = (
            [
                row["path"],
                row["residues"],
                row["msa_rows"],
                row["effective_rows"],
                "kept" if row["kept"] else row["plddt"],
            ]
            for row in rows
        )
        table(["File", "Residues", "Rows", "Effective rows", "Mean pLDDT"], cells)

    with others_print_to_stderr():
        summary = predict_files(inputs, out, model, format, device, trusted, force)
    emit(summary, as_json, show)
