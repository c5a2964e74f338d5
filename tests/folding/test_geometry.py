import biotite.structure as biotite
import numpy as np
import pytest
import torch
from biotite.structure.info import residue
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from foldlab.geometry.building import chain_frames, place_atoms
from foldlab.geometry.frames import from_quaternions, rotations
from foldlab.geometry.measuring import backbone_frames, group_frames, torsions
from foldlab.structure.residues import ATOM_EXISTS, ATOM_NAMES, CA, NAMES, C, N


def labelled(batch):
    return batch["atom14_positions"], batch["atom14_mask"], batch["aatype"]


def test_true_frames_and_torsions_rebuild_the_atoms(dataset, batch_of):
    for id_ in dataset.ids[::8]:
        positions, mask, aatype = labelled(batch_of(id_))
        atoms, frames = place_atoms(backbone_frames(positions), torsions(positions, mask, aatype)[0], aatype)
        whole = (mask == torch.tensor(ATOM_EXISTS)[aatype]).all(-1)
        assert (atoms - positions)[mask & whole[..., None]].square().sum(-1).mean().sqrt() < 0.3, id_
        true_frames, exists = group_frames(positions, mask, aatype)
        assert (frames - true_frames)[exists & whole[..., None]].abs().mean() < 0.05


@pytest.mark.filterwarnings("ignore:invalid value")  # Biotite, on residues without a χ1.
def test_torsions_agree_with_biotite(batch_of):
    positions, mask, aatype = labelled(batch_of("1a7w_A"))
    angles, measured = (values[0].numpy() for values in torsions(positions, mask, aatype))
    atoms, ours = positions[0].numpy(), np.arctan2(angles[..., 0], angles[..., 1])
    here, before = atoms[1:], atoms[:-1]
    expected = {
        0: biotite.dihedral(before[:, CA], before[:, C], here[:, N], here[:, CA]),
        1: biotite.dihedral(before[:, C], here[:, N], here[:, CA], here[:, C]),
        3: biotite.dihedral(here[:, N], here[:, CA], here[:, 4], here[:, 5]),
    }
    for index, values in expected.items():
        assert measured[1:, index].sum() > 40
        np.testing.assert_allclose(np.cos(ours[1:, index] - values)[measured[1:, index]], 1, atol=1e-5)
    assert not measured[0, :2].any()


@given(st.integers(0, 2**32))
def test_a_built_chain_has_the_torsions_that_it_was_given(seed):
    generator = np.random.default_rng(seed)
    aatype, angles = (
        torch.tensor(generator.integers(20, size=(2, 9))),
        torch.tensor(generator.uniform(-np.pi, np.pi, (2, 9, 7))),
    )
    wanted = torch.stack([angles.sin(), angles.cos()], -1).float()
    atoms = place_atoms(chain_frames(wanted, aatype), wanted, aatype)[0]
    found, measured = torsions(atoms, torch.tensor(ATOM_EXISTS)[aatype], aatype)
    assert measured[:, 1:, :3].all()
    torch.testing.assert_close(found[measured], wanted[measured], atol=2e-3, rtol=0)
    assert (atoms[:, 1:, N] - atoms[:, :-1, C]).norm(dim=-1).numpy() == pytest.approx(1.329, abs=1e-3)


def test_ideal_bonds_agree_with_the_chemical_component_dictionary():
    aatype = torch.arange(20)[None]
    atoms = place_atoms(torch.eye(4).expand(1, 20, 4, 4), torch.tensor([0.0, 1.0]).expand(1, 20, 7, 2), aatype)[0][
        0
    ].numpy()
    for kind, name in enumerate(NAMES[:20]):
        ideal = residue(name)
        for first, second, _ in ideal.bonds.as_array():
            pair = ideal.atom_name[[first, second]]
            # Proline's ring closes only at its own χ angles.
            if set(pair) <= set(ATOM_NAMES[kind]) and (name, set(pair)) != ("PRO", {"N", "CD"}):
                ours = np.linalg.norm(np.subtract(*(atoms[kind, ATOM_NAMES[kind].index(atom)] for atom in pair)))
                assert ours == pytest.approx(biotite.distance(ideal[first], ideal[second]), abs=0.1), (name, pair)


def test_quaternions_agree_with_scipy():
    vectors = torch.randn(10, 3, generator=torch.Generator().manual_seed(0))
    expected = Rotation.from_quat(np.c_[vectors, np.ones(10)]).as_matrix()
    np.testing.assert_allclose(rotations(from_quaternions(vectors, vectors)), expected, atol=1e-6)
