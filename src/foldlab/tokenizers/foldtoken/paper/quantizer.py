"""Multiscale codes (section 2.3), and the stochastic quantizer (section 2.4).

The codes of all sizes lie end to end, so a *code* is a row of one table and a *token* is its number within its size.
"""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from foldlab.nn.linear import FastLinear
from foldlab.tokenizers.foldtoken.settings import Architecture
from foldlab.tokenizers.records import SIZES

MAX_BITS = SIZES[-1].bit_length() - 1
CODES = sum(SIZES)
CODE_WIDTH = 32
_ROWS = 2048


def first_code[Count: (int, Tensor, np.ndarray)](size: Count) -> Count:
    """The sizes double, so those before one add up to it less the smallest."""
    return size - SIZES[0]


def codes_of(size: int) -> slice:
    return slice(first_code(size), first_code(size) + size)


def masked_binary(bits: int, length: int = MAX_BITS) -> Tensor:
    """Equation 5: (2^bits, length), each token's binary digits, padded on the left with -1."""
    digits = torch.arange(2**bits)[:, None] >> torch.arange(bits - 1, -1, -1) & 1
    return F.pad(digits, (length - bits, 0), value=-1).float()


class Adapters(nn.Module):
    """Equation 6. The norms' batch is a size's whole table, so they too are independent of the data."""

    def __init__(self, size: Architecture) -> None:
        super().__init__()
        widths = [MAX_BITS] + [size.adapter_width] * (size.adapter_depth - 1)
        self.sizes = nn.ModuleList(
            nn.Sequential(
                *(
                    part
                    for inputs, outputs in pairwise(widths)
                    for part in (
                        FastLinear(inputs, outputs, bias=False),
                        nn.BatchNorm1d(outputs, track_running_stats=False),
                        nn.ReLU(),
                    )
                ),
                FastLinear(widths[-1], CODE_WIDTH),
            )
            for _ in SIZES
        )
        self.register_buffer(
            "digits", torch.cat([masked_binary(size.bit_length() - 1) for size in SIZES]), persistent=False
        )

    def forward(self) -> Tensor:
        """(CODES, 32), not yet of unit length."""
        return torch.cat(
            [
                adapter(digits)
                for adapter, digits in zip(self.sizes, self.get_buffer("digits").split(SIZES), strict=True)
            ]
        )


def probabilities(embeddings: Tensor, vectors: Tensor, temperature: float) -> Tensor:
    """Equation 8, with the partial gradient of Equation 15: the temperature sharpens the value but not the gradient."""
    similarities = 2 * embeddings @ vectors.T
    fixed = similarities.detach()
    return sharp_softmax((fixed - fixed.amax(-1, keepdim=True)) / temperature + (similarities - fixed))


def sharp_softmax(logits: Tensor) -> Tensor:
    """Without the tiniest probabilities, which as denormal numbers would slow every product a hundredfold."""
    return logits.masked_fill(logits < logits.detach().amax(-1, keepdim=True) - 30, -torch.inf).softmax(-1)


@torch.no_grad()
def choose(embeddings: Tensor, vectors: Tensor, sizes: Tensor, temperature: float = 0) -> Tensor:
    """(N,) a code of each residue's size, drawn by Equation 8; at temperature 0, the most similar."""
    codes = torch.empty_like(sizes)
    for size in sizes.unique().tolist():
        for rows in (sizes == size).nonzero()[:, 0].split(_ROWS):
            own, table = embeddings[rows], vectors[codes_of(size)]
            if temperature:
                sums = probabilities(own, table, temperature).cumsum(-1)
                tokens = torch.searchsorted(sums, (1 - torch.rand_like(sums[:, :1])) * sums[:, -1:])[:, 0]
            else:
                tokens = (own @ table.T).argmax(-1)
            codes[rows] = tokens + first_code(size)
    return codes


def quantize(embeddings: Tensor, vectors: Tensor, sizes: Tensor, codes: Tensor, temperature: float) -> Tensor:
    """Equation 9: (N, 32) the codes' vectors, with gradients to those, to the embeddings and to the probabilities."""
    expected = torch.zeros_like(embeddings)
    for size in sizes.unique().tolist():
        rows, table = (sizes == size).nonzero()[:, 0], vectors[codes_of(size)]
        expected = expected.index_copy(0, rows, probabilities(embeddings[rows], table, temperature) @ table.detach())
    return vectors[codes] + (expected - expected.detach()) + (embeddings - embeddings.detach())


def guide(quantized: Tensor, raw: Tensor, temperature: float) -> Tensor:
    """Equation 12: a share of the residues, as large as the temperature, skips the quantizer."""
    return torch.where(torch.rand_like(raw[:, :1]) < temperature, raw, quantized)


def scheduled_temperature(loss: float, schedule: list[tuple[float, float]]) -> float:
    """Equation 13."""
    return next((temperature for threshold, temperature in schedule if loss > threshold), schedule[-1][1])


def nearest_similarities(vectors: Tensor) -> Tensor:
    """Equation 22's terms: each of one size's unit vectors with its nearest other."""
    nearest = (vectors @ vectors.T).detach().fill_diagonal_(-2).argmax(-1)
    return (vectors * vectors[nearest]).sum(-1)
