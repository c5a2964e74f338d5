"""The triangular multiplicative update of a (B, L, L, C) pair representation."""

from torch import Tensor, nn

from foldlab.folding.layers import LayerNorm, Linear, by_rows, channels_first, channels_last, gated


class TriangleMultiplication(nn.Module):
    """Algorithms 11 (outgoing edges) and 12 (incoming)."""

    def __init__(self, pair: int, width: int, outgoing: bool) -> None:
        super().__init__()
        self.outgoing = outgoing
        self.norm = LayerNorm(pair)
        self.edges, self.edge_gates = Linear(pair, width, "lecun", "lecun"), Linear(pair, width, "gate", "gate")
        self.product_norm = LayerNorm(width)
        self.gate = Linear(pair, pair, "gate")
        self.output = Linear(width, pair, "zero")

    def forward(self, pair: Tensor, residues: Tensor | None) -> Tensor:
        x = self.norm(pair)
        edges = channels_first(by_rows(lambda part: gated(self.edges(part), self.edge_gates(part)), x))
        if residues is not None:
            edges = edges * (residues[:, None, :, None] & residues[:, None, None])
        left, right = edges.chunk(2, 1)
        product = left @ right.mT if self.outgoing else left.mT @ right
        del edges, left, right
        return by_rows(self._project, channels_last(product), x)

    def _project(self, product: Tensor, x: Tensor) -> Tensor:
        return gated(self.output(self.product_norm(product)), self.gate(x))
