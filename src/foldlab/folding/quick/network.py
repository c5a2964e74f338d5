"""From an alignment to distributions of torsions and distances.

The trunk works on dipeptides, or adjacent residues two by two. That makes a quarter of the pairs and an eighth of the
triangles.
"""

from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from foldlab.folding.batch import Batch
from foldlab.folding.layers import LayerNorm, Linear, unless_full
from foldlab.folding.quick import alignment
from foldlab.folding.quick.augmentation import mask_columns, swap_query
from foldlab.folding.quick.blocks import COUPLINGS, Convolution, Covariation, Outer, PairToSingle
from foldlab.folding.quick.distograms import BINS, MAP_SLOTS
from foldlab.folding.quick.mixtures import BACKBONE, SIDE_CHAIN, Mixture, output_width
from foldlab.folding.quick.restraints import Restraints
from foldlab.folding.quick.settings import Model
from foldlab.folding.triangles import TriangleMultiplication
from foldlab.structure.residues import UNKNOWN

_MAPS = MAP_SLOTS.shape[1]


class _Inputs(NamedTuple):
    single: Tensor
    """(B, 1, L, C), and 0 in the padding."""
    couplings: Tensor | None
    """(B, L, L, COUPLINGS)."""


class _Trunk(NamedTuple):
    single: Tensor
    """(B, L, C)."""
    pair: Tensor
    """(B, P, P, 2 C) of dipeptides, seen from both sides."""
    shift: int
    """1 where the first dipeptide has one residue only."""


class QuickNetwork(nn.Module):
    def __init__(self, size: Model) -> None:
        super().__init__()
        single, pair, window = size.single, size.pair, (size.pair_window, size.pair_window)
        self.size, self.dropout = size, nn.Dropout(size.dropout)
        self.columns = Linear(alignment.COLUMN_FEATURES, single)
        self.single_blocks = nn.ModuleList(
            Convolution(single, single, (1, 5), 1 + index % 2) for index in range(size.single_blocks)
        )
        self.single_to_pair_norm, self.single_to_pair = LayerNorm(single), Outer(2 * single, pair)
        if size.covariation:
            self.covariation = Covariation()
            self.couplings_to_pair = Linear(4 * COUPLINGS, pair, bias=False)
            self.couplings_to_head = Linear(COUPLINGS, size.head, bias=False)
        self.pair_blocks = nn.ModuleList(
            Convolution(pair, pair, window, 1 + (index % 3 == 1)) for index in range(size.pair_blocks)
        )
        self.triangles = nn.ModuleList(
            TriangleMultiplication(pair, size.triangle_width, outgoing=index % 2 == 0)
            for index in range(size.triangles)
        )
        self.pair_norm, self.pair_to_single = LayerNorm(pair), PairToSingle(single, pair)
        self.types = nn.Embedding(UNKNOWN + 1, single)
        self.last_block, self.single_norm = Convolution(single, 2 * single, (1, 3), 1), LayerNorm(single)
        self.single_to_head = Outer(single, size.head, product_scale=0.3)
        self.pair_to_head = nn.ModuleList(Linear(2 * pair, size.head) for _ in range(4))
        # Muon leaves matrices that start at zero to Adam, as it should only the heads.
        for weight in self.parameters():
            if weight.dim() == 2 and not weight.any():
                nn.init.normal_(weight, std=0.3 / weight.shape[1] ** 0.5)
        self.distances = Linear(size.head, _MAPS * BINS, "zero")
        self.torsions = Linear(single, output_width(BACKBONE) + output_width(SIDE_CHAIN), "zero")
        nn.init.normal_(self.torsions.bias)
        nn.init.normal_(self.types.weight, std=0.3)

    def forward(self, batch: Batch) -> Restraints:
        """The mean of the two ways to cut the chain into dipeptides."""
        inputs, (size, length) = self._inputs(batch), batch["aatype"].shape
        distances, singles = inputs.single.new_zeros(size, length, length, _MAPS, BINS), []
        for shift in (0, 1):
            trunk = self._trunk(batch, inputs, shift)
            singles.append(trunk.single)
            for row, column in product((0, 1), repeat=2):
                distances[:, row::2, column::2].add_(self._distances(inputs, trunk, row, column), alpha=0.5)
        return self._restraints(torch.stack(singles).mean(0), distances)

    def quarter(self, batch: Batch, shift: int, row: int, column: int) -> Restraints:
        """With the distances `[:, row::2, column::2]` alone. Neighbouring pairs teach nearly the same."""
        inputs = self._inputs(batch)
        trunk = self._trunk(batch, inputs, shift)
        return self._restraints(trunk.single, self._distances(inputs, trunk, row, column))

    def _inputs(self, batch: Batch) -> _Inputs:
        residues = batch["residue_mask"]
        msa = swap_query(batch["msa"], batch["msa_mask"], self.size.swaps) if self.training else batch["msa"]
        statistics = alignment.msa_statistics(msa, batch["deletions"], batch["msa_mask"])
        columns = mask_columns(statistics.columns, self.size.blanks) if self.training else statistics.columns
        single, mask = self.columns(columns)[:, None], unless_full(residues[:, None])
        for block in self.single_blocks:
            single = single + self.dropout(block(single, mask))
        couplings = self.covariation(statistics, residues) if self.size.covariation else None
        return _Inputs(single * residues[:, None, :, None], couplings)

    def _trunk(self, batch: Batch, inputs: _Inputs, shift: int) -> _Trunk:
        size, length = batch["aatype"].shape
        pad = shift, (length + shift) % 2
        single, residues = F.pad(inputs.single, (0, 0, *pad)), F.pad(batch["residue_mask"], pad)
        dipeptides = residues.view(size, -1, 2).any(-1)
        count = dipeptides.shape[1]
        joined, index = self.single_to_pair_norm(self.dropout(single)).view(size, count, -1), _arange(count, single)
        pair = self.single_to_pair(joined, joined, index - index[:, None])
        if inputs.couplings is not None:
            patches = F.pad(inputs.couplings, (0, 0, *pad, *pad)).view(size, count, 2, count, -1).transpose(2, 3)
            pair = pair + self.couplings_to_pair(patches.flatten(3))
        pair = self.pair_norm(self._refine(pair, unless_full(dipeptides)))
        # The alignment's query may have been swapped, but the side chains are the chain's own.
        single = single + F.pad(self.types(batch["aatype"].clamp(max=UNKNOWN)), (0, 0, *pad))[:, None]
        single = single + self.dropout(self.pair_to_single(single, pair, residues, dipeptides))
        single = single + self.dropout(self.last_block(single, residues[:, None]))
        own = self.single_norm(single[:, 0, shift : shift + length])
        return _Trunk(own, torch.cat([pair, pair.transpose(1, 2)], -1), shift)

    def _refine(self, pair: Tensor, dipeptides: Tensor | None) -> Tensor:
        mask = None if dipeptides is None else dipeptides[:, None] & dipeptides[..., None]
        blocks, triangles = len(self.pair_blocks), len(self.triangles)
        for index, block in enumerate(self.pair_blocks):
            pair = pair + block(pair, mask)
            for turn in range(index * triangles // blocks, (index + 1) * triangles // blocks):
                pair = pair + self.triangles[turn](pair, dipeptides)
        return pair

    def _distances(self, inputs: _Inputs, trunk: _Trunk, row: int, column: int) -> Tensor:
        single, index = trunk.single, _arange(trunk.single.shape[1], trunk.single)
        hidden = self.single_to_head(single[:, row::2], single[:, column::2], index[column::2] - index[row::2, None])
        (top, row_half), (left, column_half) = divmod(row + trunk.shift, 2), divmod(column + trunk.shift, 2)
        pair = trunk.pair[:, top : top + hidden.shape[1], left : left + hidden.shape[2]]
        hidden = hidden + self.pair_to_head[2 * row_half + column_half](pair)
        if inputs.couplings is not None:
            hidden = hidden + self.couplings_to_head(inputs.couplings[:, row::2, column::2])
        return self.distances(F.relu(hidden, inplace=True)).unflatten(-1, (_MAPS, BINS))

    def _restraints(self, single: Tensor, distances: Tensor) -> Restraints:
        backbone, side_chain = self.torsions(single).tensor_split([output_width(BACKBONE)], -1)
        return Restraints(Mixture.of(backbone), Mixture.of(side_chain), distances)


def _arange(count: int, like: Tensor) -> Tensor:
    return torch.arange(count, device=like.device)
