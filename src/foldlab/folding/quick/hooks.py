"""`quick` behind the four submission hooks."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.optim.lr_scheduler import LambdaLR

from foldlab.folding.heads import masked_mean
from foldlab.folding.quick.descent import fold
from foldlab.folding.quick.distograms import ALPHA_MAP, expected_lddt, true_bins
from foldlab.folding.quick.mixtures import BACKBONE, SIDE_CHAIN
from foldlab.folding.quick.network import Beliefs, QuickNetwork
from foldlab.folding.quick.settings import Descent, Protocol
from foldlab.folding.sections import Config
from foldlab.geometry.building import build_chain
from foldlab.geometry.measuring import torsions
from foldlab.geometry.tables import lookup
from foldlab.structure.residues import ATOM_EXISTS, CA, SLOTS, UNKNOWN
from foldlab.training.muon import Muon, trapezoid

WEIGHTS = {"distances": 1.0, "backbone": 0.15, "side_chain": 0.075}


def build_model(cfg: Config) -> QuickNetwork:
    return QuickNetwork(Protocol.of(cfg).model)


def build_optimizer(cfg: Config, model: QuickNetwork) -> Muon:
    optim = Protocol.of(cfg).optim
    return Muon(model.parameters(), optim.lr, optim.weight_decay)


def build_scheduler(cfg: Config, optimizer: Muon) -> LambdaLR:
    return trapezoid(optimizer, cfg["train"]["max_steps"])


def run_batch(model: QuickNetwork, batch: dict[str, Any], cfg: Config, training: bool) -> dict[str, Tensor]:
    beliefs, aatype = model(batch), batch["aatype"].clamp(max=UNKNOWN)
    if not training:
        return _predict(beliefs, aatype.cpu(), batch["residue_mask"].sum(1).tolist(), Protocol.of(cfg).descent)
    terms = loss_terms(beliefs, batch, aatype)
    loss = torch.stack([WEIGHTS[name] * term for name, term in terms.items()]).sum(0).mean()
    with torch.no_grad():
        atoms = build_chain(beliefs.torsions(), aatype)
    return {"pred_atom14": atoms, "loss": loss, **{name: term.detach() for name, term in terms.items()}}


@torch.no_grad()
def _predict(beliefs: Beliefs, aatype: Tensor, lengths: list[int], settings: Descent) -> dict[str, Tensor]:
    atoms, plddt = torch.zeros(*aatype.shape, SLOTS, 3), torch.zeros(aatype.shape)
    for index, length in enumerate(lengths):
        own, types = beliefs.of_one(index, length), aatype[index, None, :length]
        chain = build_chain(fold(own, types, settings), types)
        atoms[index, :length] = chain[0]
        plddt[index, :length] = expected_lddt(own.distances[:, :, :, ALPHA_MAP], chain[:, :, CA])[0]
    return {"pred_atom14": atoms, "plddt": plddt}


def loss_terms(beliefs: Beliefs, batch: dict[str, Any], aatype: Tensor) -> dict[str, Tensor]:
    """(B,) negative log likelihoods, for a pair of atoms or for a residue."""
    residues = batch["residue_mask"]
    mask = batch["atom14_mask"] & lookup(ATOM_EXISTS, aatype) & residues[..., None]
    positions = torch.where(mask[..., None], batch["atom14_positions"], 0)
    bins, pairs = true_bins(positions, mask, aatype)
    misfits = F.cross_entropy(beliefs.distances.flatten(0, -2), bins.flatten(), reduction="none").view(bins.shape)
    angles, measured = torsions(positions, mask, aatype)
    return {"distances": masked_mean(misfits, pairs)} | {
        name: -masked_mean(mixture.log_density(angles[:, :, part], measured[:, :, part]), residues)
        for name, mixture, part in [
            ("backbone", beliefs.backbone, BACKBONE),
            ("side_chain", beliefs.side_chain, SIDE_CHAIN),
        ]
    }
