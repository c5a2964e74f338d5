"""A leaderboard as a page."""

from pathlib import Path

from foldlab.base.files import StrPath
from foldlab.base.output.file import require_new_file
from foldlab.benchmark.leaderboard import Leaderboard
from foldlab.report.figures import FLOOR_STYLES, Figure, colour, figure, plain
from foldlab.report.page import write_page
from foldlab.report.runs import SPLIT_NAMES
from foldlab.scoring.foldscore import WEIGHTS

MEASURE_NAMES = {"foldscore_auc": "FoldScore AUC", "foldscore": "final FoldScore"}


def write_leaderboard(board: Leaderboard, out: StrPath, force: bool = False) -> None:
    require_new_file(Path(out), force)
    names = {"split_name": SPLIT_NAMES[board["split"]], "measure_name": MEASURE_NAMES[board["rank_by"]]}
    write_page(Path(out), "leaderboard.html", board=board, components=list(WEIGHTS), ranking=[_ranking(board)], **names)


def _ranking(board: Leaderboard) -> Figure:
    entries, measure = board["entries"][::-1], board["rank_by"]
    bounds = [
        entry["foldscore_auc_interval"] if measure == "foldscore_auc" else entry["interval"]["foldscore"]
        for entry in entries
    ]
    scores = [entry[measure] for entry in entries]
    errors = {
        "array": [high - score for score, (_, high) in zip(scores, bounds, strict=True)],
        "arrayminus": [score - low for score, (low, _) in zip(scores, bounds, strict=True)],
    }
    names = [plain(f"{entry['rank']}. {entry['run']}") for entry in entries]
    points = {
        "mode": "markers",
        "x": scores,
        "y": names,
        "error_x": errors,
        "marker": {"color": colour(0), "size": 9},
        "showlegend": False,
    }
    floors = [
        {
            "type": "line",
            "yref": "paper",
            **{"x0": floor["mean"]["foldscore"], "x1": floor["mean"]["foldscore"], "y0": 0, "y1": 1},
            "line": dict(zip(("color", "dash"), FLOOR_STYLES[name], strict=True)),
            "name": f"floor: {name}",
            "showlegend": True,
        }
        for name, floor in board["floor"].items()
    ]
    return figure(
        [points], "With 95% intervals over chains", MEASURE_NAMES[measure], shapes=floors, yaxis={"type": "category"}
    )
