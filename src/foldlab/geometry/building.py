"""Atoms from frames and torsions, with ideal bonds and angles. Shapes and conventions are those of `measuring`."""

import csv
import math
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from foldlab.geometry.frames import compose_along, from_axes, make_frames, origins, rotations, turn_about_x
from foldlab.geometry.measuring import ATOM_GROUP, GROUPS, TURN_ATOMS
from foldlab.geometry.tables import lookup, on_device
from foldlab.structure.residues import ATOM_EXISTS, ATOM_NAMES, CA, CHI_COUNT, NAMES, SLOTS, C, N

# Engh and Huber, Acta Cryst. A47, 1991.
PEPTIDE_BOND = 1.329
ANGLE_AT_C, ANGLE_AT_N = math.radians(116.2), math.radians(121.7)


def _read_local_positions() -> np.ndarray:
    positions = np.zeros((len(NAMES), SLOTS, 3), np.float32)
    with Path(__file__).with_name("rigid_groups.tsv").open() as table:
        for row in csv.DictReader((line for line in table if not line.startswith("#")), delimiter="\t"):
            kind = NAMES.index(row["residue"])
            positions[kind, ATOM_NAMES[kind].index(row["atom"])] = row["x"], row["y"], row["z"]
    return positions


_LOCAL = _read_local_positions()
"""(21, 14, 3): each atom in the frame of its rigid group."""


def _rest_frames() -> np.ndarray:
    """(21, 5, 4, 4): the frames of ψ and each χ at angle 0, each in the frame of the group that it hangs from."""
    local = torch.tensor(_LOCAL)
    frames = torch.eye(4).repeat(len(NAMES), GROUPS - 1, 1, 1)
    for kind in range(len(NAMES)):
        for turn in range(1 + CHI_COUNT[kind]):
            first, start, origin, _ = local[kind, TURN_ATOMS[kind, turn]]
            if turn > 1:
                # The parent's frame lies on its own bond: `start` is its origin, and `first` is on its -x axis.
                first, start = torch.tensor([-1.0, 0.0, 0.0]), torch.zeros(3)
            # At ψ = 0 it is the next nitrogen that faces N, so the oxygen faces away.
            frames[kind, turn] = from_axes(origin, origin - start, (first - start) * (1 if turn else -1))
    return frames.numpy()


def _bend(angle: np.ndarray | float, length: np.ndarray | float) -> np.ndarray:
    """(21, 4, 4): from a frame on one bond to that on the next, before any torsion."""
    turn = torch.tensor(np.broadcast_to(math.pi - angle, len(NAMES)), dtype=torch.float32)
    x = torch.stack([turn.cos(), turn.sin(), 0 * turn], -1)
    y = torch.stack([-turn.sin(), turn.cos(), 0 * turn], -1)
    return from_axes(x * torch.tensor(length, dtype=torch.float32)[..., None], x, y).numpy()


_REST = _rest_frames()
_N_CA_LENGTH = np.linalg.norm(_LOCAL[:, N] - _LOCAL[:, CA], axis=-1)
_TO_N = _bend(ANGLE_AT_C, PEPTIDE_BOND)
_TO_CA = _bend(ANGLE_AT_N, _N_CA_LENGTH)
_AT_CA = _bend(np.arccos(_LOCAL[:, N, 0] / _N_CA_LENGTH), 0.0)
_TO_C = make_frames(torch.eye(3).expand(len(NAMES), 3, 3), torch.tensor(_LOCAL[:, C])).numpy()
_IDENTITY = np.eye(4, dtype=np.float32)


def place_atoms(backbone: Tensor, torsions: Tensor, aatype: Tensor) -> tuple[Tensor, Tensor]:
    """(B, L, 14, 3) atoms, 0 in unused slots, and the (B, L, 6, 4, 4) group frames (AlphaFold2, Algorithm 24).

    `backbone` is (B, L, 4, 4) and `torsions` (B, L, 7, 2), of unit length.
    """
    turns = (lookup(_REST, aatype) @ turn_about_x(torsions[:, :, 2:])).unbind(2)
    frames = [backbone, backbone @ turns[0], backbone @ turns[1]]
    for turn in turns[2:]:
        frames.append(frames[-1] @ turn)
    groups = torch.stack(frames, 2)
    own = groups.take_along_dim(lookup(ATOM_GROUP, aatype)[..., None, None], 2)
    atoms = (rotations(own) * lookup(_LOCAL, aatype)[..., None, :]).sum(-1) + origins(own)
    return atoms * lookup(ATOM_EXISTS, aatype)[..., None], groups


def chain_frames(torsions: Tensor, aatype: Tensor) -> Tensor:
    """(B, L, 4, 4) backbone frames of an unbroken chain with the given ω, φ and ψ. The first is the identity."""
    omega, phi, psi = turn_about_x(torsions[:, :, :3]).unbind(2)
    before, after = aatype[:, :-1], aatype[:, 1:]
    steps = lookup(_TO_C, before) @ psi[:, :-1] @ lookup(_TO_N, before) @ omega[:, 1:]
    steps = steps @ lookup(_TO_CA, after) @ phi[:, 1:] @ lookup(_AT_CA, after)
    return compose_along(torch.cat([on_device(_IDENTITY, aatype.device).expand(len(aatype), 1, 4, 4), steps], 1))


def build_chain(torsions: Tensor, aatype: Tensor) -> Tensor:
    """The (B, L, 14, 3) atoms in Å of an unbroken chain with ideal bonds, which is the reverse of `torsions`.

    `torsions` is (B, L, 7, 2) sines and cosines of unit length, and `aatype` (B, L).
    """
    return place_atoms(chain_frames(torsions, aatype), torsions, aatype)[0]
