"""Options that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Json = Annotated[bool, Option("--json", help="Print one JSON document.")]
Force = Annotated[bool, Option("--force", help="Replace finished work.")]
BenchmarkFolder = Annotated[Path, Argument(metavar="BENCHMARK", help="A folder written by `foldlab split`.")]
Device = Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")]
Classifications = Annotated[
    list[Path] | None, Option("--classification", help="A CATH, SCOPe or ECOD table, for the domain class. Repeatable.")
]
TrackName = Annotated[str, Option(help="laptop, limited, research_large, unlimited, or a YAML file.")]
Trusted = Annotated[bool, Option("--trusted", help="Run a submission's code unsealed.")]
Expose = Annotated[list[Path] | None, Option(help="Another file or folder that sealed code may read. Repeatable.")]
