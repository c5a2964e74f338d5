"""NanoFold's training protocol (appendix A.2) as settings, with what each means at a given step."""

from typing import Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from foldlab.base.settings import Settings
from foldlab.folding.msa_features import uniform
from foldlab.folding.network import NetworkSettings
from foldlab.folding.sections import Sections

PAPER_STEPS = 30_000
FINE_TUNING_TERMS = ("violation", "resolved", "aligned_error")
_CLAMP_STREAM = 1 << 20


class Model(NetworkSettings):
    recycling: Literal["sampled", "fixed"] = "sampled"
    """Sampled: each step trains with 1 to `cycles` cycles. Prediction always runs them all."""
    average_decay: float = Field(default=0.999, ge=0, lt=1)
    """Prediction uses a moving average of the weights; 0 gives the latest ones."""

    def training_cycles(self, seed: int, step: int) -> int:
        if self.recycling == "fixed":
            return self.cycles
        return int(np.random.default_rng([seed, step, 0]).integers(self.cycles)) + 1


class Weights(Settings):
    backbone_fape: float = Field(default=0.5, ge=0)
    all_atom_fape: float = Field(default=0.5, ge=0)
    torsion: float = Field(default=0.5, ge=0)
    angle_norm: float = Field(default=0.01, ge=0)
    distogram: float = Field(default=0.3, ge=0)
    masked_msa: float = Field(default=2.0, ge=0)
    plddt: float = Field(default=0.01, ge=0)
    violation: float = Field(default=1.0, ge=0)
    resolved: float = Field(default=0.01, ge=0)
    aligned_error: float = Field(default=0.1, ge=0)


class Loss(Settings):
    weights: Weights = Weights()
    clamp: Literal["batchwise", "samplewise", "soft", "unclamped", "until_fine_tuning"] = "batchwise"
    clamp_probability: float = Field(default=0.9, ge=0, le=1)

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


class Optimizer(Settings):
    lr: float = Field(default=1e-3, gt=0)
    beta1: float = Field(default=0.9, ge=0, lt=1)
    beta2: float = Field(default=0.999, ge=0, lt=1)
    eps: float = Field(default=1e-6, gt=0)
    weight_decay: float = Field(default=0.0, ge=0)
    grad_clip_norm: float = Field(default=0.1, ge=0)


class Schedule(Settings):
    """Points in training are shares of the budget, so that Table 6's schedule fits any."""

    warmup: float = Field(default=333 / PAPER_STEPS, ge=0, le=1)
    decay_start: float = Field(default=16_695 / PAPER_STEPS, ge=0, le=1)
    decay_factor: float = Field(default=0.95, gt=0)
    fine_tuning: bool = True
    fine_tuning_start: float = Field(default=26_088 / PAPER_STEPS, ge=0, le=1)
    fine_tuning_ramp: float = Field(default=2_250 / PAPER_STEPS, ge=0, le=1)
    fine_tuning_lr_factor: float = Field(default=0.5, gt=0)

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


class Protocol(Sections):
    """The sections of a recipe that the AlphaFold2 hooks own."""

    model: Model = Model()
    loss: Loss = Loss()
    optim: Optimizer = Optimizer()
    schedule: Schedule = Schedule()
