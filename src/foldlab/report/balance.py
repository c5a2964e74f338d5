"""The balance section of a page."""

from foldlab.report.figures import NEUTRAL, colour, figure, plain
from foldlab.splits.balance import balance_table
from foldlab.splits.stored import Counts
from foldlab.splits.strata import FIELDS


def balance_section(counts: dict[str, Counts]) -> dict[str, object]:
    """For each set of chains, its counts by field and bucket."""
    figures = []
    for field in FIELDS:
        buckets = sorted({bucket for split in counts.values() for bucket in split[field]}, key=_bucket_order)
        traces = [
            {
                "type": "bar",
                "name": name,
                "x": [plain(_bucket_label(bucket)) for bucket in buckets],
                "y": [split[field].get(bucket, 0) / sum(split[field].values()) for bucket in buckets],
                "marker": {"color": NEUTRAL if name == "pool" else colour(index)},
            }
            for index, (name, split) in enumerate(counts.items())
        ]
        title = field.replace("_", " ").capitalize()
        figures.append(
            figure(traces, title, y="Share of chains", yaxis={"tickformat": ".0%"}, xaxis={"type": "category"})
        )
    return {"figures": figures, "table": balance_table(counts)}


def _bucket_order(bucket: str) -> str:
    return bucket.replace("res_le", "res_0")


def _bucket_label(bucket: str) -> str:
    kind, _, rest = bucket.partition("_")
    if kind == "len":
        return "–".join(edge.lstrip("0") for edge in rest.split("_"))
    if kind == "res" and rest != "unknown":
        return rest.replace("le_", "≤ ").replace("gt_", "over ").replace("p", ".").replace("_", "–") + " Å"
    return "unknown" if kind == "res" else bucket.replace("_", " ")
