"""The Evoformer (Algorithm 6) and the extra-MSA stack (Algorithm 18).

`msa` is (B, N, L, C) and `pair` (B, L, L, C). The masks `rows` (B, N) and `residues` (B, L) are None without padding.
"""

import torch
from torch import Tensor, nn

from foldlab.folding.af2.profiles import Profile
from foldlab.folding.attention import GatedAttention, GlobalAttention, row_shares
from foldlab.folding.layers import (
    LayerNorm,
    Linear,
    Transition,
    by_rows,
    hide_keys,
    key_bias,
    shared_dropout,
)
from foldlab.folding.triangles import TriangleMultiplication


class RowAttention(nn.Module):
    """Algorithm 7."""

    def __init__(self, channels: int, pair: int, heads: int, width: int) -> None:
        super().__init__()
        self.norm = LayerNorm(channels)
        self.pair_norm = LayerNorm(pair, bias=False)  # A softmax would cancel the bias.
        self.pair_bias = Linear(pair, heads, bias=False)
        self.attention = GatedAttention(channels, heads, width)

    def forward(self, msa: Tensor, pair: Tensor, residues: Tensor | None) -> Tensor:
        return self.attention(
            self.norm(msa), hide_keys(self.pair_bias(self.pair_norm(pair)).permute(0, 3, 1, 2), residues)
        )


class ColumnAttention(nn.Module):
    """Algorithm 8."""

    def __init__(self, channels: int, heads: int, width: int) -> None:
        super().__init__()
        self.norm = LayerNorm(channels)
        self.attention = GatedAttention(channels, heads, width)

    def forward(self, msa: Tensor, rows: Tensor | None) -> Tensor:
        return self.attention(self.norm(msa.transpose(1, 2)), key_bias(rows)).transpose(1, 2)


class OuterProductMean(nn.Module):
    """Algorithm 10."""

    def __init__(self, channels: int, width: int, pair: int) -> None:
        super().__init__()
        self.norm = LayerNorm(channels)
        self.project = Linear(channels, width, "lecun", "lecun")
        self.output = Linear(width * width, pair, "zero")

    def forward(self, msa: Tensor, pair: Tensor, rows: Tensor | None) -> Tensor:
        """The pair only sets the size of the chunks."""
        left, right = self.project(self.norm(msa)).chunk(2, -1)
        left = left / msa.shape[1] if rows is None else left * row_shares(rows).to(left.dtype)
        right = right.contiguous()

        def project(_: Tensor, part: Tensor) -> Tensor:
            return self.output(torch.einsum("binc,bnjd->bijcd", part, right).flatten(-2))

        return by_rows(project, pair, left.transpose(1, 2))


class TriangleAttention(nn.Module):
    """Algorithm 13; on the transposed pair, Algorithm 14."""

    def __init__(self, pair: int, heads: int, width: int) -> None:
        super().__init__()
        self.norm = LayerNorm(pair)
        self.bias = Linear(pair, heads, bias=False)
        self.attention = GatedAttention(pair, heads, width)

    def forward(self, pair: Tensor, residues: Tensor | None) -> Tensor:
        x = self.norm(pair)
        return self.attention(x, hide_keys(self.bias(x).permute(0, 3, 1, 2), residues))


class EvoformerBlock(nn.Module):
    """With `extra`, a block of the extra-MSA stack: narrower, and with global column attention."""

    def __init__(self, size: Profile, extra: bool) -> None:
        super().__init__()
        channels, width = (size.extra, size.extra_head_width) if extra else (size.msa, size.msa_head_width)
        self.size = size
        self.row_attention = RowAttention(channels, size.pair, size.msa_heads, width)
        self.column_attention = (GlobalAttention if extra else ColumnAttention)(channels, size.msa_heads, width)
        self.msa_transition = Transition(channels, size.transition_factor)
        self.outer_product = OuterProductMean(channels, size.outer_width, size.pair)
        self.outgoing = TriangleMultiplication(size.pair, size.triangle_width, outgoing=True)
        self.incoming = TriangleMultiplication(size.pair, size.triangle_width, outgoing=False)
        self.starting_node = TriangleAttention(size.pair, size.pair_heads, size.pair_head_width)
        self.ending_node = TriangleAttention(size.pair, size.pair_heads, size.pair_head_width)
        self.pair_transition = Transition(size.pair, size.transition_factor)

    def forward(self, msa: Tensor, pair: Tensor, rows: Tensor | None, residues: Tensor | None) -> tuple[Tensor, Tensor]:
        def dropped(update: Tensor, rate: float = self.size.pair_dropout) -> Tensor:
            return shared_dropout(update, rate, 1, self.training)

        msa = msa + dropped(self.row_attention(msa, pair, residues), self.size.msa_dropout)
        msa = msa + self.column_attention(msa, rows)
        msa = msa + self.msa_transition(msa)
        pair = pair + self.outer_product(msa, pair, rows)
        pair = pair + dropped(self.outgoing(pair, residues))
        pair = pair + dropped(self.incoming(pair, residues))
        pair = pair + dropped(self.starting_node(pair, residues))
        pair = pair + dropped(self.ending_node(pair.transpose(1, 2), residues)).transpose(1, 2)
        return msa, pair + self.pair_transition(pair)
