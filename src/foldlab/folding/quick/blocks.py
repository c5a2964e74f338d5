"""The layers that `quick` has beside AlphaFold2's. `single` is (B, 1, L, C), and `pair` is (B, P, P, C) for P
dipeptides.

 Masks are None without padding.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from foldlab.folding.attention import GatedAttention, row_shares
from foldlab.folding.layers import LayerNorm, Linear, channels_last, hide_keys
from foldlab.folding.quick import alignment
from foldlab.structure.residues import UNKNOWN

COUPLINGS, MAX_OFFSET, HEAD_WIDTH = 16, 32, 8


class Convolution(nn.Module):
    """A residual update of (B, rows, columns, C) from a window. Its weights are matrices, which Muon needs."""

    def __init__(self, channels: int, hidden: int, window: tuple[int, int], dilation: int) -> None:
        super().__init__()
        self.window, self.dilation = window, dilation
        self.norm = LayerNorm(channels)
        self.widen = Linear(window[0] * window[1] * channels, hidden, "relu")
        self.narrow = Linear(hidden, channels, "zero")

    def forward(self, x: Tensor, mask: Tensor | None) -> Tensor:
        x = self.norm(x) if mask is None else self.norm(x) * mask[..., None]
        weight = self.widen.weight.unflatten(1, (*self.window, -1)).permute(0, 3, 1, 2)
        hidden = F.conv2d(x.permute(0, 3, 1, 2), weight, self.widen.bias, padding="same", dilation=self.dilation)
        return self.narrow(F.relu(hidden, inplace=True).permute(0, 2, 3, 1))


class Covariation(nn.Module):
    """(B, L, L, COUPLINGS): learned views of which letters go together, and the strength of each pair's coupling."""

    def __init__(self) -> None:
        super().__init__()
        self.views = Linear(UNKNOWN, COUPLINGS - 2, bias=False)

    def forward(self, statistics: alignment.MsaStatistics, residues: Tensor) -> Tensor:
        whitened = alignment.whiten(statistics)
        # A shallow alignment's couplings are noise, however large their z-scores.
        trust = (statistics.depth.log() / 4)[:, None, None, None]
        views = self.views(whitened).permute(0, 3, 2, 1).contiguous()
        spread = views.square().sum((1, 2, 3), keepdim=True) / (views.shape[1] * residues.sum(1)[:, None, None, None])
        learned = channels_last(views @ (views * (4 * trust / (spread + 1e-6))).mT)
        return torch.cat([learned, alignment.coupling_scores(whitened, statistics.profile, residues) * trust], -1)


class Outer(nn.Module):
    """(B, I, J, C) from (B, I, inputs) rows, (B, J, inputs) columns and the (I, J) offsets between them."""

    def __init__(self, inputs: int, channels: int, product_scale: float = 1.0) -> None:
        super().__init__()
        self.rows, self.columns = Linear(inputs, 2 * channels), Linear(inputs, 2 * channels)
        self.offsets, self.far = nn.Embedding(2 * MAX_OFFSET + 1, channels), Linear(1, channels, bias=False)
        self.product_scale = product_scale

    def forward(self, rows: Tensor, columns: Tensor, offsets: Tensor) -> Tensor:
        row, left = self.rows(rows)[:, :, None].chunk(2, -1)
        column, right = self.columns(columns)[:, None].chunk(2, -1)
        reach = sum(offsets.shape) * 2
        every = torch.arange(-reach, reach + 1, device=offsets.device)
        table = self.offsets(every.clamp(-MAX_OFFSET, MAX_OFFSET) + MAX_OFFSET)
        table = table + self.far((every.abs() / (MAX_OFFSET / 2)).clamp(1, 8).log()[:, None])
        return torch.addcmul(F.embedding(offsets + reach, table) + row + column, left, right * self.product_scale)


class PairToSingle(nn.Module):
    """An update of the (B, 1, 2 P, C) residues: attention along the pairs, and the means of their rows and columns."""

    def __init__(self, single: int, pair: int) -> None:
        super().__init__()
        heads = single // HEAD_WIDTH // 2
        self.norm, self.attention = LayerNorm(single), GatedAttention(single, heads, HEAD_WIDTH)
        self.bias, self.means = Linear(pair, heads, bias=False), Linear(2 * pair, single, "zero", bias=False)

    def forward(self, single: Tensor, pair: Tensor, residues: Tensor, dipeptides: Tensor) -> Tensor:
        bias = self.bias(pair).permute(0, 3, 1, 2).repeat_interleave(2, 2).repeat_interleave(2, 3)
        shares = row_shares(dipeptides)[..., 0].mT
        means = (shares[:, None] @ pair)[:, :, 0], (shares @ pair.flatten(2)).view_as(pair[:, 0])
        attended = self.attention(self.norm(single), hide_keys(bias, residues))
        return attended + self.means(torch.cat(means, -1)).repeat_interleave(2, 1)[:, None]
