"""Stored files with zeroed bytes are read right or refused, and trouble outside foldlab gives a message."""

import os
import shutil
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch

from foldlab.base.errors import UserError
from foldlab.base.files import read_json
from foldlab.base.files.tensors import read_arrays
from foldlab.benchmark import prediction
from foldlab.data.store import Dataset
from foldlab.structure.reading import read_structure
from foldlab.tokenizers.files.token_files import read_records
from foldlab.tokenizers.interface import load_tokenizer
from foldlab.training.checkpoints import load_state
from helpers import foldlab, refused


def assert_noticed(path, read, size=8, places=150):
    whole, expected, refusals = path.read_bytes(), read(), 0
    for start in np.linspace(0, len(whole) - size, places, dtype=int):
        path.write_bytes(whole[:start] + bytes(size) + whole[start + size :])
        try:
            np.testing.assert_equal(read(), expected, f"at byte {start} of {len(whole)}")
        except UserError:
            refusals += 1
    assert refusals > places / 2


@pytest.fixture
def run(tiny_run, tmp_path):
    return shutil.copytree(tiny_run, tmp_path / "run")


def test_a_run_s_files(run):
    weights, scores = max(run.glob("checkpoints/*")), max(run.glob("scores/*"))
    assert_noticed(weights, lambda: read_arrays(weights))
    assert_noticed(scores, lambda: read_json(scores), size=2)
    assert_noticed(
        run / "state.pt", lambda: {name: value.numpy() for name, value in load_state(run)["model"].items()}, 64, 30
    )


@pytest.mark.parametrize("name", ["tokens.parquet", "tokens.jsonl"])
@pytest.mark.parametrize("size", [4, 64])
def test_token_files(small_split, tmp_path, name, size):
    steps = load_tokenizer()
    assert foldlab("tokens", "encode", small_split[0] / "data/val", "--out", tmp_path / name).status == 0
    assert_noticed(
        tmp_path / name,
        lambda: [one.digest() for one in read_records(tmp_path / name, steps)],
        size,
        int(os.environ.get("FUZZ_EXAMPLES", 300)),
    )


def test_a_data_set_s_index_and_a_structure(small_split, sample, tmp_path):
    folder, path = (
        shutil.copytree(small_split[0] / "data/val", tmp_path / "val"),
        Path(shutil.copy(sample / "1a7w_A.pdb", tmp_path)),
    )
    assert_noticed(folder / "index.arrow", lambda: Dataset(folder).chains)
    assert_noticed(path, lambda: read_structure(path).chains[0].positions, 81, 20)


def test_the_commands_name_the_damaged_file(run, tiny_run, sample, tmp_path):
    weights = max(run.glob("checkpoints/*"))
    weights.write_bytes(weights.read_bytes()[:-4000] + bytes(4000))
    assert refused(foldlab("predict", sample / "1a7w_A.a3m", "--model", run, "--out", tmp_path), weights, "damaged")
    benchmark = tiny_run / read_json(run / "result.json")["benchmark"]
    for line in ("{", "[]", '{"step": 1}', "\0\0"):
        (run / "metrics.jsonl").write_text(f"{line}\n")
        outcome = foldlab("report", run, "--benchmark", benchmark, "--out", tmp_path / "report.html")
        assert refused(outcome, "metrics.jsonl is damaged at line 1")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_names_that_are_not_utf_8(small_split, tmp_path):
    odd = tmp_path / os.fsdecode(b"caf\xe9")
    odd.mkdir()
    for path in (small_split[0].parent / "files").iterdir():
        shutil.copy(path, odd / f"{odd.name} {path.name}")
    alignment = min(odd.glob("*.a3m"))
    commands = [
        ("data", "build", odd, "--out", odd / "dataset"),
        ("split", odd / "dataset", "--out", odd / "public", "--private", odd / "private"),
        ("data", "export", odd / "public", "--out", odd / "exported", "--format", "parquet"),
        ("data", "import", odd / "exported", "--out", odd / "imported"),
        ("train", odd / "public", "--recipe", "af2-tiny", "--samples", 8, "--out", odd / odd.name),
        ("report", odd / odd.name, "--out", odd / f"{odd.name}.html"),
        ("predict", alignment, "--model", odd / odd.name, "--out", odd / "predicted"),
        ("tokens", "encode", *odd.glob("*.pdb"), "--out", odd / "tokens.parquet"),
        ("tokens", "decode", odd / "tokens.parquet", "--out", odd / "decoded"),
        ("score", odd / "decoded", odd / "decoded"),
    ]
    for command in commands:
        assert foldlab(*command, "--json").json, command
    assert Dataset(odd / "dataset").ids[0].startswith("caf\\xe9")


@pytest.mark.parametrize("exhaust", [lambda: np.empty(2**60, np.uint8), lambda: torch.empty(2**60, dtype=torch.uint8)])
def test_running_out_of_memory_is_explained(tmp_path, exhaust):
    with mock.patch.object(prediction, "predict_files", side_effect=lambda *_: exhaust()):
        assert refused(foldlab("predict", "a.fa", "--out", tmp_path), "not enough memory")


def test_a_parquet_token_file_may_be_edited_and_saved_again(small_split, tmp_path):
    assert foldlab("tokens", "encode", small_split[0] / "data/val", "--out", tmp_path / "a.parquet").status == 0
    pq.write_table(pq.read_table(tmp_path / "a.parquet")[:2], tmp_path / "b.parquet")
    assert foldlab("tokens", "decode", tmp_path / "b.parquet", "--out", tmp_path, "--json").json["structures"] == 2
