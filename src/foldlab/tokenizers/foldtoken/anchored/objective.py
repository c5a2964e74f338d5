"""What training minimises."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from foldlab.base.files.arrays import Arrays
from foldlab.structure.residues import CA, N
from foldlab.tokenizers.backbone import Backbone, Layout
from foldlab.tokenizers.foldtoken.anchored import codes
from foldlab.tokenizers.foldtoken.anchored.anchors import anchor_axes, bounding_box
from foldlab.tokenizers.foldtoken.anchored.examples import Example, draw_relative
from foldlab.tokenizers.foldtoken.anchored.network import AnchoredNetwork
from foldlab.tokenizers.foldtoken.anchored.relatives import find_relatives
from foldlab.tokenizers.foldtoken.anchored.solver import Evidence, Solution, StepStatistics, solve
from foldlab.tokenizers.foldtoken.anchored.start import Start
from foldlab.tokenizers.foldtoken.anchored.step_tree import fit_step_tree, step_matrices, step_moments, to_code_space
from foldlab.tokenizers.foldtoken.inputs import Inputs
from foldlab.tokenizers.foldtoken.objective import Objective
from foldlab.tokenizers.foldtoken.packing import Packing, gather
from foldlab.tokenizers.foldtoken.settings import Profile
from foldlab.training.samples import Sample
from foldlab.training.step import Batch

DESCRIPTOR_SHARPNESS = 10.0
MOMENT_MEMORY = 0.99
WEIGHTS = {"bonds": 0.2, "commitment": 0.1, "descriptors": 0.3}


class AnchoredObjective(Objective):
    network: AnchoredNetwork

    def __init__(self, profile: Profile, backbones: Sequence[Backbone], prepared: Arrays) -> None:
        super().__init__(profile, backbones, prepared)
        self.network, self.relatives = AnchoredNetwork(profile.model), prepared["relatives"]
        self.network.load_state_dict(
            {name: torch.tensor(prepared[name]) for name in ("paths", "centres", "moments")}, False
        )

    @staticmethod
    def prepare(backbones: Sequence[Backbone], seed: int) -> Arrays:
        return fit_step_tree(backbones, seed) | {"relatives": np.ascontiguousarray(find_relatives(backbones).T)}

    def load(self, samples: Sequence[Sample]) -> Batch:
        crops, drawn = [], []
        for sample in samples:
            generator, relative = np.random.default_rng(sample.seed), None
            crop, start = self._crop(sample.item, generator)
            if generator.random() < self.recipe.compared_share:
                residues = range(start, start + len(crop))
                relative = draw_relative(self.backbones, self.relatives, sample.item, residues, generator)
            crops.append(inputs := Inputs.of([crop]))
            drawn.append(Example.draw(inputs.atoms.double().numpy(), relative, generator))
        return {
            "layouts": [one.layouts[0] for one in crops],
            "truth": torch.from_numpy(np.concatenate([one.atoms for one in drawn])).float(),
            "steps": torch.cat([one.steps for one in crops]),
            "directions": torch.eye(3)[np.concatenate([anchor_axes(len(one.atoms)) for one in drawn])],
            "drawn": drawn,
        }

    def forward(self, batch: Batch, step: int) -> dict[str, Tensor]:
        network, truth, drawn = self.network, batch["truth"], batch["drawn"]
        packing, statistics = Packing.of(batch["layouts"], truth.device), network.statistics()
        embeddings, anchors = network.embed(truth, batch["steps"], batch["directions"], packing)
        costs, matrices = network.costs(embeddings), step_matrices(batch["steps"])
        chosen = costs.argmin(-1)
        parts = (values.detach().cpu().split(packing.lengths) for values in (chosen, anchors))
        solved_crop = partial(_solved, statistics, network.paths.cpu().numpy())
        middles, solved = zip(*map(solved_crop, drawn, batch["layouts"], *parts, strict=True), strict=True)
        start = Start.of(solved, truth.device)
        truth = truth - truth.new_tensor(np.array(middles))[packing.structure, None]
        rounds = network.decode(gather(network.node_states(statistics), start.nodes), start, packing)
        is_right = torch.as_tensor(np.concatenate([one.damage == 0 for one in drawn]), device=truth.device)
        steps = self._expected_steps(costs, statistics, drawn)
        rounds[-1] = rounds[-1] + start.gradient_path(steps * is_right[:, None], anchors * is_right)
        # The solver's statistics follow the encoder's choices.
        network.moments.lerp_(step_moments(matrices, chosen), 1 - MOMENT_MEMORY)

        first, *errors = (_cost(atoms, truth, packing) for atoms in (start.atoms, *rounds))
        gains = ((torch.stack(errors) - first) * packing.sizes).sum(-1) / len(truth)
        terms = {
            "bonds": _bond_errors(rounds[-1], truth, packing).mean(),
            "commitment": (embeddings - to_code_space(matrices)).square().sum(-1).mean(),
            **self._descriptor_loss(rounds[-1].detach(), batch, packing),
        }
        loss = gains[-1] + gains.mean() / 2 + sum(WEIGHTS[name] * term for name, term in terms.items())
        return {"loss": loss, "error_over_solver": (gains[-1] / 2).exp(), **terms}

    def _expected_steps(self, costs: Tensor, statistics: StepStatistics, drawn: Sequence[Example]) -> Tensor:
        """(N, 12) over the codes' probabilities, by which a gradient reaches the encoder, as in Equation 9."""
        depths = codes.step_depths(np.concatenate([one.sizes for one in drawn]))
        nodes = self.network.paths[torch.as_tensor(depths, device=costs.device)]
        chances = (-costs / self.recipe.temperatures[-1][1]).log_softmax(-1).clamp(min=-30).exp()
        means = costs.new_tensor(statistics.means).flatten(1)
        return chances.new_zeros(len(nodes), len(means)).scatter_add(1, nodes, chances) @ means

    def _descriptor_loss(self, decoded: Tensor, batch: Batch, packing: Packing) -> dict[str, Tensor]:
        """Decoded crops against true relatives, as `search` compares stored tokens with a query."""
        parts = zip(batch["drawn"], batch["layouts"], decoded.double().cpu().split(packing.lengths), strict=True)
        compared = [(Backbone(layout, atoms.numpy()), *one.relative) for one, layout, atoms in parts if one.relative]
        if not compared:
            return {}
        crops, relatives, matches = zip(*compared, strict=True)
        inputs, lengths = (
            Inputs.of(crops + relatives).to(decoded.device),
            np.array([[*map(len, crops)], [*map(len, relatives)]]),
        )
        described = self.network.describe(inputs.atoms, inputs.steps, Packing.of(inputs.layouts, decoded.device))
        first, second = described.split(lengths.sum(1).tolist())
        pairs = np.concatenate([*map(np.add, matches, (lengths.cumsum(1) - lengths).T, strict=True)])
        own, other = torch.as_tensor(pairs.T, device=decoded.device)
        # Each matched residue must pick its mate among all residues of the other side.
        forth = F.cross_entropy(first[own] @ second.T * DESCRIPTOR_SHARPNESS, other)
        back = F.cross_entropy(second[other] @ first.T * DESCRIPTOR_SHARPNESS, own)
        return {"descriptors": (forth + back) / 2}


def _solved(
    statistics: StepStatistics, paths: np.ndarray, drawn: Example, layout: Layout, leaves: Tensor, anchors: Tensor
) -> tuple[np.ndarray, tuple[Evidence, np.ndarray, Solution]]:
    """The middle of one crop's box, and what the solver makes of its tokens."""
    axes, (middle, scales) = anchor_axes(len(anchors)), bounding_box(anchors.numpy())
    scales, sizes = scales * drawn.widening, drawn.sizes
    tokens = codes.to_tokens(paths, leaves.numpy(), (anchors.numpy() - middle[axes]) / scales[axes], sizes)
    evidence = Evidence(*codes.from_tokens((tokens + drawn.damage) % sizes, sizes), layout.segment_lengths)
    return middle, (evidence, scales, solve(statistics, evidence, scales))


def _bond_errors(atoms: Tensor, truth: Tensor, packing: Packing) -> Tensor:
    """(N,) in Å, over the distances among a residue's atoms and the next N and CA."""
    following, is_bonded = packing.along([1])
    first, second = torch.triu_indices(6, 6, 1, device=atoms.device)

    def distances(values: Tensor) -> Tensor:
        points = torch.cat([values, gather(values, following[:, 0])[:, N : CA + 1]], 1)
        return ((points[:, first] - points[:, second]).square().sum(-1) + 1e-4).sqrt()

    return ((distances(atoms) - distances(truth)).abs() * (is_bonded | (second < 4))).mean(-1)


def _cost(atoms: Tensor, truth: Tensor, packing: Packing) -> Tensor:
    """(B,) logarithms, so that each crop counts by the share of its error that is removed, whatever its size."""
    return packing.means((atoms - truth).square().sum(-1).mean(-1) + 1e-3).log()
