"""`foldlab demo`: the whole benchmark on the bundled sample, offline."""

from pathlib import Path
from typing import Any

from foldlab.base.files import StrPath
from foldlab.base.folders import FolderFormat
from foldlab.base.progress import log
from foldlab.benchmark.results import RUN
from foldlab.benchmark.run import RunOptions, submit
from foldlab.data.build import build_dataset
from foldlab.data.layout import DATA_SET
from foldlab.demo.sample import EXAMPLE_SALT, unpack_sample
from foldlab.report.round_trip import round_trip_section
from foldlab.report.runs import write_report
from foldlab.splits.audit.audit import AuditSettings, audit_benchmark
from foldlab.splits.split import SplitSettings, make_split
from foldlab.splits.stored import BENCHMARK, data_path
from foldlab.tokenizers.interface import load_tokenizer
from foldlab.tokenizers.sources import Sources

SAMPLES = 640
RECIPES = {"af2-tiny": (), "quick": ("train.validations=2", "descent.starts=1")}
"""With their settings. Folding every held-out chain eleven times would take longer than training."""
DEMO = FolderFormat(
    "demo",
    1,
    "demo.json",
    (
        "sample",
        "dataset",
        "benchmark",
        "private",
        *(f"runs/{name}" for name in RECIPES),
        "report.html",
        "report-structures",
    ),
)


def run_demo(out: StrPath, samples: int = SAMPLES, force: bool = False) -> dict[str, Any]:
    """Build, split, train, score, audit, tokenize and report. Steps that an interrupted demo finished are kept."""
    out = Path(out)
    dataset, benchmark, private = out / "dataset", out / "benchmark", out / "private"
    runs = {name: out / "runs" / name for name in RECIPES}
    with DEMO.claim(out, {"samples": samples}, force):
        if not DATA_SET.is_finished(dataset):
            log.info("Building a data set from the bundled sample.")
            build_dataset([unpack_sample(out)], dataset, force=True)
        if not BENCHMARK.is_finished(benchmark):
            make_split(dataset, benchmark, private, SplitSettings(salt_file=EXAMPLE_SALT, homology="embedded"))
        for name, run in runs.items():
            if not RUN.is_finished(run):
                submit(benchmark, private, name, run, RunOptions(samples=samples, overrides=RECIPES[name]))
        audit = audit_benchmark(benchmark, AuditSettings(private=private, coverage=False, homology="embedded"))
        backbones = list(Sources.find([data_path(benchmark, "val")]).backbones(failures=[]))
        round_trip = round_trip_section(load_tokenizer(), backbones)
        report = out / "report.html"
        write_report(list(runs.values()), report, private=private, audit=audit, round_trip=round_trip, force=True)
        results = {name: RUN.read(run) for name, run in runs.items()}
        return DEMO.finish(out, {"report": str(report), "audit": audit, "runs": results})
