"""Means over what an example has. Each is (B,), and 0 for an example with nothing to measure."""

from torch import Tensor
from torch.nn import functional as F


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask).flatten(1).sum(1) / mask.flatten(1).sum(1).clamp(min=1)


def cross_entropy(logits: Tensor, classes: Tensor, mask: Tensor) -> Tensor:
    misfits = F.cross_entropy(logits.flatten(0, -2), classes.flatten(), reduction="none")
    return masked_mean(misfits.view(classes.shape), mask)
