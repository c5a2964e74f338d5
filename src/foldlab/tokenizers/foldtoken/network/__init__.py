"""Encoder, codes and decoder together."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from foldlab.structure.residues import CA, C, N, O
from foldlab.tokenizers.foldtoken.network.blockgat import BlockGAT, perceptron, zeroed
from foldlab.tokenizers.foldtoken.network.error_correction import (
    STEP_FEATURES,
    Corrections,
    ErrorCorrector,
    WindowLayers,
    step_features,
)
from foldlab.tokenizers.foldtoken.network.frame_passing import FramePassing
from foldlab.tokenizers.foldtoken.network.graph import Featurizer, Graph
from foldlab.tokenizers.foldtoken.network.restraint_fit import DistanceRestraints, RestraintFit
from foldlab.tokenizers.foldtoken.packing import Packing
from foldlab.tokenizers.foldtoken.quantizer import CODE_WIDTH, CODES, SIZES, Adapters
from foldlab.tokenizers.foldtoken.settings import Architecture
from foldlab.tokenizers.foldtoken.step_codes import POSE_WIDTH, poses

DESCRIPTOR_WIDTH = 32
IDEAL_RESIDUE = torch.tensor([[0.0, 0.0, 0.0], [1.458, 0.0, 0.0], [2.005, 1.424, 0.0], [2.5, 1.9, 1.0]])
ERROR_THRESHOLD = -3.0
"""The log-odds above which a token is replaced, unless its record lists it as unusual."""
REPLACED_STEP_ERROR = 0.3
"""In radians, how far a replaced step may be off."""
_ADAPTER_REACH = 5.0
_BONDS, _USUAL_BOND_ERROR = (1.458, 1.525, 1.231), 0.025


class Encoding(NamedTuple):
    raw: Tensor
    """(N, width), the paper's f."""
    embeddings: Tensor
    """(N, 32) of unit length, in the space of the codes."""
    descriptors: Tensor
    """(N, 32) of unit length, alike in residues that match between relatives."""


class Decoding(NamedTuple):
    layers: list[Tensor]
    """The (N, 4, 3) atoms after each layer."""
    restraints: list[DistanceRestraints]


class Encoder(nn.Module):
    def __init__(self, size: Architecture) -> None:
        super().__init__()
        self.featurizer = Featurizer(size)
        self.layers = nn.ModuleList(
            BlockGAT(size, index + 1 < size.encoder_layers) for index in range(size.encoder_layers)
        )
        self.gate = nn.Linear(size.width, 1)

    def forward(self, graph: Graph, extra: Tensor | float) -> Tensor:
        nodes, edges = self.featurizer(graph)
        nodes, output = nodes + extra, torch.zeros_like(nodes)
        for layer in self.layers:
            nodes, edges = layer(nodes, edges, graph)
            output = output + self.gate(nodes).sigmoid() * nodes
        return output


class DecoderLayer(nn.Module):
    """The network of one round of Equation 18."""

    def __init__(self, size: Architecture) -> None:
        super().__init__()
        self.featurizer, self.norm = Featurizer(size), nn.LayerNorm(size.width)
        self.block, self.frame_passing = BlockGAT(size), FramePassing(size)

    def forward(self, state: Tensor, graph: Graph) -> tuple[Tensor, Tensor, Tensor]:
        """Atoms, nodes and edges."""
        nodes, edges = self.featurizer(graph)
        nodes, edges = self.block(self.norm(state + nodes), edges, graph)
        return self.frame_passing(nodes, edges, graph), nodes, edges


class FoldToken(nn.Module):
    """The paper's network. Without `trainable`, it has no adapters, and `table` holds the vectors that they gave."""

    table: Tensor

    def __init__(self, size: Architecture, trainable: bool = True) -> None:
        super().__init__()
        self.size = size
        self.encoder = Encoder(size)
        self.adapters = Adapters(size) if trainable else None
        self.register_buffer("table", torch.zeros(CODES, CODE_WIDTH), persistent=not trainable)
        self.to_embedding, self.from_code = nn.Linear(size.width, CODE_WIDTH), nn.Linear(CODE_WIDTH, size.width)
        self.decoder = nn.ModuleList(
            DecoderLayer(size) for _ in range(size.decoder_layers - (0 if trainable else size.dropped_layers))
        )

    def vectors(self) -> Tensor:
        """(CODES, 32) of unit length."""
        return F.normalize(self._adapted(self.adapters()), dim=-1) if self.adapters else self.table

    def encode(self, atoms: Tensor, steps: Tensor, packing: Packing) -> Encoding:
        """From (N, 4, 3) atoms and their (N, 12) steps."""
        graph = Graph.of(atoms, packing, self.size.neighbours)
        raw = self.encoder(graph, 0.0)
        embeddings = F.normalize(self.to_embedding(raw), dim=-1)
        return Encoding(raw, embeddings, embeddings)

    def decode(self, state: Tensor, packing: Packing, start: Tensor | None = None) -> Decoding:
        """From (N, width) inputs. By default all residues start in one pose, with neighbours by sequence."""
        atoms, layers = IDEAL_RESIDUE.to(state.device).expand(len(state), 4, 3) if start is None else start, []
        located_at: Tensor | None = F.pad(packing.place[:, None] * 3.8, (0, 2))
        for layer in self.decoder:
            graph = Graph.of(atoms, packing, self.size.neighbours, located_at)
            atoms, located_at = layer(state, graph)[0], None
            layers.append(atoms)
        return Decoding(layers, [])

    def _adapted(self, outputs: Tensor) -> Tensor:
        return outputs


class StepFoldToken(FoldToken):
    """The same parts, with a step for each code.

    A code's vector is its step's pose plus its adapter's output, and an embedding is the true step's pose plus the
    encoder's. So the untrained network already takes the nearest step, and learns only where to depart from that.
    """

    steps: Tensor
    """(CODES, 12)."""
    misfits: Tensor
    """(sizes,) one less the mean cosine of a true pose with its nearest code's."""

    def __init__(self, size: Architecture, trainable: bool = True) -> None:
        super().__init__(size, trainable)
        self.register_buffer("steps", torch.zeros(CODES, 12))
        self.register_buffer("misfits", torch.ones(len(SIZES)))
        self.windows = WindowLayers(STEP_FEATURES, size.window_width, 2)
        self.from_windows = nn.Linear(size.window_width, size.width)
        self.to_embedding = nn.Linear(size.width + size.window_width, CODE_WIDTH - POSE_WIDTH)
        self.to_traits = nn.Sequential(
            nn.LayerNorm(size.width),
            nn.Linear(size.width, 2 * size.width),
            *perceptron([2 * size.width, DESCRIPTOR_WIDTH]),
        )
        # These three attributes are keys of the shipped weights.
        self.mender = ErrorCorrector(size.window_width)
        self.from_mender = nn.Linear(size.window_width + 3, size.width)
        self.bending = nn.ModuleList(RestraintFit(size) for _ in self.decoder)
        self.to_denoised = zeroed(size.window_width, POSE_WIDTH)
        for adapter in self.adapters.sizes if self.adapters else ():
            for weight in list(adapter.children())[-1].parameters():
                nn.init.zeros_(weight)

    def encode(self, atoms: Tensor, steps: Tensor, packing: Packing) -> Encoding:
        graph = Graph.of(atoms, packing, self.size.neighbours)
        local = self.windows(step_features(steps), packing)
        raw = self.encoder(graph, self.from_windows(local))
        learned = self.to_embedding(torch.cat([raw, local], -1)) / 4
        denoised = F.normalize(
            poses(steps) + self.to_denoised(local) * (3 * _noise_level(atoms, packing)[:, None]), dim=-1
        )
        embeddings = F.normalize(torch.cat([denoised, learned], -1), dim=-1)
        return Encoding(raw, embeddings, F.normalize(self.to_traits(raw), dim=-1))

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
    ) -> Decoding:
        """From the (N, 4, 3) atoms that the corrected steps compose."""
        angle_errors = torch.where(replaced, REPLACED_STEP_ERROR, self.cells(sizes) * ~searched)
        drift = packing.means(angle_errors.square()).sqrt()[packing.structure]
        hints: Sequence[Tensor] = (
            replaced * 3.0,
            (drift + 1e-3).log() / 2 + 2,
            corrections.error_logits.detach().sigmoid() * 3,
        )
        state = state + self.from_mender(torch.cat([corrections.hidden, torch.stack(list(hints), -1)], -1))
        atoms, carried, decoding = start, state, Decoding([], [])
        for layer, fit in zip(self.decoder, self.bending, strict=True):
            graph = Graph.of(atoms, packing, self.size.neighbours)
            atoms, nodes, edges = layer(carried, graph)
            atoms, restraints = fit(atoms, nodes, edges, graph, angle_errors)
            carried = state + nodes
            decoding.layers.append(atoms)
            decoding.restraints.append(restraints)
        return decoding

    def _adapted(self, outputs: Tensor) -> Tensor:
        reach = self.misfits.repeat_interleave(torch.tensor(SIZES, device=outputs.device)) * _ADAPTER_REACH
        return F.pad(poses(self.steps), (0, CODE_WIDTH - POSE_WIDTH)) + outputs * reach[:, None]


def _noise_level(atoms: Tensor, packing: Packing) -> Tensor:
    """(N,) in Å, how much more a structure's bond lengths scatter than real ones do. For most it is exactly 0."""
    lengths = (atoms[:, [CA, C, O]] - atoms[:, [N, CA, C]]).norm(dim=-1)
    errors = (lengths - lengths.new_tensor(_BONDS)).abs().clamp(max=0.3).mean(-1)
    return (packing.means(errors) - _USUAL_BOND_ERROR).relu()[packing.structure]


def build_network(size: Architecture, trainable: bool = True) -> FoldToken:
    return (StepFoldToken if size.start == "steps" else FoldToken)(size, trainable)
