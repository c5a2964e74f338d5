"""What training minimises."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from foldlab.structure.residues import CA
from foldlab.tokenizers.foldtoken import quantizer
from foldlab.tokenizers.foldtoken.inputs import Inputs
from foldlab.tokenizers.foldtoken.network import ERROR_THRESHOLD, Encoding, FoldToken, StepFoldToken
from foldlab.tokenizers.foldtoken.network.restraint_fit import DistanceRestraints
from foldlab.tokenizers.foldtoken.packing import Packing, gather
from foldlab.tokenizers.foldtoken.quantizer import SIZES, codes_of, first_code
from foldlab.tokenizers.foldtoken.settings import Training
from foldlab.tokenizers.foldtoken.step_codes import POSE_WIDTH, CodeSearch, compose, poses
from foldlab.tokenizers.foldtoken.training.losses import TERMS, Reconstruction
from foldlab.training.step import Batch

LOSS_MEMORY = 0.9
"""Of the smoothed loss that sets the temperature."""
SEARCH_WIDTH = 12
CORRUPTION_RATE, EXPECTED_RATE = 0.08, 0.01
"""The shares of wrong tokens that the error corrector trains on, and that its odds are stated for."""
DESCRIPTOR_SHARPNESS = 10.0
ACCURACY_WEIGHT = 0.3
"""Of a token's misfit against its survival under noise, at 32 codes. It doubles with the size."""
WEIGHTS = {
    "contacts": 0.5,
    "error_logits": 5.0,
    "replacement": 1.0,
    "refinement": 0.5,
    "denoising": 10.0,
    "choice": 1.0,
    "descriptors": 0.3,
}
_LOSS_FLOOR = 2e-5
_CHOICE_CELLS = 1 << 16

Terms = dict[str, Tensor]


class Objective(nn.Module):
    """The paper's: the five losses, averaged over the decoder's layers, through the stochastic quantizer."""

    smoothed_loss: Tensor

    def __init__(self, network: FoldToken, recipe: Training, mean_length: float) -> None:
        super().__init__()
        self.network, self.recipe, self.mean_length = network, recipe, mean_length
        self.register_buffer("smoothed_loss", torch.ones(()))

    def forward(self, batch: Batch, step: int) -> Terms:
        inputs = batch["inputs"].to(batch["sizes"].device)
        packing, vectors = Packing.of(inputs.layouts, inputs.atoms.device), self.network.vectors()
        temperature = quantizer.scheduled_temperature(self.smoothed_loss.item(), self.recipe.temperatures)
        layers, extra = self._reconstruct(batch, inputs, packing, vectors, temperature)
        errors = Reconstruction(inputs.atoms, batch["reference"], packing, self.network.size.neighbours)(layers)
        loss = (self._cost(errors.sum(1)).mean(0) * packing.sizes).mean() / self.mean_length
        terms = dict(zip(TERMS, errors.detach().mean(0) @ (packing.sizes / packing.sizes.sum()), strict=True))
        reconstruction = torch.stack(list(terms.values())).sum()
        self.smoothed_loss = self.smoothed_loss.lerp(reconstruction, 1 - LOSS_MEMORY)
        if self.recipe.diversity_weight:
            extra["similarity"] = torch.stack(
                [quantizer.nearest_similarities(part).mean() for part in vectors.split(SIZES)]
            ).mean()
        weights = WEIGHTS | {"similarity": self.recipe.diversity_weight}
        loss = loss + sum(weights[name] * term for name, term in extra.items())
        return {
            "loss": loss,
            "reconstruction": reconstruction,
            "temperature": loss.new_tensor(temperature),
            **terms,
            **extra,
        }

    def _cost(self, errors: Tensor) -> Tensor:
        return errors

    def _state(self, encoding: Encoding, vectors: Tensor, sizes: Tensor, codes: Tensor, temperature: float) -> Tensor:
        quantized = quantizer.quantize(encoding.embeddings, vectors, sizes, codes, temperature)
        return quantizer.guide(self.network.from_code(quantized), encoding.raw, temperature)

    def _reconstruct(
        self, batch: Batch, inputs: Inputs, packing: Packing, vectors: Tensor, temperature: float
    ) -> tuple[list[Tensor], Terms]:
        encoding = self.network.encode(inputs.atoms, inputs.steps, packing)
        codes = quantizer.choose(encoding.embeddings, vectors, batch["sizes"], temperature)
        return self.network.decode(
            self._state(encoding, vectors, batch["sizes"], codes, temperature), packing
        ).layers, {}


class StepObjective(Objective):
    """The same from a composed start, with searched and wrong tokens, and a direct loss for each added part."""

    network: StepFoldToken

    def __init__(self, network: StepFoldToken, recipe: Training, mean_length: float) -> None:
        super().__init__(network, recipe, mean_length)
        self.search = CodeSearch(network.steps)

    def _cost(self, errors: Tensor) -> Tensor:
        """Starts are from 0.1 to 20 Å off, and each should count by the share of its error that is removed."""
        return (errors + _LOSS_FLOOR).log()

    def _reconstruct(
        self, batch: Batch, inputs: Inputs, packing: Packing, vectors: Tensor, temperature: float
    ) -> tuple[list[Tensor], Terms]:
        network, sizes, searched, wrong = self.network, batch["sizes"], batch["searched"], batch["wrong"]
        encoding = network.encode(inputs.atoms, inputs.steps, packing)
        right = self._codes(encoding, vectors, inputs, sizes, searched, temperature)
        codes = _damaged(right, sizes, wrong)
        corrections = network.read(codes, sizes, searched, packing)
        # A record lists the right tokens that the corrector would replace, so only wrong ones are ever replaced.
        replaced = wrong & (corrections.error_logits > ERROR_THRESHOLD)
        atoms = compose(
            network.corrected_steps(corrections, codes, searched, replaced),
            [start for start, _ in inputs.segments],
            packing.segment_lengths,
        )
        start = inputs.atoms.new_tensor(packing.centred(atoms))
        state = self._state(encoding, vectors, sizes, codes, temperature)
        decoding = network.refine(state, packing, start, corrections, sizes, searched, replaced)
        is_fitted = packing.means((replaced | ~searched).float())[packing.structure] > 0
        terms = {
            "contacts": torch.stack(
                [_contact_loss(restraints, inputs.atoms[:, CA], is_fitted) for restraints in decoding.restraints]
            ).mean(),
            "refinement": _mean(
                _step_errors(corrections.refined, inputs.steps) / network.cells(sizes), ~searched & ~wrong
            ),
        }
        terms |= self._correction_losses(right, sizes, searched, inputs.steps, packing)
        return decoding.layers, terms | self._encoder_losses(encoding, vectors, inputs.steps, batch)

    def _codes(
        self, encoding: Encoding, vectors: Tensor, inputs: Inputs, sizes: Tensor, searched: Tensor, temperature: float
    ) -> Tensor:
        codes = quantizer.choose(encoding.embeddings, vectors, sizes, temperature)
        flags = searched.cpu().split([len(units) for _, units in inputs.segments])
        if segments := [segment for segment, flag in zip(inputs.segments, flags, strict=True) if flag[0]]:
            self.search.set_vectors(vectors)
            embeddings = encoding.embeddings[searched] * self.network.size.search_penalty
            codes[searched] = self.search.codes(segments, embeddings, sizes[searched], SEARCH_WIDTH)
        return codes

    def _correction_losses(
        self, right: Tensor, sizes: Tensor, searched: Tensor, steps: Tensor, packing: Packing
    ) -> Terms:
        """On a copy with many more wrong tokens than a decoder could bear."""
        wrong = torch.rand_like(steps[:, 0]) < CORRUPTION_RATE
        corrections = self.network.read(_damaged(right, sizes, wrong), sizes, searched, packing)
        shift = math.log(CORRUPTION_RATE / (1 - CORRUPTION_RATE) * (1 - EXPECTED_RATE) / EXPECTED_RATE)
        wanted = torch.where(searched[:, None], self.network.steps[right], steps)
        return {
            "error_logits": F.binary_cross_entropy_with_logits(corrections.error_logits + shift, wrong.float()),
            "replacement": _mean(_step_errors(corrections.replacement, wanted), wrong),
        }

    def _encoder_losses(self, encoding: Encoding, vectors: Tensor, steps: Tensor, batch: Batch) -> Terms:
        if batch["partners"] is None:
            return {}
        partners, related, noisy_pairs, terms = (
            batch["partners"].to(steps.device),
            batch["related"],
            batch["noisy_pairs"],
            {},
        )
        other = self.network.encode(partners.atoms, partners.steps, Packing.of(partners.layouts, steps.device))
        if len(related):
            terms["descriptors"] = (
                _retrieval_loss(encoding.descriptors, other.descriptors, related)
                + _retrieval_loss(other.descriptors, encoding.descriptors, related.flip(1))
            ) / 2
        if len(noisy_pairs):
            own, copy = noisy_pairs[torch.randperm(len(noisy_pairs), device=steps.device)].T
            denoised = F.normalize(other.embeddings[copy, :POSE_WIDTH], dim=-1)
            terms["denoising"] = (denoised - poses(steps[own])).norm(dim=-1).mean()
            terms["choice"] = self._choice_loss(
                encoding.embeddings[own], other.embeddings[copy], vectors, poses(steps[own])
            )
        return terms

    def _choice_loss(self, clean: Tensor, noisy: Tensor, vectors: Tensor, true_poses: Tensor) -> Tensor:
        """A token's step should be near the true one, and noise should not change the token."""
        loss, code_poses = clean.new_zeros(()), poses(self.network.steps)
        for size, misfit in zip(SIZES, self.network.misfits, strict=True):
            rows, table = slice(_CHOICE_CELLS // size), vectors[codes_of(size)].T / (misfit / 4)
            chosen, again = (quantizer.sharp_softmax(embeddings[rows] @ table) for embeddings in (clean, noisy))
            error = (1 - ((chosen @ code_poses[codes_of(size)]) * true_poses[rows]).sum(-1)).mean() / misfit
            loss = loss + ACCURACY_WEIGHT * error - (chosen * again).sum(-1).mean() * SIZES[0] / size
        return loss


def build_objective(network: FoldToken, *arguments: Any) -> Objective:
    return StepObjective(network, *arguments) if isinstance(network, StepFoldToken) else Objective(network, *arguments)


def _mean(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask).sum() / mask.sum().clamp(min=1)


def _damaged(codes: Tensor, sizes: Tensor, wrong: Tensor) -> Tensor:
    return torch.where(wrong, first_code(sizes) + torch.randint_like(codes, SIZES[-1]) % sizes, codes)


def _step_errors(steps: Tensor, wanted: Tensor) -> Tensor:
    """(N,) about the angle between them, and a little for their atoms."""
    return (poses(steps) - poses(wanted)).norm(dim=-1) + 0.1 * (steps - wanted).norm(dim=-1)


def _contact_loss(restraints: DistanceRestraints, true_ca: Tensor, counted: Tensor) -> Tensor:
    """The Laplace likelihood of the true distances."""
    true = (gather(true_ca, restraints.graph.neighbours) - true_ca[:, None]).norm(dim=-1)
    losses = (restraints.distances - true).abs() * (-restraints.log_errors).exp() + restraints.log_errors
    return _mean(losses[:, 1:], restraints.graph.mask[:, 1:] & counted[:, None])


def _retrieval_loss(queries: Tensor, targets: Tensor, pairs: Tensor) -> Tensor:
    """Each matched residue must pick its mate among all residues of the other side."""
    return F.cross_entropy(queries[pairs[:, 0]] @ targets.T * DESCRIPTOR_SHARPNESS, pairs[:, 1])
