"""What released versions wrote must keep opening. An archive is never made again; a new format adds another."""

import tarfile

import numpy as np
import pytest

from foldlab.benchmark.results import Run
from foldlab.data.store import Dataset
from foldlab.splits.stored import Benchmark, PrivateFolder
from foldlab.structure.reading import read_structure
from foldlab.structure.superposition import rmsd
from helpers import FILES, foldlab


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats")
    for path in FILES.glob("formats-*.tar.xz"):
        with tarfile.open(path) as archive:
            archive.extractall(folder, filter="data")
    return folder


def test_a_data_set_and_its_benchmark(stored):
    dataset, benchmark = Dataset(stored / "dataset"), Benchmark(stored / "benchmark")
    splits = benchmark.data("train"), benchmark.data("val"), PrivateFolder(stored / "private", benchmark).data("hidden")
    assert sorted(id_ for split in splits for id_ in split.ids) == dataset.ids
    for split in splits:
        for id_ in split.ids:
            np.testing.assert_array_equal(
                split.labels(id_)["atom14_positions"], dataset.labels(id_)["atom14_positions"]
            )
    assert (
        foldlab(
            "audit", stored / "benchmark", "--private", stored / "private", "--no-coverage", "--out", stored / "a.html"
        ).status
        == 0
    )


@pytest.mark.parametrize("name", ["run", "study/runs/quick-seed0"])
def test_a_run_still_reports_and_predicts_what_it_did(stored, sample, tmp_path, name):
    run = Run(stored / name)
    id_ = run.benchmark().ids("val")[0]
    assert foldlab("report", run.folder, "--out", tmp_path / "report.html").status == 0
    assert foldlab("predict", sample / f"{id_}.a3m", "--model", run.folder, "--out", tmp_path).status == 0
    np.testing.assert_allclose(
        read_structure(tmp_path / f"{id_}.cif").chains[0].positions, run.prediction(id_), atol=0.01
    )


def test_a_study_is_still_finished(stored):
    assert [run["state"] for run in foldlab("study", "status", stored / "study", "--json").json["runs"]] == ["finished"]


@pytest.mark.parametrize(
    ("name", "tokenizer"),
    [
        ("tokens.jsonl", "steps"),
        ("tokens.parquet", "steps"),
        ("own.jsonl", "tokenizer"),
        ("foldtoken4.jsonl", "foldtoken4"),
        ("foldtoken4-regions.parquet", "foldtoken4"),
    ],
)
def test_token_files_decode_to_their_structure(stored, chain, tmp_path, name, tokenizer):
    tokenizer = stored / tokenizer if (stored / tokenizer).exists() else tokenizer
    assert foldlab("tokens", "decode", stored / name, "--tokenizer", tokenizer, "--out", tmp_path).status == 0
    decoded = read_structure(tmp_path / "1a7w_A.cif").chains[0]
    assert decoded.sequence == chain.sequence
    assert np.sqrt(np.square(decoded.positions - chain.positions)[:, :4].sum(-1).mean()) < 0.6


@pytest.mark.parametrize("name", ["anchored.jsonl", "anchored-regions.parquet"])
def test_anchored_token_files_decode_to_their_structure_in_its_own_pose(stored, chain, tmp_path, name):
    assert foldlab("tokens", "decode", stored / name, "--out", tmp_path).status == 0
    decoded = read_structure(tmp_path / "1a7w_A.cif").chains[0]
    assert decoded.sequence == chain.sequence
    assert rmsd(*(one.positions[:, :4].reshape(-1, 3) for one in (decoded, chain))) < 0.6
