import re
import subprocess

import biotite.structure as biotite
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import bootstrap

from foldlab.base.errors import UserError
from foldlab.scoring.foldscore import OFFICIAL_METRICS, foldscore, score_arrays
from foldlab.scoring.statistics import bootstrap_interval, learning_curve_auc
from foldlab.structure.record import Chain, Structure
from foldlab.structure.residues import CA, HALF_TURN_SWAP
from foldlab.structure.writing import write_structure
from helpers import FILES, foldlab, needs, read_tsv, rigid_motion

EXPECTED = read_tsv(FILES / "foldscore-expected.tsv")
ARRAYS = dict(np.load(FILES / "foldscore-cases.npz"))
each_case = pytest.mark.parametrize("row", EXPECTED, ids=lambda row: f"{row['chain_id']}-{row['prediction']}")


def case(row):
    names = f"pred/{row['prediction']}", "atom14_positions", "atom14_mask", "aatype"
    return [ARRAYS[f"{row['chain_id']}/{name}"] for name in names]


def write_case(row, folder, extension):
    model, reference, mask, aatype = case(row)
    for name, chain in (
        ("model", Chain.from_atoms(aatype, model)),
        ("reference", Chain.from_atoms(aatype, reference, mask)),
    ):
        write_structure(Structure(name, (chain,)), folder / f"{name}.{extension}")
    return folder / f"model.{extension}", folder / f"reference.{extension}"


def assert_official(scores, row, total=5e-5, part=5e-5):
    for name in OFFICIAL_METRICS:
        assert scores[name] == pytest.approx(float(row[name]), abs=total if name == "foldscore" else part), name


@each_case
def test_arrays_score_as_in_the_official_scorer(row):
    assert_official(foldscore(*case(row)), row)


@each_case
def test_files_score_as_their_arrays(row, tmp_path):
    scores = foldlab("score", *write_case(row, tmp_path, "cif"), "--json").json["chains"][0]
    model, reference, mask, aatype = case(row)
    rounded = score_arrays(model.astype(float).round(3), reference, mask, aatype)
    assert {name: scores[name] for name in rounded} == pytest.approx(rounded, abs=1e-4)


@needs("TMscore")
@each_case
def test_tm_score_and_rmsd_agree_with_the_tm_score_program(row, tmp_path):
    output = subprocess.run(["TMscore", *write_case(row, tmp_path, "pdb")], capture_output=True, text=True).stdout
    scores = score_arrays(*case(row))
    assert scores["tm_score"] == pytest.approx(float(re.search(r"TM-score    = (\S+)", output)[1]), abs=0.01)
    assert scores["rmsd_ca"] == pytest.approx(float(re.search(r"common residues= *(\S+)", output)[1]), abs=0.002)


def test_lddt_agrees_with_biotite():
    model, reference, mask, aatype = case(EXPECTED[2])
    atoms = biotite.AtomArray(mask[:, CA].sum())
    atoms.coord, atoms.res_id = reference[mask[:, CA], CA], np.flatnonzero(mask[:, CA])
    expected = biotite.lddt(atoms, model[mask[:, CA], CA], aggregation="residue").mean()
    assert foldscore(model, reference, mask, aatype)["lddt_ca"] == pytest.approx(expected, abs=1e-4)


@given(st.integers(0, 2**32), st.sampled_from(EXPECTED[1:4]))
def test_a_rigid_motion_changes_nothing(seed, row):
    model, reference, mask, aatype = case(row)
    moved = foldscore(rigid_motion(model, seed), rigid_motion(reference, seed + 1), mask, aatype)
    # Moved coordinates round differently, which tips a few distances over their thresholds.
    assert_official(moved, row, total=0.001, part=0.002)


def test_only_the_symmetric_lddt_forgives_equivalent_names():
    _, reference, mask, aatype = case(EXPECTED[0])
    scores = score_arrays(np.take_along_axis(reference, HALF_TURN_SWAP[aatype][..., None], 1), reference, mask, aatype)
    assert scores["lddt_atom14"] < 0.99
    assert scores["lddt_symmetric"] == pytest.approx(1)


def test_degenerate_models_score_finitely():
    _, reference, mask, aatype = case(EXPECTED[0])
    for model in (reference * 0, reference * [1, 0, 0], reference * 1000):
        scores = score_arrays(model, reference, mask, aatype)
        assert np.isfinite(list(scores.values())).all() and scores["foldscore"] < 0.45


def test_short_and_non_finite_models_are_refused():
    model, *rest = case(EXPECTED[0])
    with pytest.raises(UserError, match="shape"):
        foldscore(model[:3], *rest)
    model = model.copy()
    model[4, CA, 0] = np.nan
    with pytest.raises(UserError, match="Residue 5 of the model"):
        foldscore(model, *rest)


def test_the_area_has_the_official_weights():
    assert learning_curve_auc([0, 2000, 4000, 10000, 20000], np.eye(5)) == pytest.approx([0.05, 0.10, 0.20, 0.40, 0.25])
    with pytest.raises(UserError, match="start at 0"):
        learning_curve_auc([1, 2], [0.1, 0.2])


def test_the_interval_agrees_with_scipy():
    values = np.random.default_rng(0).exponential(size=200)
    expected = bootstrap([values], np.mean, method="percentile", random_state=0).confidence_interval
    assert bootstrap_interval(values) == pytest.approx(expected, abs=0.015)
