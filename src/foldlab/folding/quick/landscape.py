"""One chain's energy as a function of its torsions, from the network's beliefs about it."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from foldlab.folding.quick.beliefs import Beliefs
from foldlab.folding.quick.distograms import ALPHA_MAP, BETA_MAP, BINS, CENTRES, MAP_SLOTS
from foldlab.folding.quick.energies import clash_energy, distance_energy, mixture_energy
from foldlab.folding.quick.kinematics import Tree, least_motion, torsion_gradient, turn
from foldlab.folding.quick.mixtures import BACKBONE, SIDE_CHAIN, Mixture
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
_SMALLEST_CHANCE = 1e-3
_PAIRS_AT_ONCE = 1 << 16


class Point(NamedTuple):
    angles: np.ndarray
    """(7 L,) in radians."""
    energy: float
    gradient: np.ndarray
    atoms: np.ndarray
    motions: np.ndarray


class Landscape:
    def __init__(self, beliefs: Beliefs, aatype: Tensor, settings: Descent) -> None:
        """For a batch of one chain, on the CPU."""
        types, torsions = aatype[0].numpy(), beliefs.torsions()
        self._tree, self._first = Tree.of(build_chain(torsions, aatype)[0].numpy(), types), to_angles(torsions)
        self._radii, self._stiffness = RADII[types], np.tile(STIFFNESS, len(types))
        self._priors = [
            (BACKBONE, *_prior(beliefs.backbone, np.ones((len(types), 2), bool))),
            (SIDE_CHAIN, *_prior(beliefs.side_chain, CHI_EXISTS[types])),
        ]
        self._restraints = [_restraints(beliefs, types, which, settings) for which in (BETA_MAP, ALPHA_MAP)]

    def at(self, angles: np.ndarray, clash: float) -> Point:
        """With no weight on clashes the chain passes through itself, and only its backbone and CB count."""
        atoms, motions = turn(self._tree, angles - self._first)
        forces = np.zeros_like(atoms)
        if clash:
            energy = sum(distance_energy(atoms, *restraints, forces) for restraints in self._restraints)
            energy += clash_energy(atoms, self._radii, clash, forces)
        else:
            # CB stands in for CA too.
            energy = 2 * distance_energy(atoms, *self._restraints[BETA_MAP], forces)
            forces *= 2
        gradient = torsion_gradient(self._tree, atoms, motions, forces)
        by_residue, slopes = angles.reshape(-1, TORSIONS), gradient.reshape(-1, TORSIONS)
        for part, log_scales, vectors in self._priors[: None if clash else 1]:
            energy += mixture_energy(by_residue[:, part], log_scales, vectors, slopes[:, part])
        energy += OMEGA_CONCENTRATION * (1 + np.cos(by_residue[:, 0])).sum()
        slopes[:, 0] -= OMEGA_CONCENTRATION * np.sin(by_residue[:, 0])
        return Point(angles, energy, gradient, atoms, motions)

    def response(self, point: Point, torques: np.ndarray, mass: float) -> np.ndarray:
        return least_motion(self._tree, point.atoms, point.motions, torques, self._stiffness, mass)


def to_angles(torsions: Tensor) -> np.ndarray:
    return torch.atan2(*torsions.double().unbind(-1)).numpy().ravel()


def _prior(mixture: Mixture, exists: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mask = torch.from_numpy(exists)[None]
    return mixture.log_scales(mask)[0].numpy(), (mixture.vectors * mask[:, :, None, :, None])[0].numpy()


def _restraints(beliefs: Beliefs, aatype: np.ndarray, which: int, settings: Descent) -> tuple[np.ndarray, np.ndarray]:
    """(L,) slots, and (BINS, P) the energy of each pair at each distance."""
    logits, closeness = beliefs.distances[0, :, :, which], torch.from_numpy(_closeness())
    pairs = torch.triu_indices(len(aatype), len(aatype), 2)
    tables = torch.empty(BINS, pairs.shape[1])
    for (i, j), part in zip(pairs.split(_PAIRS_AT_ONCE, 1), tables.split(_PAIRS_AT_ONCE, 1), strict=True):
        chances = (logits[i, j].softmax(-1) + logits[j, i].softmax(-1)) / 2
        surprise = -(chances + _SMALLEST_CHANCE).log()
        # The last bin is open, so it must not push a pair further and further apart.
        surprise[:, -1] = surprise[:, -2]
        part.copy_((settings.likelihood * surprise - settings.closeness * chances @ closeness).T)
    tables[-1].clamp_(min=tables[-2])
    return MAP_SLOTS[aatype, which], tables.numpy()


def _closeness() -> np.ndarray:
    """(BINS, BINS) a smooth lDDT of each distance, for each true one."""
    true, errors = CENTRES[:, None], np.abs(CENTRES[:, None] - CENTRES)
    return (1 / (1 + (errors[..., None] / TOLERANCES) ** 2)).mean(-1) / (1 + np.exp(true - NEAR))
