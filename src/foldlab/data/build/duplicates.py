"""Which file gives the label, where several give one chain id."""

from collections import defaultdict
from dataclasses import replace

from foldlab.data.build.ledger import EXCLUDED, INCLUDED, Entry
from foldlab.data.store import IndexRow
from foldlab.structure.record import Structure

PREDICTED, UNSTATED, MEASURED = range(3)


def evidence_of_experiment(structure: Structure) -> int:
    return PREDICTED if structure.predicted else MEASURED if structure.resolution or structure.date else UNSTATED


def resolve_duplicates(rows: list[IndexRow], noted: list[tuple[Entry, int]]) -> tuple[list[IndexRow], list[Entry]]:
    """`noted` has each entry with its file's evidence, and the included ones are in the order of their rows.

    The first file with the best evidence wins. One that may be a prediction never stands in for an experimental file
    that failed a gate, and two such files that disagree both lose.
    """
    best: dict[str, int] = defaultdict(int)
    for entry, evidence in noted:
        best[entry.id] = max(best[entry.id], evidence)
    rivals = defaultdict(list)
    for row, (entry, evidence) in zip(rows, [pair for pair in noted if pair[0].status == INCLUDED], strict=True):
        if evidence == best[entry.id]:
            rivals[entry.id].append((row, entry))
    winners = {
        id_: found[0]
        for id_, found in rivals.items()
        if best[id_] == MEASURED or len({row["labels_sha256"] for row, _ in found}) == 1
    }

    def settled(entry: Entry) -> Entry:
        if entry.status != INCLUDED or (entry.id in winners and entry is winners[entry.id][1]):
            return entry
        if entry.id in winners:
            detail = f"{winners[entry.id][1].structure} has this id"
        elif entry.id in rivals:
            detail = "another file has this id and other atoms, and neither says that it is experimental; keep one"
        else:
            detail = "another file has this id and is likelier to be experimental, but it is excluded"
        return replace(entry, status=EXCLUDED, reason="duplicate_id", detail=detail)

    return [row for row, _ in winners.values()], [settled(entry) for entry, _ in noted]
