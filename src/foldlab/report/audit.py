"""An audit as a page."""

import hashlib
from pathlib import Path

import numpy as np

from foldlab.base.errors import UserError
from foldlab.base.files import StrPath, to_json, write_json
from foldlab.base.output.file import require_new_file
from foldlab.base.output.rules import in_the_way
from foldlab.report.balance import balance_section
from foldlab.report.figures import NEUTRAL, Figure, Trace, colour, figure, plain
from foldlab.report.page import write_page
from foldlab.splits.audit.findings import Audit, Grid, Leakage, Maps


def require_new_audit(page: Path, force: bool) -> None:
    """The user names the page alone, so the file beside it is replaced only if it is an audit too."""
    beside = page.with_suffix(".json")
    if beside == page:
        raise UserError(f"{page} is where the JSON would go. Name the page, such as {page.with_suffix('.html')}.")
    if beside.is_file() and not all(key in beside.read_bytes() for key in (b'"leakage":', b'"randomization":')):
        raise in_the_way(beside)
    for path in (page, beside):
        require_new_file(path, force)


def write_audit(audit: Audit, out: StrPath | None = None, force: bool = False) -> Path:
    """Write the page, and the JSON beside it. The default name comes from the content, so it replaces nothing."""
    page = Path(out or f"audit-{hashlib.sha256(to_json(audit).encode()).hexdigest()[:8]}.html")
    require_new_audit(page, force or out is None)
    write_json(page.with_suffix(".json"), audit)
    write_page(
        page,
        "audit.html",
        audit=audit,
        audit_figures=audit_figures(audit),
        balance=balance_section(audit["balance"]["counts"]),
    )
    return page


def audit_figures(audit: Audit) -> dict[str, list[Figure]]:
    return {
        "nearest": [_nearest_training(audit["leakage"])],
        "deciles": [_density_deciles(audit["coverage"]["density_deciles"])] if audit["coverage"] else [],
        "umap": _maps(audit["umap"]) if audit["umap"] else [],
    }


def _nearest_training(leakage: Leakage) -> Figure:
    rows, rule = leakage["nearest_training"], leakage["rule"]
    points = {
        "mode": "markers",
        "x": [row["coverage"] for row in rows],
        "y": [row["identity"] for row in rows],
        "text": [plain(f"{row['id']} and {row['nearest']}, score {row['score']}") for row in rows],
        "marker": {"color": colour(0), "opacity": 0.6},
    }
    corner = {"type": "rect", "x0": rule["coverage"], "x1": 1, "y0": rule["identity"], "y1": 1}
    shaded = corner | {"fillcolor": colour(1) + "26", "line": {"width": 0}, "layer": "below"}
    share = {"range": [0, 1.03], "tickformat": ".0%"}
    title = "Each validation chain's best alignment to training; the shaded corner is homologous"
    return figure([points], title, "Coverage of both sequences", "Identity", shapes=[shaded], xaxis=share, yaxis=share)


def _density_deciles(deciles: dict[str, list[float]]) -> Figure:
    traces = [
        {"type": "bar", "name": name, "x": list(range(1, 11)), "y": shares, "marker": {"color": colour(index)}}
        for index, (name, shares) in enumerate(deciles.items())
    ]
    axes = {"xaxis": {"dtick": 1}, "yaxis": {"tickformat": ".0%"}}
    return figure(traces, "The splits by density", "Tenths of the pool, densest first", "Share of the split", **axes)


def _maps(maps: Maps) -> list[Figure]:
    def layer(counts: Grid, low: str, high: str, top: int) -> Trace:
        cells = [[count or None for count in row] for row in counts]
        style = {"colorscale": [[0, low], [1, high]], "zmin": 0, "zmax": top, "showscale": False, "hoverongaps": False}
        return {"type": "heatmap", "z": cells, "hovertemplate": "%{z} sequences<extra></extra>", **style}

    schemes = {"this split": maps["ours"], "whole clusters": maps["whole_clusters"]}
    figures, hidden_axis = [], {"visible": False}
    for index, name in enumerate(maps["ours"]):
        top = int(max(np.max(grids[name]) for grids in schemes.values()))
        for label, grids in schemes.items():
            pool = layer(maps["pool"], "#E6E8EB", NEUTRAL, int(np.max(maps["pool"])))
            split = layer(grids[name], colour(index) + "66", colour(index), top)
            title = f"{name}, {label}: {np.count_nonzero(grids[name])} cells"
            figures.append(figure([pool, split], title, xaxis=hidden_axis, yaxis=hidden_axis))
    return figures
