"""The shipped weights, through the Python API and the command line."""

import json

import numpy as np
import pytest

from foldlab.base.errors import UserError
from foldlab.structure.reading import read_structure
from foldlab.tokenizers.backbone import Backbone, Layout, backbone_rmsd
from foldlab.tokenizers.evaluation import read_backbones
from foldlab.tokenizers.evaluation.top_hits import top_hit_accuracy
from foldlab.tokenizers.foldtoken.tokenizer import MAX_RESIDUES
from foldlab.tokenizers.foldtoken.weights import shipped_file
from foldlab.tokenizers.interface import load_tokenizer
from foldlab.tokenizers.search.matching import best_hits
from helpers import SHARED, foldlab, in_a_worker, refused, several_cores

needs_backbones = pytest.mark.skipif(not (SHARED / "backbones").exists(), reason="../shared/data is not there")
ENCODE = "tokens", "encode", "--tokenizer", "foldtoken4"


@pytest.mark.parametrize(("name", "weights"), [("foldtoken4-1", "dd0775aa332e"), ("foldtoken4-2", "7a0c2565eb3e")])
def test_shipped_weights_are_small_and_never_change(name, weights):
    assert shipped_file(name).stat().st_size < 8_000_000 and load_tokenizer(name).weights == f"foldtoken4-{weights}"


@needs_backbones
@pytest.mark.parametrize(
    ("name", "every", "limits"), [("chains-test", 32, [1.7, 0.78, 0.4]), ("complexes-test", 25, [2.6, 1.25, 0.65])]
)
def test_plain_tokens_keep_the_fold_on_a_sample_of_the_test_sets(shipped, name, every, limits):
    chosen = read_backbones([SHARED / f"backbones/{name}.jsonl.xz"], [])[::every]
    for size, limit in zip((32, 256, 4096), limits, strict=True):
        assert np.mean([backbone_rmsd(shipped.decode(shipped.encode(one, size)), one) for one in chosen]) < limit


@pytest.mark.parametrize("size", [32, 256])
def test_the_network_beats_the_solver_alone_and_keeps_bonds(shipped, anchored, backbones, size):
    chosen = backbones[:10]
    decoded = [shipped.decode(shipped.encode(one, size)) for one in chosen]
    solved = [anchored.composed(anchored.encode(one, size)) for one in chosen]
    assert sum(map(backbone_rmsd, decoded, chosen, strict=True)) < 0.85 * sum(
        map(backbone_rmsd, solved, chosen, strict=True)
    )
    for one in decoded:
        assert np.abs(np.linalg.norm(np.diff(one.atoms, axis=1), axis=-1) - [1.458, 1.525, 1.231]).max() < 0.1


@pytest.mark.parametrize("name", ["foldtoken4-1", "foldtoken4-2"])
@pytest.mark.parametrize("kept", [(), ("tokenizer", "codes"), ("tokenizer", "codes", "weights")])
def test_foldtoken4_reads_the_tokens_of_either_version(backbones, tmp_path, name, kept):
    tokenizer, truth = load_tokenizer(name), next(one for one in backbones if len(one.layout.segments) == 1)
    stored = tokenizer.encode(truth, 256).to_stored()
    line = {key: stored[key] for key in ("tokens", *kept)} if kept else stored["tokens"]
    (tmp_path / "in.json").write_text(json.dumps(line))
    options = () if kept else ("--tokenizer", "foldtoken4", "--codes", 256)
    outcome = foldlab("tokens", "decode", tmp_path / "in.json", *options, "--out", tmp_path / "out.jsonl")
    assert outcome.status == 0 and backbone_rmsd(read_backbones([tmp_path / "out.jsonl"], [])[0], truth) < 1.2


def test_too_few_bare_tokens_need_their_version(tmp_path):
    (tmp_path / "in.json").write_text("[12, 7, 200]")
    decode = "tokens", "decode", tmp_path / "in.json", "--codes", 256, "--out", tmp_path / "out", "--tokenizer"
    assert refused(foldlab(*decode, "foldtoken4"), "which version") and foldlab(*decode, "foldtoken4-2").status == 0


@needs_backbones
def test_relatives_are_found(shipped, search_set):
    labels = SHARED / "backbones/search-labels.tsv"
    family = dict(line.split("\t")[:2] for line in labels.read_text().splitlines())
    wanted = sorted(set(family.values()))[::24]
    chosen = [one for one in search_set if family[one.layout.name] in wanted]
    assert top_hit_accuracy(shipped, chosen, labels, 256)["all"] > 0.9


def test_a_structure_past_the_limit_is_refused(shipped):
    huge = Backbone(Layout.of_unknown_chain("capsid", MAX_RESIDUES + 1), np.zeros((MAX_RESIDUES + 1, 4, 3)))
    with pytest.raises(UserError, match="limit is 50,000"):
        shipped.encode(huge, 256)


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


@pytest.mark.parametrize("length", [1, 2, 3, 21])
@pytest.mark.parametrize("search", [True, False])
def test_chains_with_fewer_residues_than_neighbours(either, backbones, length, search):
    piece = backbones[0].cropped(0, length)
    decoded = either.decode(either.encode(piece, 4096, search))
    assert np.isfinite(decoded.atoms).all() and decoded.atoms.shape == piece.atoms.shape
    assert not len(either.encode(piece, 32).placements) or backbone_rmsd(decoded, piece) < 1
