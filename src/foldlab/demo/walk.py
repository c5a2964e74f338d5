"""`foldlab demo`: the whole benchmark on the bundled sample, offline."""

from pathlib import Path

from foldlab.base.files import StrPath
from foldlab.base.output.folder import claim_folder
from foldlab.base.output.formats import FolderFormat, Summary
from foldlab.base.progress import log
from foldlab.benchmark.results import RUN
from foldlab.benchmark.run import RunOptions, submit
from foldlab.benchmark.summaries import RunResult
from foldlab.data.build import build_dataset
from foldlab.data.layout import DATA_SET
from foldlab.demo.sample import EXAMPLE_SALT, unpack_sample
from foldlab.report.overlays import STRUCTURES
from foldlab.report.round_trip import round_trip_section
from foldlab.report.runs import write_report
from foldlab.splits.audit.audit import AuditSettings, audit_benchmark
from foldlab.splits.audit.findings import Audit
from foldlab.splits.salt import SALT_FILE
from foldlab.splits.split import SplitSettings, make_split
from foldlab.splits.stored import BENCHMARK, PRIVATE, data_path
from foldlab.tokenizers.files.sources import Sources
from foldlab.tokenizers.interface import load_tokenizer

SAMPLES = 192
RECIPES = {
    "af2-tiny": ("train.validations=3",),
    "quick": ("train.validations=2", "descent.starts=1", "descent.steps=100"),
}
"""With their settings. Folding every held-out chain eleven times would take longer than training."""
_ENTRIES = (
    *("sample/*.pdb", "sample/*.a3m", *DATA_SET.within("dataset"), *BENCHMARK.within("benchmark")),
    *(*PRIVATE.within("private"), f"private/{SALT_FILE}", "report.html", *STRUCTURES.within("report-structures")),
    *(entry for name in RECIPES for entry in RUN.within(f"runs/{name}")),
)


class Demo(Summary):
    report: str
    audit: Audit
    runs: dict[str, RunResult]


DEMO = FolderFormat[Demo]("demo", 1, "demo.json", _ENTRIES)


def run_demo(out: StrPath, samples: int = SAMPLES, force: bool = False) -> Demo:
    """Build, split, train, score, audit, tokenize and report. Steps that an interrupted demo finished are kept."""
    with claim_folder(DEMO, Path(out), {"samples": samples}, force) as work:
        dataset, benchmark, private = work / "dataset", work / "benchmark", work / "private"
        runs = {name: work / "runs" / name for name in RECIPES}
        if not DATA_SET.is_finished(dataset):
            log.info("Building a data set from the bundled sample.")
            build_dataset(unpack_sample(work), dataset, force=True)
        if not BENCHMARK.is_finished(benchmark):
            make_split(dataset, benchmark, private, SplitSettings(salt_file=EXAMPLE_SALT))
        for name, run in runs.items():
            if not RUN.is_finished(run):
                submit(benchmark, private, name, run, RunOptions(samples=samples, overrides=RECIPES[name]))
        audit = audit_benchmark(benchmark, AuditSettings(private=private, coverage=False))
        backbones = list(Sources.find(data_path(benchmark, "val")).backbones(failures=[]))
        round_trip = round_trip_section(load_tokenizer(), backbones)
        report = work / "report.html"
        write_report(list(runs.values()), report, private=private, audit=audit, round_trip=round_trip, force=True)
        results = {name: RUN.read(run) for name, run in runs.items()}
        return DEMO.finish(work, {"report": str(Path(out, report.name)), "audit": audit, "runs": results})
