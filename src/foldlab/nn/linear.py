"""A linear layer that is about twice as fast on some CPUs."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from foldlab.nn.fast_paths import takes_fast_paths

_MIN_WIDTH = 32


class FastLinear(nn.Linear):
    """As a 1 × 1 convolution the product goes to oneDNN, which uses AVX-512 on AMD's processors as MKL does not."""

    min_work = 1 << 26
    """In multiplications. Less would not repay compiling a kernel for each new shape."""

    def plus(self, sums: Tensor, x: Tensor) -> Tensor:
        """`sums + self(x)` for a layer without bias. Without gradients it overwrites `sums`, which saves a pass."""
        if self._is_worth_it(x) or torch.is_grad_enabled():
            return sums + self(x)
        sums.view(-1, self.out_features).addmm_(x.reshape(-1, self.in_features), self.weight.T)
        return sums

    def _is_worth_it(self, x: Tensor) -> bool:
        return (
            takes_fast_paths(x)
            and min(self.weight.shape) >= _MIN_WIDTH
            and x.numel() * self.out_features >= self.min_work
        )

    def forward(self, x: Tensor) -> Tensor:
        if not self._is_worth_it(x):
            return super().forward(x)
        image = x.reshape(1, 1, -1, self.in_features).permute(0, 3, 1, 2)
        # On one thread PyTorch calls oneDNN only for a dilated kernel, which at this size changes nothing else.
        product = F.conv2d(image, self.weight[..., None, None], self.bias, dilation=1 + (torch.get_num_threads() == 1))
        return product.permute(0, 2, 3, 1).view(*x.shape[:-1], -1)
