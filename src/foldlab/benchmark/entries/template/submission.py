"""A small submission: torsions from the alignment's profile, and a chain built from them."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from foldlab.geometry.building import chain_frames, place_atoms
from foldlab.geometry.measuring import torsions

Config = dict[str, Any]


class TorsionNetwork(nn.Module):
    def __init__(self, width: int, layers: int) -> None:
        super().__init__()
        self.embed = nn.Linear(2 * 22, width)
        self.layers = nn.ModuleList(nn.Conv1d(width, width, 5, padding=2) for _ in range(layers))
        self.angles = nn.Linear(width, 7 * 2)

    def forward(self, batch: dict[str, Tensor]) -> Tensor:
        """(B, L, 7, 2) sines and cosines of ω, φ, ψ and χ1-χ4, not yet of unit length."""
        tokens = F.one_hot(batch["msa"], 22) * batch["msa_mask"][..., None]
        profile = tokens.sum(1) / batch["msa_mask"].sum(1).clamp(min=1)[..., None]
        hidden = self.embed(torch.cat([tokens[:, 0], profile], -1)).mT
        for layer in self.layers:
            hidden = hidden + layer(F.gelu(hidden) * batch["residue_mask"][:, None])
        return self.angles(hidden.mT).unflatten(-1, (7, 2))


def build_model(cfg: Config) -> nn.Module:
    return TorsionNetwork(**cfg["model"])


def build_optimizer(cfg: Config, model: nn.Module) -> torch.optim.Optimizer:
    return torch.optim.AdamW(model.parameters(), cfg["optim"]["lr"])


def build_scheduler(cfg: Config, optimizer: torch.optim.Optimizer) -> torch.optim.lr_scheduler.LRScheduler:
    return torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, cfg["train"]["max_steps"])


def run_batch(model: nn.Module, batch: dict[str, Tensor], cfg: Config, training: bool) -> dict[str, Tensor]:
    raw, aatype = model(batch), batch["aatype"]
    angles = F.normalize(raw, dim=-1)
    answer = {"pred_atom14": place_atoms(chain_frames(angles, aatype), angles, aatype)[0]}
    if training:
        true, measured = torsions(batch["atom14_positions"], batch["atom14_mask"], aatype)
        answer["loss"] = ((raw - true).square().sum(-1) * measured).sum() / measured.sum().clamp(min=1)
    return answer
