"""`quick` behind the four submission hooks."""

from contextlib import nullcontext
from threading import Lock

import torch
from torch import Tensor
from torch.optim.lr_scheduler import LambdaLR

from foldlab.folding.batch import Batch
from foldlab.folding.losses.labels import labelled_atoms
from foldlab.folding.losses.means import cross_entropy, masked_mean
from foldlab.folding.quick.descent import LONG, fold
from foldlab.folding.quick.distograms import ALPHA_MAP, contacts, expected_lddt, true_bins
from foldlab.folding.quick.mixtures import BACKBONE, SIDE_CHAIN
from foldlab.folding.quick.network import QuickNetwork
from foldlab.folding.quick.restraints import Restraints
from foldlab.folding.quick.settings import Descent, Settings
from foldlab.folding.settings import Config
from foldlab.geometry.building import build_chain
from foldlab.geometry.measuring import torsions
from foldlab.nn.muon import Muon
from foldlab.nn.schedule import trapezoid
from foldlab.structure.residues import CA, SLOTS, UNKNOWN

WEIGHTS = {"distances": 1.0, "backbone": 0.3, "side_chain": 0.15}
NEAR_BONUS, NEAR_OFFSET = 3, 12
"""Pairs that are close along the chain can be learnt, so they weigh up to four times as much."""
IS_THREAD_SAFE = True
"""In prediction. Descents run side by side; the network has every core as it is, and a long chain much memory."""
_one_network, _one_long_chain = Lock(), Lock()


def build_model(cfg: Config) -> QuickNetwork:
    return QuickNetwork(Settings.of(cfg).model)


def build_optimizer(cfg: Config, model: QuickNetwork) -> Muon:
    optim = Settings.of(cfg).optim
    return Muon(model.parameters(), optim.lr, optim.weight_decay)


def build_scheduler(cfg: Config, optimizer: Muon) -> LambdaLR:
    return trapezoid(optimizer, cfg["train"]["max_steps"])


def run_batch(model: QuickNetwork, batch: Batch, cfg: Config, training: bool) -> dict[str, Tensor]:
    aatype = batch["aatype"].clamp(max=UNKNOWN)
    if not training:
        with _one_long_chain if aatype.shape[1] > LONG else nullcontext():
            with _one_network:
                restraints = model(batch)
            answer = _predict(restraints, aatype.cpu(), batch["residue_mask"].sum(1).tolist(), Settings.of(cfg).descent)
            return answer | ({"contacts": contacts(restraints.distances)} if cfg.get("_contacts") else {})
    shift, row, column = torch.randint(2, (3,)).tolist()
    restraints = model.quarter(batch, shift, row, column)
    terms = loss_terms(restraints, batch, aatype, row, column)
    loss = torch.stack([WEIGHTS[name] * term for name, term in terms.items()]).sum(0).mean()
    with torch.no_grad():
        atoms = build_chain(restraints.torsions(), aatype)
    return {"pred_atom14": atoms, "loss": loss, **{name: term.detach() for name, term in terms.items()}}


@torch.no_grad()
def _predict(restraints: Restraints, aatype: Tensor, lengths: list[int], settings: Descent) -> dict[str, Tensor]:
    atoms, plddt = torch.zeros(*aatype.shape, SLOTS, 3), torch.zeros(aatype.shape)
    for index, length in enumerate(lengths):
        own, types = restraints.of_one(index, length), aatype[index, None, :length]
        chain = build_chain(fold(own, types, settings), types)
        atoms[index, :length] = chain[0]
        plddt[index, :length] = expected_lddt(own.distances[:, :, :, ALPHA_MAP], chain[:, :, CA])[0]
    return {"pred_atom14": atoms, "plddt": plddt}


def loss_terms(restraints: Restraints, batch: Batch, aatype: Tensor, row: int, column: int) -> dict[str, Tensor]:
    """(B,) negative log likelihoods, for a pair of atoms or for a residue."""
    residues, (positions, mask) = batch["residue_mask"], labelled_atoms(batch, aatype)
    bins, pairs = (values[:, row::2, column::2] for values in true_bins(positions, mask, aatype))
    index = torch.arange(aatype.shape[1], device=aatype.device)
    weights = 1 + NEAR_BONUS / (1 + (index[column::2] - index[row::2, None]).abs() / NEAR_OFFSET)
    angles, measured = torsions(positions, mask, aatype)
    return {"distances": cross_entropy(restraints.distances, bins, pairs * weights[..., None])} | {
        name: -masked_mean(mixture.log_density(angles[:, :, part], measured[:, :, part]), residues)
        for name, mixture, part in [
            ("backbone", restraints.backbone, BACKBONE),
            ("side_chain", restraints.side_chain, SIDE_CHAIN),
        ]
    }
