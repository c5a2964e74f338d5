"""Predictions superposed on the truth, for validation chains picked as in NanoFold's appendix A.5."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from foldlab.base.files import safe_name
from foldlab.base.output.folder import claim_folder
from foldlab.base.output.formats import FolderFormat
from foldlab.benchmark.results import Run
from foldlab.benchmark.summaries import ChainScores
from foldlab.data.store import Dataset
from foldlab.report.figures import NEUTRAL, Figure, Trace, colour, figure, plain
from foldlab.structure.record import MADE_BY_FOLDLAB, Chain, Structure
from foldlab.structure.residues import CA
from foldlab.structure.superposition import superpose
from foldlab.structure.writing import write_structure

STRUCTURES = FolderFormat[dict[str, object]](
    "set of structures", 1, "index.json", ("chains/*/truth.cif", "chains/*/model-#-*.cif")
)


@dataclass(frozen=True, eq=False)
class Overlay:
    chain_id: str
    reason: str
    truth: Chain
    models: dict[str, Chain]
    """By run label, moved onto the truth by their CA atoms."""
    scores: dict[str, dict[str, float]]


def make_overlays(runs: dict[str, Run], validation: Dataset) -> list[Overlay]:
    scores = {label: run.chain_scores() for label, run in runs.items()}
    overlays = []
    for id_, reason in _pick(list(scores.values()), validation).items():
        labels, aatype = validation.labels(id_), validation.aatype(id_)
        models = {}
        for label, run in runs.items():
            atoms = run.prediction(id_)
            rotation, shift = superpose(atoms[labels["ca_mask"], CA], labels["ca_coords"][labels["ca_mask"]])
            models[label] = Chain.from_atoms(aatype, atoms @ rotation.T + shift)
        truth = Chain.from_atoms(aatype, labels["atom14_positions"], labels["atom14_mask"])
        overlays.append(Overlay(id_, reason, truth, models, {label: values[id_] for label, values in scores.items()}))
    return overlays


@contextmanager
def writing_overlays(overlays: list[Overlay], folder: Path) -> Iterator[None]:
    """A folder for each chain, whose files open already superposed in PyMOL or ChimeraX.

    They go with their page, so they replace older ones only once the block has written it.
    """
    files = {}
    for overlay in overlays:
        models = {f"model-{index}-{label}": chain for index, (label, chain) in enumerate(overlay.models.items(), 1)}
        for name, chain in ({"truth": overlay.truth} | models).items():
            structure = Structure(name, (chain,), predicted=None if name == "truth" else MADE_BY_FOLDLAB)
            files[f"chains/{safe_name(overlay.chain_id)}/{safe_name(name)}.cif"] = structure
    with claim_folder(STRUCTURES, folder, {"files": list(files)}, force=True) as work:
        for name, structure in files.items():
            write_structure(structure, work / name)
        STRUCTURES.finish(work, {"chains": {overlay.chain_id: overlay.reason for overlay in overlays}})
        yield


def _pick(scores: list[ChainScores], validation: Dataset) -> dict[str, str]:
    """By RMSD, and then the chain of median RMSD in each secondary-structure class."""
    rmsds = {id_: [run[id_]["rmsd_ca"] for run in scores] for id_ in validation.ids}
    ranked = sorted(rmsds, key=lambda id_: np.mean(rmsds[id_]))
    picks = [(ranked[0], "lowest RMSD"), (ranked[len(ranked) // 2], "median RMSD"), (ranked[-1], "highest RMSD")]
    if len(scores) > 1:
        picks.append((max(ranked, key=lambda id_: np.ptp(rmsds[id_])), "the runs differ most"))
    classes = defaultdict(list)
    for id_ in ranked:
        classes[validation.chains[id_].secondary_class or "unclassified"].append(id_)
    picks += [(ids[len(ids) // 2], f"typical {name.replace('_', ' ')}") for name, ids in sorted(classes.items())]
    return {id_: ", ".join(reason for other, reason in picks if other == id_) for id_, _ in picks}


def overlay_figure(overlay: Overlay) -> Figure:
    traces = [ca_trace(overlay.truth, "truth", NEUTRAL, split_at_breaks=True)]
    for index, (label, model) in enumerate(overlay.models.items()):
        scores = overlay.scores[label]
        name = f"{plain(label)}: RMSD {scores['rmsd_ca']:.1f} Å, lDDT-CA {scores['lddt_ca']:.2f}"
        traces.append(ca_trace(model, name, colour(index), split_at_breaks=False))
    return traces_figure(traces, f"{plain(overlay.chain_id)}: CA traces")


def traces_figure(traces: list[Trace], title: str) -> Figure:
    scene = {f"{axis}axis": {"visible": False} for axis in "xyz"} | {"aspectmode": "data"}
    return figure(traces, title, scene=scene, margin={"l": 0, "r": 0, "t": 40, "b": 0})


def ca_trace(chain: Chain, name: str, shade: str, split_at_breaks: bool) -> Trace:
    points: list[Any] = []
    breaks = np.r_[False, chain.breaks] & split_at_breaks
    for index, position in enumerate(chain.positions[:, CA].astype(float).round(2).tolist()):
        # Plotly lifts the pen at a null.
        points += [[None] * 3] * int(breaks[index]) + [position if chain.mask[index, CA] else [None] * 3]
    coordinates = dict(zip("xyz", zip(*points, strict=True), strict=True))
    return {
        "type": "scatter3d",
        "mode": "lines",
        "name": name,
        "line": {"color": shade, "width": 7},
        "hoverinfo": "name",
        **coordinates,
    }
