"""A kernel's backward pass is outside autograd, so a gradient that is to be differentiated comes from plain torch."""

from collections.abc import Callable

import torch
from torch import Tensor


def plain_gradients(plain: Callable[..., Tensor], inputs: tuple[Tensor, ...], d_out: Tensor) -> tuple[Tensor, ...]:
    # Views, so that one tensor given twice gets each of its two gradients once.
    given = [x.view_as(x) if x.requires_grad else x.detach().requires_grad_() for x in inputs]
    return torch.autograd.grad(plain(*given), given, d_out, create_graph=True)
