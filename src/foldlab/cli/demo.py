"""`foldlab demo`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from foldlab.cli.options import Force, Json
from foldlab.cli.output import emit
from foldlab.cli.runs import show_result


def demo(
    out: Annotated[Path, Option(help="The folder to write.")] = Path("foldlab-demo"),
    samples: Annotated[int | None, Option(min=1, help="Another training budget.")] = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Run the whole benchmark on the bundled sample, offline, in a few minutes."""
    from foldlab.demo.walk import SAMPLES, Demo, run_demo

    def show(summary: Demo) -> None:
        for result in summary["runs"].values():
            show_result(result)
        print(f"Open {summary['report']} in a browser.")

    emit(run_demo(out, samples or SAMPLES, force), as_json, show)
