"""Gated attention: the one entry point for the MSA's rows and columns and the pair's triangles."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from foldlab.folding.kernels import attention as cpu_attention
from foldlab.folding.layers import LayerNorm, Linear, by_rows, gated, hide_keys
from foldlab.nn.fast_paths import takes_fast_paths


def attend(projected: Tensor, bias: Tensor | None) -> Tensor:
    """Attention within each of R rows of length L.

    `projected` is (B, R, L, 3, H, D): queries, keys and values. `bias` broadcasts to (B, H, L, L) and is shared
    by the rows. Returns (B, R, L, H, D).
    """
    if takes_fast_paths(projected) and projected.shape[-1] in cpu_attention.WIDTHS:
        return cpu_attention.attend(projected, bias)
    return plain_attend(projected, bias)


def plain_attend(projected: Tensor, bias: Tensor | None) -> Tensor:
    batch, _, length, _, heads, _ = projected.shape
    # The fused kernels want four axes. With the rows first, the bias broadcasts along them without a copy.
    query, key, value = projected.permute(3, 1, 0, 4, 2, 5).flatten(2, 3)
    if bias is not None:
        bias = bias.to(query.dtype).expand(batch, heads, length, length).flatten(0, 1)[None].contiguous()
    attended = F.scaled_dot_product_attention(query, key, value, bias)
    return attended.unflatten(1, (batch, heads)).permute(1, 0, 3, 2, 4)


class GatedAttention(nn.Module):
    """The core of Algorithms 7, 8, 13 and 14, on normalised input (B, R, L, C)."""

    def __init__(self, channels: int, heads: int, width: int) -> None:
        super().__init__()
        self.heads = heads
        self.project = Linear(channels, heads * width, "glorot", "glorot", "glorot", bias=False)
        self.gate = Linear(channels, heads * width, "gate")
        self.output = Linear(heads * width, channels, "zero")

    def forward(self, x: Tensor, bias: Tensor | None) -> Tensor:
        return by_rows(lambda rows: self._attend(rows, bias), x)

    def _attend(self, x: Tensor, bias: Tensor | None) -> Tensor:
        attended = attend(self.project(x).unflatten(-1, (3, self.heads, -1)), bias)
        return self.output(gated(attended.flatten(-2), self.gate(x)))


class GlobalAttention(nn.Module):
    """Algorithm 19: one mean query for each column of the extra MSA (B, N, L, C)."""

    def __init__(self, channels: int, heads: int, width: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm = LayerNorm(channels)
        self.query = Linear(channels, heads * width, "glorot", bias=False)
        self.key_value = Linear(channels, width, "glorot", "glorot", bias=False)
        self.gate = Linear(channels, heads * width, "gate")
        self.output = Linear(heads * width, channels, "zero")

    def forward(self, msa: Tensor, rows: Tensor | None) -> Tensor:
        x = self.norm(msa)
        mean = x.mean(1) if rows is None else (x * row_shares(rows)).sum(1)
        query = self.query(mean).unflatten(-1, (self.heads, -1))
        key, value = self.key_value(x).transpose(1, 2).chunk(2, -1)
        logits = hide_keys(query @ key.mT * key.shape[-1] ** -0.5, rows)
        attended = torch.softmax(logits, -1).to(value.dtype) @ value
        return self.output(gated(attended.flatten(-2)[:, None], self.gate(x)))


def row_shares(rows: Tensor) -> Tensor:
    """(B, N, 1, 1) weights of a mean over the rows in a (B, N) mask; all 0 where it has none."""
    return (rows / rows.sum(1, keepdim=True).clamp(min=1))[..., None, None]
