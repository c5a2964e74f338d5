"""NanoFold's training protocol (appendix A.2) as settings, with what each means at a given step."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor

from foldlab.folding.af2.msa_features import uniform
from foldlab.folding.af2.network import NetworkSettings
from foldlab.folding.settings import Section, bounded

PAPER_STEPS = 30_000
FINE_TUNING_TERMS = ("violation", "resolved", "aligned_error")
_CLAMP_STREAM = 1 << 20


class Model(NetworkSettings):
    recycling: Literal["sampled", "fixed"] = "sampled"
    """Sampled: each step trains with 1 to `cycles` cycles. Prediction always runs them all."""
    average_decay: float = bounded(0.999, ge=0, lt=1)
    """Prediction uses a moving average of the weights; 0 gives the latest ones."""

    def training_cycles(self, seed: int, step: int) -> int:
        if self.recycling == "fixed":
            return self.cycles
        return int(np.random.default_rng([seed, step, 0]).integers(self.cycles)) + 1


class Weights(Section):
    backbone_fape: float = bounded(0.5, ge=0)
    all_atom_fape: float = bounded(0.5, ge=0)
    torsion: float = bounded(0.5, ge=0)
    angle_norm: float = bounded(0.01, ge=0)
    distogram: float = bounded(0.3, ge=0)
    masked_msa: float = bounded(2.0, ge=0)
    plddt: float = bounded(0.01, ge=0)
    violation: float = bounded(1.0, ge=0)
    resolved: float = bounded(0.01, ge=0)
    aligned_error: float = bounded(0.1, ge=0)


class Loss(Section):
    weights: Weights = Weights()
    clamp: Literal["batchwise", "samplewise", "soft", "unclamped", "until_fine_tuning"] = "batchwise"
    clamp_probability: float = bounded(0.9, ge=0, le=1)

    def clamp_weights(self, seed: int, step: int, fine_tuning: bool, sample_seeds: Tensor) -> Tensor:
        """(B,) the weight w of appendix A.2.6 for each example."""
        if self.clamp == "samplewise":
            return (uniform(sample_seeds, _CLAMP_STREAM, 1, 1)[:, 0, 0] < self.clamp_probability).float()
        weight = {
            "batchwise": np.random.default_rng([seed, step, 1]).random() < self.clamp_probability,
            "soft": self.clamp_probability,
            "unclamped": 0,
            "until_fine_tuning": not fine_tuning,
        }[self.clamp]
        return torch.full(sample_seeds.shape, float(weight), device=sample_seeds.device)


class Optimizer(Section):
    lr: float = bounded(1e-3, gt=0)
    beta1: float = bounded(0.9, ge=0, lt=1)
    beta2: float = bounded(0.999, ge=0, lt=1)
    eps: float = bounded(1e-6, gt=0)
    weight_decay: float = bounded(0.0, ge=0)
    grad_clip_norm: float = bounded(0.1, ge=0)


class Schedule(Section):
    """Points in training are shares of the budget, so that Table 6's schedule fits any."""

    warmup: float = bounded(333 / PAPER_STEPS, ge=0, le=1)
    decay_start: float = bounded(16_695 / PAPER_STEPS, ge=0, le=1)
    decay_factor: float = bounded(0.95, gt=0)
    fine_tuning: bool = True
    fine_tuning_start: float = bounded(26_088 / PAPER_STEPS, ge=0, le=1)
    fine_tuning_ramp: float = bounded(2_250 / PAPER_STEPS, ge=0, le=1)
    fine_tuning_lr_factor: float = bounded(0.5, gt=0)

    def is_fine_tuning(self, step: int, steps: int) -> bool:
        """`step` counts the updates already made."""
        return self.fine_tuning and step >= round(self.fine_tuning_start * steps)

    def ramp(self, step: int, steps: int) -> float:
        """From 0 to 1: how much of the fine-tuning terms is in the loss."""
        if not self.is_fine_tuning(step, steps):
            return 0.0
        length = round(self.fine_tuning_ramp * steps)
        return min(1.0, (step - round(self.fine_tuning_start * steps)) / length) if length else 1.0

    def lr_factor(self, step: int, steps: int) -> float:
        factor = min(1.0, (step + 1) / max(1, round(self.warmup * steps)))
        if step >= round(self.decay_start * steps):
            factor *= self.decay_factor
        return factor * self.fine_tuning_lr_factor if self.is_fine_tuning(step, steps) else factor


class Settings(Section):
    """The sections of a recipe that the AlphaFold2 hooks own."""

    model: Model = Model()
    loss: Loss = Loss()
    optim: Optimizer = Optimizer()
    schedule: Schedule = Schedule()
