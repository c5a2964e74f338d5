"""Gated attention: the one entry point for the MSA's rows and columns and the pair's triangles."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from foldlab.folding.layers import Linear, key_bias


def attend(projected: Tensor, bias: Tensor | None) -> Tensor:
    """Attention within each of R rows of length L.

    `projected` is (B, R, L, 3, H, D): queries, keys and values. `bias` broadcasts to (B, H, L, L) and is shared
    by the rows. Returns (B, R, L, H, D).
    """
    query, key, value = projected.permute(3, 0, 1, 4, 2, 5)
    bias = None if bias is None else bias[:, None].to(query.dtype)
    return F.scaled_dot_product_attention(query, key, value, bias).transpose(2, 3)


class GatedAttention(nn.Module):
    """The core of Algorithms 7, 8, 13 and 14, on normalised input (B, R, L, C)."""

    def __init__(self, channels: int, heads: int, width: int) -> None:
        super().__init__()
        self.heads = heads
        self.project = Linear(channels, heads * width, "glorot", "glorot", "glorot", bias=False)
        self.gate = Linear(channels, heads * width, "gate")
        self.output = Linear(heads * width, channels, "zero")

    def forward(self, x: Tensor, bias: Tensor | None) -> Tensor:
        attended = attend(self.project(x).unflatten(-1, (3, self.heads, -1)), bias)
        return self.output(attended.flatten(-2) * self.gate(x).sigmoid_())


class GlobalAttention(nn.Module):
    """Algorithm 19: one mean query for each column of the extra MSA (B, N, L, C)."""

    def __init__(self, channels: int, heads: int, width: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm = nn.LayerNorm(channels)
        self.query = Linear(channels, heads * width, "glorot", bias=False)
        self.key_value = Linear(channels, width, "glorot", "glorot", bias=False)
        self.gate = Linear(channels, heads * width, "gate")
        self.output = Linear(heads * width, channels, "zero")

    def forward(self, msa: Tensor, rows: Tensor | None) -> Tensor:
        x = self.norm(msa)
        mean = x.mean(1) if rows is None else (x * row_shares(rows)).sum(1)
        query = self.query(mean).unflatten(-1, (self.heads, -1))
        key, value = self.key_value(x).transpose(1, 2).chunk(2, -1)
        logits = query @ key.mT * key.shape[-1] ** -0.5
        if (bias := key_bias(rows)) is not None:
            logits = logits + bias
        attended = torch.softmax(logits, -1).to(value.dtype) @ value
        return self.output(attended.flatten(-2)[:, None] * self.gate(x).sigmoid_())


def row_shares(rows: Tensor) -> Tensor:
    """(B, N, 1, 1) weights of a mean over the rows in a (B, N) mask; all 0 where it has none."""
    return (rows / rows.sum(1, keepdim=True).clamp(min=1))[..., None, None]
