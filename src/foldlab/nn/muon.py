"""Muon (Jordan et al., 2024) for a network's hidden matrices, and AdamW for its other weights, as one optimizer."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

MOMENTUM = 0.95
MIN_WIDTH = 16
"""Narrower matrices are inputs or heads, whose rows differ too much in scale to be orthogonalised."""
_QUINTIC, _ROUNDS = (3.4445, -4.7750, 2.0315), 5


def orthogonalise(matrices: Tensor) -> Tensor:
    """(B, R, C) with singular values near 1, by Newton-Schulz rounds.

    In float32, and many at once: torch's own Muon takes one at a time in bfloat16, which most CPUs only emulate.
    """
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT
    x, (a, b, c) = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12), _QUINTIC
    for _ in range(_ROUNDS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


def adamw(weights: Iterable[nn.Parameter], lr: float, weight_decay: float) -> torch.optim.AdamW:
    """As Muon's partner, and as its rival in comparisons."""
    return torch.optim.AdamW(weights, lr, (0.9, 0.98), weight_decay=weight_decay, fused=True)


class Muon(torch.optim.Optimizer):
    """Its updates are scaled to the size of Adam's, so that one rate serves both (Liu et al., 2025)."""

    def __init__(self, weights: Iterable[nn.Parameter], lr: float, weight_decay: float) -> None:
        matrices: list[nn.Parameter] = []
        others: list[nn.Parameter] = []
        for weight in weights:
            # A matrix that starts at zero is a head, whose update should not be large in every direction.
            is_hidden = weight.dim() == 2 and min(weight.shape) >= MIN_WIDTH and weight.any()
            (matrices if is_hidden else others).append(weight)
        super().__init__([{"params": matrices}, {"params": others}], {"lr": lr, "weight_decay": weight_decay})
        self._adam = adamw(others, lr, weight_decay=0)

    def state_dict(self) -> dict[str, Any]:
        return {"muon": super().state_dict(), "adam": self._adam.state_dict()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict["muon"])
        self._adam.load_state_dict(state_dict["adam"])

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        group, by_shape = self.param_groups[0], defaultdict(list)
        for weight in group["params"]:
            if weight.grad is not None:
                if not self.state[weight]:
                    self.state[weight]["momentum"] = torch.zeros_like(weight)
                momentum = self.state[weight]["momentum"]
                by_shape[weight.shape].append(
                    (weight, weight.grad.lerp(momentum.lerp_(weight.grad, 1 - MOMENTUM), MOMENTUM))
                )
        for shape, pairs in by_shape.items():
            weights, updates = zip(*pairs, strict=True)
            for weight, update in zip(weights, orthogonalise(torch.stack(updates)), strict=True):
                weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(
                    update, alpha=group["lr"] * 0.2 * max(shape) ** 0.5
                )
        self._adam.param_groups[0]["lr"] = self.param_groups[1]["lr"]
        self._adam.step()
