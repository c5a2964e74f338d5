"""One chain's energy as a function of its torsions, from the network's restraints."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from foldlab.folding.quick.descent.energies import clash_energy, distance_energy, mixture_energy
from foldlab.folding.quick.descent.kinematics import TorsionTree, solve_inertia, torsion_gradient, turn
from foldlab.folding.quick.distograms import ALPHA_MAP, BETA_MAP, BINS, CENTRES, MAP_SLOTS
from foldlab.folding.quick.mixtures import BACKBONE, SIDE_CHAIN, Mixture
from foldlab.folding.quick.restraints import Restraints
from foldlab.folding.quick.settings import Descent
from foldlab.geometry.building import build_chain
from foldlab.geometry.measuring import TORSIONS
from foldlab.structure.residues import CHI_EXISTS, RADII

OMEGA_CONCENTRATION = 80.0
"""Of a peptide bond about trans: a spread of about 6°."""
STIFFNESS = np.array([OMEGA_CONCENTRATION, 15, 15, 10, 10, 5, 5])
"""About how sharply each torsion's own energy curves."""
NEAR, TOLERANCES = 15.0, np.array([1, 2, 4], np.float32)
"""In Å. A distance is rewarded for being about as close as lDDT asks."""
_MIN_PROBABILITY = 1e-3
_PAIRS_AT_ONCE = 1 << 16


class Conformation(NamedTuple):
    angles: np.ndarray
    """(7 L,) in radians."""
    energy: float
    gradient: np.ndarray
    atoms: np.ndarray
    motions: np.ndarray


class Potential:
    def __init__(self, restraints: Restraints, aatype: Tensor, settings: Descent) -> None:
        """For a batch of one chain, on the CPU."""
        types, torsions = aatype[0].numpy(), restraints.torsions()
        self._tree, self._first = TorsionTree.of(build_chain(torsions, aatype)[0].numpy(), types), to_angles(torsions)
        self._radii, self._stiffness = RADII[types], np.tile(STIFFNESS, len(types))
        self._priors = [
            (BACKBONE, *_prior(restraints.backbone, np.ones((len(types), 2), bool))),
            (SIDE_CHAIN, *_prior(restraints.side_chain, CHI_EXISTS[types])),
        ]
        self._distance_potentials = [
            _distance_potentials(restraints, types, which, settings) for which in (BETA_MAP, ALPHA_MAP)
        ]

    def evaluate(self, angles: np.ndarray, clash: float) -> Conformation:
        """With no weight on clashes the chain passes through itself, and only its backbone and CB count."""
        atoms, motions = turn(self._tree, angles - self._first)
        forces = np.zeros_like(atoms)
        if clash:
            energy = sum(distance_energy(atoms, *potentials, forces) for potentials in self._distance_potentials)
            energy += clash_energy(atoms, self._radii, clash, forces)
        else:
            # CB stands in for CA too.
            energy = 2 * distance_energy(atoms, *self._distance_potentials[BETA_MAP], forces)
            forces *= 2
        gradient = torsion_gradient(self._tree, atoms, motions, forces)
        by_residue, slopes = angles.reshape(-1, TORSIONS), gradient.reshape(-1, TORSIONS)
        for part, log_scales, vectors in self._priors[: None if clash else 1]:
            energy += mixture_energy(by_residue[:, part], log_scales, vectors, slopes[:, part])
        energy += OMEGA_CONCENTRATION * (1 + np.cos(by_residue[:, 0])).sum()
        slopes[:, 0] -= OMEGA_CONCENTRATION * np.sin(by_residue[:, 0])
        return Conformation(angles, energy, gradient, atoms, motions)

    def precondition(self, conformation: Conformation, torques: np.ndarray, mass: float) -> np.ndarray:
        return solve_inertia(self._tree, conformation.atoms, conformation.motions, torques, self._stiffness, mass)


def to_angles(torsions: Tensor) -> np.ndarray:
    return torch.atan2(*torsions.double().unbind(-1)).numpy().ravel()


def _prior(mixture: Mixture, exists: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mask = torch.from_numpy(exists)[None]
    return mixture.log_scales(mask)[0].numpy(), (mixture.vectors * mask[:, :, None, :, None])[0].numpy()


def _distance_potentials(
    restraints: Restraints, aatype: np.ndarray, which: int, settings: Descent
) -> tuple[np.ndarray, np.ndarray]:
    """(L,) slots, and (BINS, P) the energy of each pair at each distance."""
    logits, closeness = restraints.distances[0, :, :, which], torch.from_numpy(_closeness())
    pairs = torch.triu_indices(len(aatype), len(aatype), 2)
    tables = torch.empty(BINS, pairs.shape[1])
    for (i, j), part in zip(pairs.split(_PAIRS_AT_ONCE, 1), tables.split(_PAIRS_AT_ONCE, 1), strict=True):
        probabilities = (logits[i, j].softmax(-1) + logits[j, i].softmax(-1)) / 2
        negative_log = -(probabilities + _MIN_PROBABILITY).log()
        # The last bin is open, so it must not push a pair further and further apart.
        negative_log[:, -1] = negative_log[:, -2]
        part.copy_((settings.likelihood * negative_log - settings.closeness * probabilities @ closeness).T)
    tables[-1].clamp_(min=tables[-2])
    return MAP_SLOTS[aatype, which], tables.numpy()


def _closeness() -> np.ndarray:
    """(BINS, BINS) a smooth lDDT of each distance, for each true one."""
    true, errors = CENTRES[:, None], np.abs(CENTRES[:, None] - CENTRES)
    return (1 / (1 + (errors[..., None] / TOLERANCES) ** 2)).mean(-1) / (1 + np.exp(true - NEAR))
