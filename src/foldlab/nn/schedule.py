"""The learning rate of the models that do not follow AlphaFold2's protocol."""

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR

WARM_UP, COOL_DOWN = 0.02, 0.6


def trapezoid(optimizer: Optimizer, steps: int) -> LambdaLR:
    """The rate rises from nothing over the first share of the steps, and falls to nothing over the last."""
    return LambdaLR(
        optimizer, lambda step: min(1, (step + 1) / (WARM_UP * steps), (steps - step) / (COOL_DOWN * steps))
    )
