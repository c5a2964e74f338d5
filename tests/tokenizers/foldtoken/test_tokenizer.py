"""The shipped weights, through the Python API and the command line."""

import json
from dataclasses import replace

import numpy as np
import pytest

from foldlab.base.errors import UserError
from foldlab.structure.reading import read_structure
from foldlab.structure.writing import write_structure
from foldlab.tokenizers.backbone import Backbone, Layout, backbone_rmsd
from foldlab.tokenizers.evaluation import evaluate_sizes, read_backbones
from foldlab.tokenizers.evaluation.top_hits import top_hit_accuracy
from foldlab.tokenizers.files.token_files import read_records
from foldlab.tokenizers.foldtoken.tokenizer import MAX_RESIDUES
from foldlab.tokenizers.foldtoken.weights import SHIPPED
from foldlab.tokenizers.search.matching import best_hits
from helpers import SHARED, foldlab, in_a_worker, refused, several_cores

PAPER_RMSD = {"chains-test": {32: 1.22, 256: 0.78, 4096: 0.67}, "complexes-test": {32: 3.02, 256: 1.53, 4096: 1.34}}
needs_backbones = pytest.mark.skipif(not (SHARED / "backbones").exists(), reason="../shared/data is not there")
ENCODE = "tokens", "encode", "--tokenizer", "foldtoken4"


def mean_rmsd(tokenizer, records, backbones):
    return np.mean(
        [backbone_rmsd(tokenizer.decode(record), one) for record, one in zip(records, backbones, strict=True)]
    )


def test_the_shipped_weights_are_small():
    assert SHIPPED.stat().st_size < 8_000_000


@needs_backbones
@pytest.mark.parametrize(("name", "every"), [("chains-test", 32), ("complexes-test", 25)])
def test_with_search_a_sample_of_the_test_sets_meets_the_paper_s_figures(shipped, name, every):
    chosen = read_backbones([SHARED / f"backbones/{name}.jsonl.xz"], [])[::every]
    for size, limit in PAPER_RMSD[name].items():
        assert mean_rmsd(shipped, [shipped.encode(one, size) for one in chosen], chosen) < limit


@needs_backbones
def test_relatives_are_found(shipped, search_set):
    labels = SHARED / "backbones/search-labels.tsv"
    family = dict(line.split("\t")[:2] for line in labels.read_text().splitlines())
    wanted = sorted(set(family.values()))[::24]
    chosen = [one for one in search_set if family[one.layout.name] in wanted]
    assert top_hit_accuracy(shipped, chosen, labels, 256)["all"] > 0.9


def test_what_the_network_adds_to_its_steps(shipped, backbones):
    coarse, fine, searched = (
        evaluate_sizes(shipped, backbones, [codes], search)[0]
        for codes, search in [(32, False), (4096, False), (256, True)]
    )
    assert coarse["tokens_surviving_noise"] > 0.7
    assert fine["rmsd_up_to_256_residues"] < 4 and fine["rmsd"]["mean"] < fine["composed"]["rmsd"]
    assert searched["rmsd_with_wrong_tokens"] < 0.9 * searched["composed"]["rmsd_with_wrong_tokens"]


def test_a_round_trip_keeps_place_chains_and_bonds(shipped, dimer):
    lacking = dimer.atoms.copy()
    lacking[5, 3] = np.nan
    decoded = shipped.decode(shipped.encode(replace(dimer, atoms=lacking), 256))
    assert decoded.layout == dimer.layout and np.sqrt(np.square(decoded.atoms - dimer.atoms).sum(-1).mean()) < 0.4
    for part in dimer.layout.segments:
        bonds = [
            np.linalg.norm(np.diff(one.atoms[part, :3].reshape(-1, 3), axis=0), axis=-1) for one in (decoded, dimer)
        ]
        assert np.abs(bonds[0] - bonds[1]).mean() < 0.06


@pytest.mark.parametrize("length", [1, 2, 3, 21])
@pytest.mark.parametrize("search", [True, False])
def test_chains_with_fewer_residues_than_neighbours(either, backbones, length, search):
    piece = backbones[0].cropped(0, length)
    decoded = either.decode(either.encode(piece, 4096, search))
    assert np.isfinite(decoded.atoms).all() and decoded.atoms.shape == piece.atoms.shape
    assert not len(either.encode(piece, 32).placements) or backbone_rmsd(decoded, piece) < 1


def test_a_structure_past_the_limit_is_refused(shipped):
    huge = Backbone(Layout.of_unknown_chain("capsid", MAX_RESIDUES + 1), np.zeros((MAX_RESIDUES + 1, 4, 3)))
    with pytest.raises(UserError, match="limit is 50,000"):
        shipped.encode(huge, 256)


def test_plain_tokens_convert_by_equation_7_with_no_network(shipped, backbones, monkeypatch):
    record = shipped.encode(backbones[0], 4096, search=False)
    for method in ("encode", "read", "refine"):
        monkeypatch.setattr(shipped.network, method, None)
    converted = shipped.convert(record, 64)
    expected = (shipped.code_vectors(4096)[record.tokens] @ shipped.code_vectors(64).T).argmax(1)
    assert (converted.codes, converted.searched, converted.tokens.tolist()) == (64, False, expected.tolist())


def test_searched_tokens_convert_about_as_well_as_they_encode(shipped, backbones):
    chosen = backbones[:6]
    converted = mean_rmsd(shipped, [shipped.convert(shipped.encode(one, 4096), 64) for one in chosen], chosen)
    assert converted < 1.15 * mean_rmsd(shipped, [shipped.encode(one, 64) for one in chosen], chosen)


@pytest.mark.parametrize("extension", ["jsonl", "parquet"])
def test_each_residue_may_have_its_own_size(shipped, dimer, tmp_path, extension):
    source, tokens = tmp_path / "dimer.cif", tmp_path / f"tokens.{extension}"
    write_structure(dimer.to_structure(), source)
    regions = "--region", "B:=4096", "--region", " A : 10-19 = 128"
    assert foldlab(*ENCODE, source, "--codes", 32, *regions, "--out", tokens).status == 0
    (record,), first = read_records(tokens, shipped), dimer.layout.chain_lengths[0]
    assert record.codes == 4096 and np.unique(record.sizes, return_counts=True)[1].tolist() == [
        first - 10,
        10,
        len(dimer) - first,
    ]
    assert record.bits > np.log2(record.sizes).sum() + 3 * 192
    assert foldlab("tokens", "decode", tokens, "--out", tmp_path / "out").status == 0
    errors = np.linalg.norm(Backbone.of(read_structure(tmp_path / "out/dimer.cif")).atoms - dimer.atoms, axis=-1)
    assert errors[first:].mean() < errors[:first].mean() / 2 < 0.4
    for one in (record, shipped.encode(dimer, record.sizes, search=False)):
        assert set(shipped.convert(one, 64).sizes) == {32, 64} and shipped.convert(one, 32).sizes is None


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        (["--region", "ten"], "CHAIN:FIRST-LAST=SIZE"),
        (["--region", "1-5=100"], "no size of 100"),
        (["--region", "Z:=64"], "no residue in --region Z:=64"),
        (["--region", "9-20=64", "--vqid"], "no room for sizes"),
        (["--region", "9-20=64", "--tokenizer", "steps"], "one size for all"),
    ],
)
def test_a_wrong_region_is_named(sample, tmp_path, options, phrase):
    assert refused(foldlab(*ENCODE, sample / "1a7w_A.pdb", "--out", tmp_path / "t.jsonl", *options), phrase)


@pytest.fixture(scope="module")
def stored(sample, tmp_path_factory):
    """A histone's record."""
    path = tmp_path_factory.mktemp("tokens") / "tokens.jsonl"
    assert foldlab(*ENCODE, sample / "1a7w_A.pdb", "--out", path).status == 0
    return json.loads(path.read_text())


def decoded_error(values, folder, chain, *options):
    (folder / "in.json").write_text(json.dumps(values))
    arguments = folder / "in.json", "--tokenizer", "foldtoken4", "--codes", 256, "--out", folder / "out", "--force"
    assert foldlab("tokens", "decode", *arguments, *options).status == 0
    decoded = Backbone.of(read_structure(next((folder / "out").glob("*.cif"))))
    return backbone_rmsd(decoded, replace(decoded, atoms=chain.positions[:, :4].astype(float)))


def test_bare_tokens_are_trusted_unless_mending_is_asked_for(shipped, stored, chain, tmp_path):
    tokens = list(stored["tokens"])
    assert decoded_error(tokens, tmp_path, chain) < 0.3
    tokens[35] = int((shipped.code_vectors(256) @ shipped.code_vectors(256)[tokens[35]]).argmin())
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


def test_steps_refuses_to_mend_before_writing(tmp_path):
    (tmp_path / "in.json").write_text("[1, 2, 3]")
    assert refused(
        foldlab(
            "tokens",
            "decode",
            tmp_path / "in.json",
            "--tokenizer=steps",
            "--codes=256",
            "--mend",
            "--out",
            tmp_path / "out",
        ),
        "--mend",
    )
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("length", [1, 2, 3, 5, 40])
def test_a_structure_of_any_length_is_most_like_itself(shipped, backbones, length):
    described = [shipped.search_entry(one) for one in (backbones[1], backbones[2].cropped(0, length))]
    (hits,) = best_hits(None, described[1:], described, 2)
    assert hits[0][0] == 1 and (length < 3 or hits[0][1] == pytest.approx(1, abs=1e-3))


def test_search_and_convert_follow_the_file_s_tokenizer(sample, tmp_path):
    files = {sample / "1a7w_A.pdb", sample / "1b67_A.pdb", *sorted(sample.glob("*.pdb"))[100:106]}
    assert foldlab(*ENCODE, *files, "--out", tmp_path / "a.parquet").status == 0
    assert (
        foldlab("tokens", "convert", tmp_path / "a.parquet", "--codes", 64, "--out", tmp_path / "b.jsonl").status == 0
    )
    hits = foldlab("tokens", "search", sample / "1a7w_A.pdb", tmp_path / "b.jsonl", "--json").json["queries"][0]["hits"]
    assert {hit["name"] for hit in hits[:2]} == {"1a7w_A", "1b67_A"} and 1 > hits[1]["similarity"] > 2 * hits[2][
        "similarity"
    ]


@several_cores
def test_a_worker_gives_the_tokens_of_this_process(shipped, sample):
    backbone = Backbone.of(read_structure(sample / "1a7w_A.pdb"))

    def round_trip():
        record = shipped.encode(backbone, 4096)
        return record.tokens, shipped.decode(record).atoms

    here, there = round_trip(), in_a_worker(round_trip)
    np.testing.assert_equal(there[0], here[0])
    # Numba's code rounds a little differently in the process that compiled it, which this one may be.
    np.testing.assert_allclose(there[1], here[1], atol=1e-3)
