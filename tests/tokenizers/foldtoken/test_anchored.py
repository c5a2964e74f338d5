"""Anchored tokens before any training. What holds for them holds by construction."""

import json
import subprocess
import sys
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from foldlab.structure.writing import write_structure
from foldlab.tokenizers.backbone import Backbone, Layout, backbone_rmsd
from foldlab.tokenizers.files.token_files import read_records
from foldlab.tokenizers.files.training_set import TOKENIZER, WEIGHTS_FILE
from foldlab.tokenizers.foldtoken.weights import save_weights
from foldlab.tokenizers.records import SIZES
from foldlab.tokenizers.tokenizer import transitions
from helpers import ROOT, foldlab, refused


@pytest.fixture(scope="module")
def folder(anchored, tmp_path_factory):
    folder = tmp_path_factory.mktemp("anchored")
    save_weights(anchored, folder / WEIGHTS_FILE)
    TOKENIZER.finish(folder, {"tokenizer": anchored.name, "file": WEIGHTS_FILE, "weights": anchored.weights})
    return folder


def error(tokenizer, record, truth):
    return backbone_rmsd(tokenizer.decode(record), truth)


@pytest.mark.parametrize(("size", "limit"), [(32, 2.0), (256, 1.0), (4096, 0.5)])
def test_plain_tokens_keep_the_fold_also_when_some_are_wrong(anchored, backbones, dimer, size, limit):
    generator, errors = np.random.default_rng(0), []
    for truth in (*backbones[:8], dimer):
        record = anchored.encode(truth, size)
        assert not record.searched and not len(record.placements) and record.unusual is None
        assert record.bits == len(truth) * np.log2(size) + 24
        tokens = np.where(generator.random(len(truth)) < 0.05, generator.integers(size, size=len(truth)), record.tokens)
        errors.append([error(anchored, one, truth) for one in (record, replace(record, tokens=tokens))])
    assert (np.mean(errors, 0) < [limit, limit + 1.2]).all()


def test_a_table_gives_the_tokens_of_every_coarser_size(anchored, dimer):
    records = {size: anchored.encode(dimer, size) for size in SIZES}
    for coarse, fine in combinations(SIZES, 2):
        table = transitions(anchored.code_vectors(fine), anchored.code_vectors(coarse))
        np.testing.assert_array_equal(anchored.convert(records[fine], coarse).tokens, records[coarse].tokens)
        np.testing.assert_array_equal(table[records[fine].tokens], records[coarse].tokens)


def test_bare_tokens_find_their_scales(anchored, backbones):
    whole = [one for one in backbones if len(one.layout.segments) == 1][:6]
    decoded = anchored.decode_arrays(anchored.encode_arrays([one.atoms for one in whole], 1024), 1024)
    bare = [
        backbone_rmsd(replace(one, atoms=atoms.astype(float)), one) for one, atoms in zip(whole, decoded, strict=True)
    ]
    assert np.mean(bare) < 1.1 * np.mean([error(anchored, anchored.encode(one, 1024), one) for one in whole])


@pytest.mark.parametrize("size", [32, 4096])
@pytest.mark.parametrize("length", [1, 2, 5, 7, 300])
def test_any_tokens_decode(anchored, size, length):
    for tokens in (
        np.zeros(length, int),
        np.full(length, size - 1),
        np.random.default_rng(0).integers(size, size=length),
    ):
        assert np.abs(anchored.decode_arrays(tokens, size)).max() < 1e4


def test_atoms_that_coincide_still_give_tokens(anchored):
    record = anchored.encode(Backbone(Layout.of_unknown_chain("point", 9), np.zeros((9, 4, 3))), 256)
    assert np.isfinite(anchored.decode(record).atoms).all()


@pytest.mark.parametrize("extension", ["jsonl", "parquet"])
def test_a_file_keeps_scales_and_regions(anchored, folder, dimer, tmp_path, extension):
    source, tokens, own = tmp_path / "dimer.cif", tmp_path / f"tokens.{extension}", ("--tokenizer", folder)
    first = dimer.layout.chain_lengths[0]
    # Apart, since the fixture's chains overlap, and decoding would push their atoms off the truth.
    dimer = replace(dimer, atoms=dimer.atoms + (np.arange(len(dimer)) >= first)[:, None, None] * [25, 0, 0])
    write_structure(dimer.to_structure(), source)
    assert foldlab("tokens", "encode", source, *own, "--codes", 32, "--region", "B:=4096", "--out", tokens).status == 0
    (record,) = read_records(tokens, anchored)
    np.testing.assert_array_equal(record.scales, anchored.encode(dimer, 32).scales)
    decoded = anchored.decode(record)
    coarse, fine = (
        backbone_rmsd(decoded.cropped(*part), dimer.cropped(*part)) for part in [(0, first), (first, len(dimer))]
    )
    assert fine < coarse / 2
    assert foldlab("tokens", "decode", tokens, *own, "--mend", "--out", tmp_path / "out").status == 0


@pytest.mark.parametrize("scales", [[10, 10], [10, 0, 10], [10, 10, "wide"]])
def test_spoilt_scales_are_named(anchored, folder, dimer, tmp_path, scales):
    (tmp_path / "in.jsonl").write_text(json.dumps(anchored.encode(dimer, 32).to_stored() | {"scales": scales}))
    arguments = tmp_path / "in.jsonl", "--tokenizer", folder, "--out", tmp_path / "out"
    assert refused(foldlab("tokens", "decode", *arguments), "scales")


def test_convert_moves_a_file_to_other_weights(anchored, composed, folder, dimer, tmp_path):
    sizes = np.where(np.arange(len(dimer)) < 20, 256, 4096)
    (tmp_path / "old.jsonl").write_text(json.dumps(composed.encode(dimer, sizes).to_stored()))
    convert = "tokens", "convert", tmp_path / "old.jsonl", "--out"
    assert foldlab(*convert, tmp_path / "new.jsonl", "--to", folder).status == 0
    (record,) = read_records(tmp_path / "new.jsonl", anchored)
    assert record.layout == dimer.layout and (record.sizes == sizes).all()
    assert error(anchored, record, dimer) < 1.3 * error(anchored, anchored.encode(dimer, sizes), dimer)
    assert foldlab(*convert, tmp_path / "steps.jsonl", "--to", "steps", "--codes", 256).status == 0


def test_the_example_generates_backbones(sample, tmp_path):
    command = [sys.executable, ROOT / "examples/token_language_model.py", *sorted(sample.glob("*.pdb"))[:12]]
    options = ["--steps", "30", "--width", "32", "--samples", "3", "--out", tmp_path]
    done = subprocess.run([*command, *options], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert len(list(tmp_path.glob("*.cif"))) == 3 and float(done.stdout.split()[-1]) < 8
