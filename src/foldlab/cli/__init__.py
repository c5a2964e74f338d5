"""The command line: parse, call, print. Each command imports its library when it runs, so that help is quick."""

import io
import sys
from typing import Annotated

import typer

from foldlab import __version__
from foldlab.base.errors import Stopped, explain
from foldlab.base.memory import tune_process
from foldlab.cli import data, demo, predict, runs, score, splits, study, submissions, tokens

app = typer.Typer(
    help="A protein-structure lab for people with little compute.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
_COMMANDS = (
    *(demo.demo, score.score, splits.split, splits.audit),
    *(runs.train, runs.submit, runs.report, predict.predict),
    *(submissions.new, submissions.check, submissions.leaderboard),
)
for command in _COMMANDS:
    app.command()(command)
app.add_typer(data.app, name="data")
app.add_typer(study.app, name="study")
app.add_typer(tokens.app, name="tokens")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"foldlab {__version__}")
        raise typer.Exit


@app.callback()
def _start(
    _: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    from foldlab.base.progress import start_logging

    start_logging()


def main() -> None:
    tune_process()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Å, and users' names, in any locale
    try:
        app(prog_name="foldlab")
    except Stopped as stopped:
        print(stopped, file=sys.stderr)
        sys.exit(128 + stopped.signal)
    except Exception as error:
        if (message := explain(error)) is None:
            raise
        print(f"Error: {message}", file=sys.stderr)
        sys.exit(2)
