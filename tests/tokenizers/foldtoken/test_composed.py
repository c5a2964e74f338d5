"""foldtoken4-1, which stored token files need."""

import json
from dataclasses import replace

import numpy as np
import pytest

from foldlab.structure.reading import read_structure
from foldlab.structure.writing import write_structure
from foldlab.tokenizers.backbone import Backbone, backbone_rmsd
from foldlab.tokenizers.evaluation import evaluate_sizes, read_backbones
from foldlab.tokenizers.files.token_files import read_records
from helpers import SHARED, foldlab, refused

PAPER_RMSD = {"chains-test": {32: 1.22, 256: 0.78, 4096: 0.67}, "complexes-test": {32: 3.02, 256: 1.53, 4096: 1.34}}
needs_backbones = pytest.mark.skipif(not (SHARED / "backbones").exists(), reason="../shared/data is not there")
ENCODE = "tokens", "encode", "--tokenizer", "foldtoken4-1"


def mean_rmsd(tokenizer, records, backbones):
    return np.mean(
        [backbone_rmsd(tokenizer.decode(record), one) for record, one in zip(records, backbones, strict=True)]
    )


@needs_backbones
@pytest.mark.parametrize(("name", "every"), [("chains-test", 32), ("complexes-test", 25)])
def test_with_search_a_sample_of_the_test_sets_meets_the_paper_s_figures(composed, name, every):
    chosen = read_backbones([SHARED / f"backbones/{name}.jsonl.xz"], [])[::every]
    for size, limit in PAPER_RMSD[name].items():
        assert mean_rmsd(composed, [composed.encode(one, size) for one in chosen], chosen) < limit


def test_what_the_network_adds_to_its_steps(composed, backbones):
    coarse, fine, searched = (
        evaluate_sizes(composed, backbones[::2], [codes], search)[0]
        for codes, search in [(32, False), (4096, False), (256, True)]
    )
    assert coarse["tokens_surviving_noise"] > 0.7
    assert fine["rmsd_up_to_256_residues"] < 4 and fine["rmsd"]["mean"] < fine["composed"]["rmsd"]
    assert searched["rmsd_with_wrong_tokens"] < 0.9 * searched["composed"]["rmsd_with_wrong_tokens"]


def test_a_round_trip_keeps_place_chains_and_bonds(composed, dimer):
    lacking = dimer.atoms.copy()
    lacking[5, 3] = np.nan
    decoded = composed.decode(composed.encode(replace(dimer, atoms=lacking), 256))
    assert decoded.layout == dimer.layout and np.sqrt(np.square(decoded.atoms - dimer.atoms).sum(-1).mean()) < 0.4
    for part in dimer.layout.segments:
        bonds = [
            np.linalg.norm(np.diff(one.atoms[part, :3].reshape(-1, 3), axis=0), axis=-1) for one in (decoded, dimer)
        ]
        assert np.abs(bonds[0] - bonds[1]).mean() < 0.06


def test_plain_tokens_convert_by_equation_7_with_no_network(composed, backbones, monkeypatch):
    record = composed.encode(backbones[0], 4096, search=False)
    for method in ("encode", "read", "refine"):
        monkeypatch.setattr(composed.network, method, None)
    converted = composed.convert(record, 64)
    expected = (composed.code_vectors(4096)[record.tokens] @ composed.code_vectors(64).T).argmax(1)
    assert (converted.codes, converted.searched, converted.tokens.tolist()) == (64, False, expected.tolist())


def test_searched_tokens_convert_about_as_well_as_they_encode(composed, backbones):
    chosen = backbones[:6]
    converted = mean_rmsd(composed, [composed.convert(composed.encode(one, 4096), 64) for one in chosen], chosen)
    assert converted < 1.15 * mean_rmsd(composed, [composed.encode(one, 64) for one in chosen], chosen)


@pytest.mark.parametrize("extension", ["jsonl", "parquet"])
def test_each_residue_may_have_its_own_size(composed, dimer, tmp_path, extension):
    source, tokens = tmp_path / "dimer.cif", tmp_path / f"tokens.{extension}"
    write_structure(dimer.to_structure(), source)
    regions = "--region", "B:=4096", "--region", " A : 10-19 = 128"
    assert foldlab(*ENCODE, source, "--codes", 32, *regions, "--out", tokens).status == 0
    (record,), first = read_records(tokens, composed), dimer.layout.chain_lengths[0]
    assert record.codes == 4096 and np.unique(record.sizes, return_counts=True)[1].tolist() == [
        first - 10,
        10,
        len(dimer) - first,
    ]
    assert record.bits > np.log2(record.sizes).sum() + 3 * 192
    assert foldlab("tokens", "decode", tokens, "--out", tmp_path / "out").status == 0
    errors = np.linalg.norm(Backbone.of(read_structure(tmp_path / "out/dimer.cif")).atoms - dimer.atoms, axis=-1)
    assert errors[first:].mean() < errors[:first].mean() / 2 < 0.4
    for one in (record, composed.encode(dimer, record.sizes, search=False)):
        assert set(composed.convert(one, 64).sizes) == {32, 64} and composed.convert(one, 32).sizes is None


@pytest.fixture(scope="module")
def stored(sample, tmp_path_factory):
    """A histone's record."""
    path = tmp_path_factory.mktemp("tokens") / "tokens.jsonl"
    assert foldlab(*ENCODE, sample / "1a7w_A.pdb", "--out", path).status == 0
    return json.loads(path.read_text())


def decoded_error(values, folder, chain, *options):
    (folder / "in.json").write_text(json.dumps(values))
    arguments = folder / "in.json", "--tokenizer", "foldtoken4-1", "--codes", 256, "--out", folder / "out", "--force"
    assert foldlab("tokens", "decode", *arguments, *options).status == 0
    decoded = Backbone.of(read_structure(next((folder / "out").glob("*.cif"))))
    return backbone_rmsd(decoded, replace(decoded, atoms=chain.positions[:, :4].astype(float)))


def test_bare_tokens_are_trusted_unless_mending_is_asked_for(composed, stored, chain, tmp_path):
    tokens = list(stored["tokens"])
    assert decoded_error(tokens, tmp_path, chain) < 0.3
    tokens[35] = int((composed.code_vectors(256) @ composed.code_vectors(256)[tokens[35]]).argmin())
    assert decoded_error(tokens, tmp_path, chain, "--mend") < 2 < 4 < decoded_error(tokens, tmp_path, chain)
    (tmp_path / "out/in.cif").unlink()
    assert decoded_error(stored | {"tokens": tokens}, tmp_path, chain) < 2


@pytest.mark.parametrize(
    ("change", "phrase"),
    [
        ({"sizes": [256]}, "sizes does not fit"),
        ({"sizes": [256] + [2] * 67}, "sizes does not fit"),
        ({"sizes": [256] * 67 + [255], "tokens": [0] * 68}, "no size of 255"),
        ({"unusual": [68]}, "unusual does not fit"),
        ({"unusual": [-1]}, "unusual"),
        ({"placements": []}, "empty placements"),
        ({"weights": "foldtoken4-other"}, "Give their --tokenizer"),
    ],
)
def test_a_spoilt_record_is_named(stored, tmp_path, change, phrase):
    (tmp_path / "in.jsonl").write_text(json.dumps(stored | change))
    assert refused(foldlab("tokens", "decode", tmp_path / "in.jsonl", "--out", tmp_path / "out.jsonl"), phrase)
