"""`foldlab demo`: the whole benchmark on the bundled sample, offline."""

from pathlib import Path
from typing import Any

from foldlab.base.files import StrPath, write_text
from foldlab.base.folders import FolderFormat
from foldlab.base.progress import log
from foldlab.benchmark.results import RUN
from foldlab.benchmark.run import RunOptions, submit
from foldlab.data.build import build_dataset
from foldlab.data.store import DATA_SET
from foldlab.demo.sample import unpack_sample
from foldlab.report.runs import write_report
from foldlab.splits.salt import SALT_FILE
from foldlab.splits.split import make_split
from foldlab.splits.stored import BENCHMARK

SAMPLES = 640
RECIPE = "af2-tiny"
EXAMPLE_SALT = "a published example, which hides nothing"
DEMO = FolderFormat(
    "demo", 1, "demo.json", ("sample", "dataset", "benchmark", "private", "runs/af2-tiny", "report.html")
)


def run_demo(out: StrPath, samples: int = SAMPLES, force: bool = False) -> dict[str, Any]:
    """Build, split, train, score and report. Steps that an interrupted demo finished are kept."""
    out = Path(out)
    dataset, benchmark, private, run = out / "dataset", out / "benchmark", out / "private", out / "runs" / RECIPE
    with DEMO.claim(out, {"samples": samples}, force):
        if not DATA_SET.is_finished(dataset):
            log.info("Building a data set from the bundled sample.")
            build_dataset([unpack_sample(out)], dataset, force=True)
        if not BENCHMARK.is_finished(benchmark):
            write_text(private / SALT_FILE, EXAMPLE_SALT + "\n")
            make_split(dataset, benchmark, private)
        if not RUN.is_finished(run):
            submit(benchmark, private, RECIPE, run, RunOptions(samples=samples))
        write_report([run], out / "report.html", private=private, force=True)
        return DEMO.finish(out, {"report": str(out / "report.html"), "runs": {RECIPE: RUN.read(run)}})
