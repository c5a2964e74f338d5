"""`foldlab report`: finished runs on one benchmark to a page."""

from pathlib import Path
from typing import Literal, TypedDict

from foldlab.base.files import StrPath, StrPaths
from foldlab.base.output.file import require_new_file
from foldlab.base.progress import log
from foldlab.benchmark.comparison import RunComparison, compare_runs
from foldlab.benchmark.results import find_runs, label_runs
from foldlab.report.audit import audit_figures
from foldlab.report.balance import balance_section
from foldlab.report.curves import component_bars, fine_tuning_ramps, learning_curves, loss_figures
from foldlab.report.overlays import make_overlays, overlay_figure, writing_overlays
from foldlab.report.page import write_page
from foldlab.scoring.foldscore import WEIGHTS
from foldlab.scoring.labels import LABELS
from foldlab.splits.audit.findings import Audit
from foldlab.splits.stored import PrivateFolder, strata_counts

SPLIT_NAMES: dict[Literal["val", "hidden"], str] = {"val": "public validation", "hidden": "the hidden split"}


class Report(TypedDict):
    report: str
    structures: str
    runs: list[str]
    outdated: list[str]
    comparisons: list[RunComparison]


def write_report(
    runs: StrPaths,
    out: StrPath,
    benchmark: StrPath | None = None,
    private: StrPath | None = None,
    audit: Audit | None = None,
    round_trip: dict[str, object] | None = None,
    baseline: str | None = None,
    force: bool = False,
) -> Report:
    """Write one page that works offline, and beside it the superposed structures. Returns the comparisons.

    `benchmark` is needed only if it has moved. `private` adds the hidden split's balance, and `audit` and
    `round_trip` their sections.
    """
    out = Path(out)
    structures = out.with_name(f"{out.stem}-structures")
    require_new_file(out, force)
    opened = label_runs(find_runs(runs))
    outdated = [label for label, run in opened.items() if run.recipe.is_built_in and run.has_other_code]
    if outdated:
        log.warning(f"{', '.join(outdated)}: the built-in model has changed since. The page shows it as it was.")
    comparisons = compare_runs(opened, baseline)
    public = next(iter(opened.values())).benchmark(benchmark)
    summaries = {
        split: {label: run.result[split] for label, run in opened.items() if split in run.result}
        for split in SPLIT_NAMES
    }
    summaries = {split: found for split, found in summaries.items() if found}
    ramps = fine_tuning_ramps(list(opened.values()))
    overlays = make_overlays(opened, public.data("val"))
    with writing_overlays(overlays, structures):
        write_page(
            out,
            "runs.html",
            results={label: run.result for label, run in opened.items()},
            lock=public.lock,
            summaries=summaries,
            split_names=SPLIT_NAMES,
            components=list(WEIGHTS),
            curves=[
                learning_curves(found, metric, f"{LABELS[metric]} on {SPLIT_NAMES[split]}", ramps)
                for split, found in summaries.items()
                for metric in ("foldscore", "lddt_ca")
            ],
            has_ramps=bool(ramps),
            component_bars=component_bars(summaries["val"]),
            losses={label: figures for label, run in opened.items() if (figures := loss_figures(label, run))},
            overlays={f"{overlay.chain_id} ({overlay.reason})": [overlay_figure(overlay)] for overlay in overlays},
            comparisons=comparisons,
            outdated=outdated,
            structures=structures.name,
            round_trip=round_trip,
            audit=audit,
            audit_figures=audit_figures(audit) if audit else None,
            balance=balance_section(strata_counts(public, PrivateFolder(private, public) if private else None)),
        )
    return {
        "report": str(out),
        "structures": str(structures),
        "runs": list(opened),
        "outdated": outdated,
        "comparisons": comparisons,
    }
