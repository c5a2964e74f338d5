import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from foldlab.structure.pairing import pair_residues
from foldlab.structure.reading import read_structure
from foldlab.structure.record import Chain, Structure
from foldlab.structure.residues import to_tokens
from foldlab.structure.secondary import COIL, HELIX, STRAND, secondary_structure
from foldlab.structure.superposition import rmsd, superpose
from foldlab.structure.writing import write_structure
from helpers import needs

DSSP_STATES = dict.fromkeys("HGI", HELIX) | dict.fromkeys("EB", STRAND)


@given(st.integers(0, 2**32), st.integers(3, 50), st.integers(1, 12))
def test_a_missing_loop_is_placed_at_the_break_even_in_a_repeat(chain, seed, start, length):
    aatype = np.random.default_rng(seed).integers(20, size=len(chain))
    aatype[start - 1 : start + length + 1] = 7
    kept = np.r_[0:start, start + length : len(chain)]
    observed = Chain.from_atoms(aatype[kept], chain.positions[kept], chain.mask[kept] & (np.arange(14) < 4))
    assert pair_residues(observed, aatype)[:, 1].tolist() == kept.tolist()
    assert pair_residues(aatype, observed)[:, 0].tolist() == kept.tolist()


def test_tags_and_mutations_do_not_shift_the_pairs():
    pairs = pair_residues(to_tokens("HHHHHHMKTAYIAKQRQISFVKSHFSRQ"), to_tokens("MKTAYIAKQWQISFVKSHFSRQLEERL"))
    assert pairs.tolist() == [[6 + index, index] for index in range(22)]


@given(st.integers(0, 2**32), st.integers(3, 30), st.sampled_from(["random", "mirror", "line", "plane", "point"]))
def test_superposition_agrees_with_scipy(seed, count, kind):
    generator = np.random.default_rng(seed)
    fixed, other = generator.normal(0, 10, (2, count, 3))
    moving = {
        "random": other,
        "mirror": -fixed,
        "line": other * [1, 0, 0],
        "plane": other * [1, 1, 0],
        "point": other * 0,
    }[kind]
    centred = [points - points.mean(0) for points in (fixed, moving)]
    left, _, right = np.linalg.svd(centred[1].T @ centred[0])
    best = Rotation.from_matrix(left @ np.diag([1, 1, np.linalg.det(left @ right)]) @ right).as_matrix()
    expected = np.sqrt(np.square(centred[1] @ best - centred[0]).sum(-1).mean())
    rotation, shift = superpose(moving, fixed)
    assert np.linalg.det(rotation) == pytest.approx(1)
    assert np.sqrt(np.square(moving @ rotation.T + shift - fixed).sum(-1).mean()) == pytest.approx(expected, abs=1e-5)
    assert rmsd(moving, fixed) == pytest.approx(expected, abs=1e-5)


@needs("mkdssp")
def test_secondary_structure_agrees_with_dssp(sample, tmp_path):
    agreement = []
    for path in sorted(sample.glob("*.pdb"))[::40]:
        chain = read_structure(path).chains[0]
        write_structure(Structure("x", (chain,)), tmp_path / "x.cif")
        output = subprocess.run(
            ["mkdssp", "--output-format", "dssp", tmp_path / "x.cif"], capture_output=True, text=True, check=True
        )
        rows = output.stdout.partition("  #  RESIDUE")[2].splitlines()[1:]
        expected = {int(row[5:10]): DSSP_STATES.get(row[16], COIL) for row in rows if row[13] != "!"}
        states = dict(zip(chain.numbers, secondary_structure(chain.aatype, chain.positions, chain.mask), strict=True))
        agreement += [states[number] == state for number, state in expected.items()]
    assert len(agreement) > 500
    assert np.mean(agreement) >= 0.97
