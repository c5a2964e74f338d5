"""Predictions that take no learning, behind the four submission hooks: one φ and ψ for every residue."""

import numpy as np
import torch
from torch import Tensor, nn

from foldlab.folding.batch import Batch
from foldlab.folding.settings import Config, Section
from foldlab.geometry.building import build_chain
from foldlab.geometry.tables import lookup
from foldlab.structure.residues import NAMES, UNKNOWN

# χ angles in degrees of a common rotamer of each type.
# fmt: off
_ROTAMERS = {
    "ARG": (-67, 180, 180, 180), "ASN": (-65, -20), "ASP": (-70, -15), "CYS": (-65,), "GLN": (-67, 180, -25),
    "GLU": (-67, 180, -10), "HIS": (-65, -70), "ILE": (-65, 170), "LEU": (-65, 175), "LYS": (-67, 180, 180, 180),
    "MET": (-65, -65, -70), "PHE": (-65, -85), "PRO": (30, -35), "SER": (62,), "THR": (-65,), "TRP": (-65, 95),
    "TYR": (-65, -85), "VAL": (175,),
}
# fmt: on
_CHIS = np.array([(*_ROTAMERS.get(name, ()), 0, 0, 0, 0)[:4] for name in NAMES], np.float32)


class Backbone(Section):
    phi: float = -120.0
    psi: float = 130.0


class Settings(Section):
    model: Backbone = Backbone()


def build_model(cfg: Config) -> nn.Module:
    """It has no weights, so the runner scores it once and builds no optimizer."""
    return nn.Module()


def build_optimizer(cfg: Config, model: nn.Module) -> None:
    return None


def run_batch(model: nn.Module, batch: Batch, cfg: Config, training: bool) -> dict[str, Tensor]:
    aatype = batch["aatype"].clamp(max=UNKNOWN)
    backbone = torch.tensor([180.0, cfg["model"]["phi"], cfg["model"]["psi"]], device=aatype.device)
    angles = torch.cat([backbone.expand(*aatype.shape, 3), lookup(_CHIS, aatype)], -1).deg2rad()
    torsions = torch.stack([angles.sin(), angles.cos()], -1)
    return {"pred_atom14": build_chain(torsions, aatype)}
