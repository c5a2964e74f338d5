"""The paper's parts, with a step for each code."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from foldlab.structure.residues import CA, C, N, O
from foldlab.tokenizers.foldtoken.composed.error_correction import Corrections, ErrorCorrector
from foldlab.tokenizers.foldtoken.composed.restraint_fit import RestraintFit
from foldlab.tokenizers.foldtoken.inputs import Inputs
from foldlab.tokenizers.foldtoken.layers.graph import Graph
from foldlab.tokenizers.foldtoken.layers.stacks import DecoderLayer, Encoder, descriptor_head
from foldlab.tokenizers.foldtoken.layers.windows import POSE_WIDTH, STEP_FEATURES, WindowLayers, poses, step_features
from foldlab.tokenizers.foldtoken.packing import Packing
from foldlab.tokenizers.foldtoken.paper.quantizer import CODE_WIDTH, CODES, SIZES
from foldlab.tokenizers.foldtoken.settings import Architecture

REPLACED_STEP_ERROR = 0.3
"""In radians, how far a replaced step may be off."""
_BONDS, _USUAL_BOND_ERROR = (1.458, 1.525, 1.231), 0.025


class ComposedNetwork(nn.Module):
    table: Tensor
    """(CODES, 32) unit vectors, which begin with the poses of the codes' steps."""
    steps: Tensor
    """(CODES, 12)."""
    misfits: Tensor
    """(sizes,) one less the mean cosine of a true pose with its nearest code's."""

    def __init__(self, size: Architecture) -> None:
        super().__init__()
        self.size = size
        self.register_buffer("table", torch.zeros(CODES, CODE_WIDTH))
        self.register_buffer("steps", torch.zeros(CODES, 12))
        self.register_buffer("misfits", torch.ones(len(SIZES)))
        self.encoder = Encoder(size)
        self.to_embedding = nn.Linear(size.width + size.window_width, CODE_WIDTH - POSE_WIDTH)
        self.from_code = nn.Linear(CODE_WIDTH, size.width)
        self.decoder = nn.ModuleList(DecoderLayer(size) for _ in range(size.decoder_layers - size.dropped_layers))
        self.windows = WindowLayers(STEP_FEATURES, size.window_width, 2)
        self.from_windows = nn.Linear(size.window_width, size.width)
        self.to_traits = descriptor_head(size.width)
        self.mender = ErrorCorrector(size.window_width)
        self.from_mender = nn.Linear(size.window_width + 3, size.width)
        self.bending = nn.ModuleList(RestraintFit(size) for _ in self.decoder)
        self.to_denoised = nn.Linear(size.window_width, POSE_WIDTH)

    def encode(self, inputs: Inputs, packing: Packing) -> tuple[Tensor, Tensor]:
        """(N, 32) embeddings in the space of the codes, and (N, 32) descriptors for `search`."""
        atoms, steps = inputs.atoms, inputs.steps
        graph = Graph.of(atoms, packing, self.size.neighbours)
        local = self.windows(step_features(steps), packing)
        raw = self.encoder(graph, self.from_windows(local))
        learned = self.to_embedding(torch.cat([raw, local], -1)) / 4
        denoised = F.normalize(
            poses(steps) + self.to_denoised(local) * (3 * _noise_level(atoms, packing)[:, None]), dim=-1
        )
        embeddings = F.normalize(torch.cat([denoised, learned], -1), dim=-1)
        return embeddings, F.normalize(self.to_traits(raw), dim=-1)

    def cells(self, sizes: Tensor) -> Tensor:
        """(N,) in radians, how far about each axis a true step lies from its nearest code of these sizes."""
        return self.misfits[(sizes // SIZES[0]).log2().round().long()].sqrt()

    def read(self, codes: Tensor, sizes: Tensor, searched: Tensor, packing: Packing) -> Corrections:
        steps = self.steps[codes]
        hidden = self.mender.hidden(steps, sizes, searched, packing)
        return self.mender.read(hidden, steps, self.cells(sizes), self.steps[: SIZES[0]].mean(0))

    def corrected_steps(self, corrections: Corrections, codes: Tensor, searched: Tensor, replaced: Tensor) -> Tensor:
        """A searched token stays exactly as it is, since later ones were chosen to make up for its error."""
        kept = torch.where(searched[:, None], self.steps[codes], corrections.refined)
        return torch.where(replaced[:, None], corrections.replacement, kept)

    def refine(
        self,
        state: Tensor,
        packing: Packing,
        start: Tensor,
        corrections: Corrections,
        sizes: Tensor,
        searched: Tensor,
        replaced: Tensor,
    ) -> Tensor:
        """From the (N, 4, 3) atoms that the corrected steps compose."""
        angle_errors = torch.where(replaced, REPLACED_STEP_ERROR, self.cells(sizes) * ~searched)
        drift = packing.means(angle_errors.square()).sqrt()[packing.structure]
        hints: Sequence[Tensor] = (
            replaced * 3.0,
            (drift + 1e-3).log() / 2 + 2,
            corrections.error_logits.sigmoid() * 3,
        )
        state = state + self.from_mender(torch.cat([corrections.hidden, torch.stack(list(hints), -1)], -1))
        atoms, carried = start, state
        for layer, fit in zip(self.decoder, self.bending, strict=True):
            graph = Graph.of(atoms, packing, self.size.neighbours)
            atoms, nodes, edges = layer(carried, graph)
            atoms = fit(atoms, nodes, edges, graph, angle_errors)
            carried = state + nodes

        return atoms


def _noise_level(atoms: Tensor, packing: Packing) -> Tensor:
    """(N,) in Å, how much more a structure's bond lengths scatter than real ones do. For most it is exactly 0."""
    lengths = (atoms[:, [CA, C, O]] - atoms[:, [N, CA, C]]).norm(dim=-1)
    errors = (lengths - lengths.new_tensor(_BONDS)).abs().clamp(max=0.3).mean(-1)
    return (packing.means(errors) - _USUAL_BOND_ERROR).relu()[packing.structure]
