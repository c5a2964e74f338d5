import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from foldlab.structure.finding import is_structure_file
from foldlab.structure.reading import read_structure
from foldlab.structure.record import Chain, Structure
from foldlab.structure.residues import C, N, O
from foldlab.tokenizers.backbone import Backbone, Layout, backbone_rmsd
from foldlab.tokenizers.evaluation import evaluate_sizes, read_backbones
from foldlab.tokenizers.files.sources import Sources
from foldlab.tokenizers.interface import load_tokenizer
from foldlab.tokenizers.steps import beam
from foldlab.tokenizers.steps.codebook import Codebook
from foldlab.tokenizers.steps.tokenizer import segments_of
from foldlab.tokenizers.steps.units import from_placement, to_placement, true_steps
from helpers import SHARED, foldlab, refused, rigid_motion

STEPS = load_tokenizer()
REQUIRED_RMSD = {32: 0.60, 256: 0.25, 4096: 0.11}
needs_backbones = pytest.mark.skipif(not (SHARED / "backbones").exists(), reason="../shared/data is not there")


@pytest.fixture(scope="module")
def backbones(sample):
    return list(Sources.find(sorted(sample.glob("*.pdb"))[::6]).backbones([]))


def round_trip(backbone, codes=256):
    return STEPS.decode(STEPS.encode(backbone, codes))


def one_segment(atoms):
    return Backbone(Layout.of_unknown_chain("x", len(atoms)), atoms)


def test_every_doubling_of_the_codes_helps(backbones):
    errors = {
        codes: np.mean([backbone_rmsd(round_trip(one, codes), one) for one in backbones]) for codes in STEPS.sizes
    }
    assert list(errors) == [32, 64, 128, 256, 512, 1024, 2048, 4096] and (np.diff(list(errors.values())) < 0).all()
    assert all(errors[codes] < limit for codes, limit in REQUIRED_RMSD.items())


@needs_backbones
@pytest.mark.parametrize("name", ["chains-test", "complexes-test"])
def test_a_sample_of_the_test_sets_meets_the_required_accuracy(name):
    for row in evaluate_sizes(STEPS, read_backbones(SHARED / f"backbones/{name}.jsonl.xz", [])[::5], [*REQUIRED_RMSD]):
        assert (
            row["rmsd"]["mean"] < REQUIRED_RMSD[row["codes"]] and row["rmsd"]["worst"] < 3 * REQUIRED_RMSD[row["codes"]]
        )
        assert row["bits_per_residue"] > np.log2(row["codes"]) and row["rmsd_with_wrong_tokens"] > 1


def test_the_pruned_search_finds_what_a_full_one_does(backbones):
    codes = STEPS._codebooks[1024].codes
    table, (start, units) = Codebook(codes).table, segments_of(backbones[0])[0]
    unpruned = table._replace(radii=np.where(table.radii > 0, 1e6, 0).astype(np.float32))
    np.testing.assert_array_equal(
        beam.beam_search(table, start, units, 16), beam.beam_search(unpruned, start, units, 16)
    )


def test_a_beam_wide_enough_for_every_path_finds_the_best(backbones):
    codebook, (start, units) = Codebook(STEPS._codebooks[32].codes), segments_of(backbones[0])[0]

    def cost(tokens):
        return np.square(codebook.compose(start, np.array(tokens))[0] - units[:2]).ravel()[:-6].sum()

    assert cost(codebook.encode(start, units[:2], 32 * 32)) == pytest.approx(
        min(map(cost, np.ndindex(32, 32))), rel=1e-4
    )


def test_true_steps_compose_back_to_the_chain(backbones):
    start, units = segments_of(backbones[0])[0]
    steps = np.resize(true_steps(start, units), (256, 12))
    np.testing.assert_allclose(Codebook(steps).compose(start, np.arange(len(units)))[0], units, atol=1e-6)


@given(st.integers(0, 2**32), st.sampled_from([0, 1e-9, 1, np.pi]))
def test_a_placement_is_a_rotation_vector_and_an_origin(seed, angle):
    axis = np.random.default_rng(seed).normal(size=3)
    placement = np.r_[angle * axis / np.linalg.norm(axis), 1, 2, 3]
    frame = from_placement(placement)
    np.testing.assert_allclose(frame[:9].reshape(3, 3).T, Rotation.from_rotvec(placement[:3]).as_matrix(), atol=1e-9)
    np.testing.assert_allclose(from_placement(to_placement(frame)), frame, atol=1e-6)


def test_tokens_do_not_depend_on_the_pose(backbones):
    same = [
        STEPS.encode(one, 256).tokens
        == STEPS.encode(replace(one, atoms=rigid_motion(one.atoms, seed).astype(float)), 256).tokens
        for seed, one in enumerate(backbones)
    ]
    assert np.concatenate(same).mean() > 0.97


def test_the_error_does_not_grow_with_length(backbones):
    steps = np.concatenate([true_steps(*segment)[1:-1] for one in backbones for segment in segments_of(one)])
    start = from_placement(np.zeros(6))
    units = Codebook(np.resize(steps, (10_240, 12))).compose(start, np.arange(10_001))[0]
    long = one_segment(units.reshape(-1, 3)[2:-2].reshape(-1, 4, 3))
    errors = np.linalg.norm(round_trip(long).atoms - long.atoms, axis=-1)
    first, last = (np.sqrt(np.square(part).mean()) for part in (errors[:2000], errors[-2000:]))
    assert len(long) == 10_000 and last < 1.2 * first < 1.2 * REQUIRED_RMSD[256]


@given(st.integers(0, 50), st.integers(1, 9))
def test_fragments_of_a_few_residues(chain, start, length):
    fragment = one_segment(chain.positions[start : start + length, :4].astype(float))
    assert backbone_rmsd(round_trip(fragment), fragment) < 3 * REQUIRED_RMSD[256]


def test_missing_oxygens_come_back_and_other_gaps_are_listed(chain):
    mask = chain.mask.copy()
    mask[:, O], mask[30, N] = False, False
    record = STEPS.encode(Backbone.of(Structure("x", (Chain.from_atoms(chain.aatype, chain.positions, mask),))), 4096)
    assert (record.layout.uncoded, record.layout.segment_lengths) == (
        [f"A:{chain.sequence[30]}31"],
        [30, len(chain) - 31],
    )
    errors = np.linalg.norm(STEPS.decode(record).atoms - np.delete(chain.positions[:, :4], 30, 0), axis=-1)
    assert np.median(errors[:, O]) < 0.15 and record.bits == 12 * (len(chain) - 1) + 2 * 192


def test_collapsed_or_scattered_atoms_do_not_hang_the_search():
    for scale in (0, 1, 1e5):
        noise = one_segment(np.random.default_rng(0).normal(0, scale, (20, 4, 3)))
        assert np.isfinite(round_trip(noise).atoms).all()


def test_cis_peptides_stay_cis(sample):
    found = 0
    for backbone in Sources.find(sorted(sample.glob("*.pdb"))[:80]).backbones([]):
        steps = [
            np.linalg.norm(np.diff(one.atoms[:, 1], axis=0), axis=-1) for one in (backbone, round_trip(backbone, 4096))
        ]
        is_cis = (steps[0] < 3.1) & (np.linalg.norm(backbone.atoms[1:, N] - backbone.atoms[:-1, C], axis=-1) < 1.5)
        found += is_cis.sum()
        assert (steps[1][is_cis] < 3.3).all()
    assert found > 10


def test_every_ordinary_protein_file_comes_back_in_place_with_its_names(shared, tmp_path):
    folder = shared("ordinary-files")
    outcome = foldlab("tokens", "encode", folder, "--out", tmp_path / "all.parquet")
    assert outcome.status == 1 and all(name in outcome.stderr for name in ("4p5j.cif", "1lzh.pdb.gz", "pdb1gdr.ent"))
    assert foldlab("tokens", "decode", tmp_path / "all.parquet", "--out", tmp_path / "out", "--json").json[
        "structures"
    ] == (len(list(filter(is_structure_file, folder.rglob("*")))) - 3)
    for name in ("7CFN.cif", "1GBT.cif", "2XHE.pdb", "6ydw.cif", "T1046s1.pdb"):
        original, decoded = (
            Backbone.of(read_structure(folder / name)),
            Backbone.of(read_structure(tmp_path / "out" / f"{name[:-4]}.cif")),
        )
        assert decoded.layout == replace(original.layout, uncoded=[])
        assert np.sqrt(np.nanmean(np.square(decoded.atoms - original.atoms).sum(-1))) < 0.3


def test_new_weights_are_their_own_tokenizer(sample, tmp_path):
    files = sorted(sample.glob("*.pdb"))[:60]
    trained = foldlab(
        "tokens", "train", *files, "--out", tmp_path / "mine", "--max-codes", 64, "--rounds", 10, "--json"
    ).json
    assert trained["held_out_rmsd"]["64"] < trained["held_out_rmsd"]["32"] < 0.8 and trained["weights"] != STEPS.weights
    encode = "tokens", "encode", files[0], "--tokenizer", tmp_path / "mine", "--out", tmp_path / "x.jsonl"
    assert refused(foldlab(*encode), "32, 64")
    assert foldlab(*encode, "--codes", 64).status == 0
    assert refused(
        foldlab("tokens", "decode", tmp_path / "x.jsonl", "--out", tmp_path / "out"), trained["weights"], STEPS.weights
    )
    assert (
        foldlab(
            "tokens", "decode", tmp_path / "x.jsonl", "--out", tmp_path / "out", "--tokenizer", tmp_path / "mine"
        ).status
        == 0
    )


def test_encoding_imports_neither_torch_nor_pyarrow(sample, tmp_path):
    program = "import sys; from foldlab.tokenizers.bulk import encode_files; encode_files(sys.argv[1:2], sys.argv[2]); "
    program += "print({'torch', 'pyarrow', 'sklearn'} & sys.modules.keys())"
    assert (
        subprocess.check_output([sys.executable, "-c", program, sample / "1a7w_A.pdb", tmp_path / "x.jsonl"], text=True)
        == "set()\n"
    )
