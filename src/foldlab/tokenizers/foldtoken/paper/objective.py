"""The paper's training: the five losses, averaged over the decoder's layers, through the stochastic quantizer."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from foldlab.base.files.arrays import Arrays
from foldlab.tokenizers.backbone import Backbone
from foldlab.tokenizers.foldtoken.inputs import Inputs
from foldlab.tokenizers.foldtoken.objective import Objective
from foldlab.tokenizers.foldtoken.packing import Packing
from foldlab.tokenizers.foldtoken.paper import quantizer
from foldlab.tokenizers.foldtoken.paper.losses import TERMS, Reconstruction, random_chain
from foldlab.tokenizers.foldtoken.paper.network import PaperNetwork
from foldlab.tokenizers.foldtoken.settings import Profile
from foldlab.tokenizers.records import SIZES
from foldlab.training.samples import Sample
from foldlab.training.step import Batch

LOSS_MEMORY = 0.9
"""Of the smoothed loss that sets the temperature."""


class PaperObjective(Objective):
    network: PaperNetwork
    smoothed_loss: Tensor

    def __init__(self, profile: Profile, backbones: Sequence[Backbone], prepared: Arrays) -> None:
        super().__init__(profile, backbones, prepared)
        self.network = PaperNetwork(profile.model, trainable=True)
        self.mean_length = float(np.mean([min(len(backbone), self.recipe.max_crop) for backbone in backbones]))
        self.register_buffer("smoothed_loss", torch.ones(()))

    def load(self, samples: Sequence[Sample]) -> Batch:
        crops, references, sizes = [], [], []
        for sample in samples:
            generator = np.random.default_rng(sample.seed)
            crops.append(crop := self._crop(sample.item, generator)[0])
            references.append(random_chain(len(crop), generator))
            sizes.append(generator.choice(SIZES, len(crop)))
        reference = torch.from_numpy(np.concatenate(references)).float()
        return {"inputs": Inputs.of(crops), "reference": reference, "sizes": torch.from_numpy(np.concatenate(sizes))}

    def forward(self, batch: Batch, step: int) -> dict[str, Tensor]:
        network, sizes, inputs = self.network, batch["sizes"], batch["inputs"].to(batch["sizes"].device)
        packing, vectors = Packing.of(inputs.layouts, sizes.device), network.vectors()
        temperature = quantizer.scheduled_temperature(self.smoothed_loss.item(), self.recipe.temperatures)
        raw, embeddings = network.encode(inputs.atoms, packing)
        codes = quantizer.choose(embeddings, vectors, sizes, temperature)
        quantized = quantizer.quantize(embeddings, vectors, sizes, codes, temperature)
        layers = network.decode(quantizer.guide(network.from_code(quantized), raw, temperature), packing)
        errors = Reconstruction(inputs.atoms, batch["reference"], packing, network.size.neighbours)(layers)
        loss = (errors.sum(1).mean(0) * packing.sizes).mean() / self.mean_length
        terms = dict(zip(TERMS, errors.detach().mean(0) @ (packing.sizes / packing.sizes.sum()), strict=True))
        terms["reconstruction"] = torch.stack(list(terms.values())).sum()
        self.smoothed_loss = self.smoothed_loss.lerp(terms["reconstruction"], 1 - LOSS_MEMORY)
        if self.recipe.diversity_weight:
            similarities = [quantizer.nearest_similarities(part).mean() for part in vectors.split(SIZES)]
            terms["similarity"] = torch.stack(similarities).mean()
            loss = loss + self.recipe.diversity_weight * terms["similarity"]
        return {"loss": loss, "temperature": loss.new_tensor(temperature), **terms}

    @torch.no_grad()
    def inference_state(self) -> dict[str, Tensor]:
        """With a table in place of the adapters."""
        return super().inference_state() | {"table": self.network.vectors()}
