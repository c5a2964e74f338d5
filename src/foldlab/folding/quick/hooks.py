"""`quick` behind the four submission hooks."""

from contextlib import nullcontext
from threading import Lock

import torch
from torch import Tensor
from torch.optim.lr_scheduler import LambdaLR

from foldlab.base.settings import Config
from foldlab.folding.losses import labelled_atoms
from foldlab.folding.means import cross_entropy, masked_mean
from foldlab.folding.quick.beliefs import Beliefs
from foldlab.folding.quick.descent import LONG, fold
from foldlab.folding.quick.distograms import ALPHA_MAP, expected_lddt, true_bins
from foldlab.folding.quick.mixtures import BACKBONE, SIDE_CHAIN
from foldlab.folding.quick.network import QuickNetwork
from foldlab.folding.quick.settings import Descent, Protocol
from foldlab.geometry.building import build_chain
from foldlab.geometry.measuring import torsions
from foldlab.structure.residues import CA, SLOTS, UNKNOWN
from foldlab.training.muon import Muon
from foldlab.training.schedule import trapezoid
from foldlab.training.step import Batch

WEIGHTS = {"distances": 1.0, "backbone": 0.3, "side_chain": 0.15}
NEAR_BONUS, NEAR_OFFSET = 3, 12
"""Pairs that are close along the chain can be learnt, so they weigh up to four times as much."""
IS_THREAD_SAFE = True
"""In prediction. Descents run side by side; the network has every core as it is, and a long chain much memory."""
_one_network, _one_long_chain = Lock(), Lock()


def build_model(cfg: Config) -> QuickNetwork:
    return QuickNetwork(Protocol.of(cfg).model)


def build_optimizer(cfg: Config, model: QuickNetwork) -> Muon:
    optim = Protocol.of(cfg).optim
    return Muon(model.parameters(), optim.lr, optim.weight_decay)


def build_scheduler(cfg: Config, optimizer: Muon) -> LambdaLR:
    return trapezoid(optimizer, cfg["train"]["max_steps"])


def run_batch(model: QuickNetwork, batch: Batch, cfg: Config, training: bool) -> dict[str, Tensor]:
    aatype = batch["aatype"].clamp(max=UNKNOWN)
    if not training:
        with _one_long_chain if aatype.shape[1] > LONG else nullcontext():
            with _one_network:
                beliefs = model(batch)
            return _predict(beliefs, aatype.cpu(), batch["residue_mask"].sum(1).tolist(), Protocol.of(cfg).descent)
    shift, row, column = torch.randint(2, (3,)).tolist()
    beliefs = model.quarter(batch, shift, row, column)
    terms = loss_terms(beliefs, batch, aatype, row, column)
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


def loss_terms(beliefs: Beliefs, batch: Batch, aatype: Tensor, row: int, column: int) -> dict[str, Tensor]:
    """(B,) negative log likelihoods, for a pair of atoms or for a residue."""
    residues, (positions, mask) = batch["residue_mask"], labelled_atoms(batch, aatype)
    bins, pairs = (values[:, row::2, column::2] for values in true_bins(positions, mask, aatype))
    index = torch.arange(aatype.shape[1], device=aatype.device)
    weights = 1 + NEAR_BONUS / (1 + (index[column::2] - index[row::2, None]).abs() / NEAR_OFFSET)
    angles, measured = torsions(positions, mask, aatype)
    return {"distances": cross_entropy(beliefs.distances, bins, pairs * weights[..., None])} | {
        name: -masked_mean(mixture.log_density(angles[:, :, part], measured[:, :, part]), residues)
        for name, mixture, part in [
            ("backbone", beliefs.backbone, BACKBONE),
            ("side_chain", beliefs.side_chain, SIDE_CHAIN),
        ]
    }
