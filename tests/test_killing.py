"""A command that is killed midway and run again leaves what an unbroken one does.

Training, studies, downloads and the training of foldtoken4 are killed in the tests of their packages.
"""

import shutil
import signal
import subprocess
import sys

import pytest

from helpers import contents, foldlab

DOOMED = """
import glob, os, signal, sys
from foldlab.cli import main

def kill_before_the_next_file_appears(event, _, command=os.getpid(), begun=sys.argv.pop(1)):
    if event == "os.rename" and glob.glob(begun):
        os.kill(command, signal.SIGKILL)

sys.addaudithook(kill_before_the_next_file_appears)
main()
"""


@pytest.fixture(scope="module")
def given(sample, dataset, sample_split, salt_file, tmp_path_factory):
    folder = tmp_path_factory.mktemp("given")
    (folder / "structures").mkdir(), (folder / "alignments").mkdir()
    for path in sorted(sample.glob("*.pdb"))[:40]:
        shutil.copy(path, folder / "structures")
    for id_ in sorted(dataset.ids, key=lambda id_: len(dataset.chains[id_].sequence))[:3]:
        shutil.copy(sample / f"{id_}.a3m", folder / "alignments")
    assert foldlab("tokens", "encode", folder / "structures", "--out", folder / "tokens.jsonl").status == 0
    assert foldlab("data", "export", sample_split[0], "--out", folder / "npz").status == 0
    named = {"sample": sample, "dataset": dataset.folder, "benchmark": sample_split[0], "salt": salt_file}
    return named | {path.stem: path for path in folder.iterdir()}


@pytest.mark.parametrize(
    ("command", "begun"),
    [
        ("data build {sample} --out out", "out/labels/00001.arrow"),
        ("data export {benchmark} --out out", "out/processed_labels/*.npz"),
        ("data export {benchmark} --out out --format parquet", "out/data/*.parquet"),
        ("data import {npz} --out out", "out/data/train/labels/00001.arrow"),
        ("split {dataset} --out out --private private --salt-file {salt}", "private/work/*.parquet"),
        ("predict {alignments} --out out", "out/*.cif"),
        ("tokens encode {structures} --out out.parquet", ".out.parquet.new/work/journal.txt"),
        ("tokens convert {tokens} --codes 64 --out out.jsonl", ".out.jsonl.new/work/journal.txt"),
        ("tokens decode {tokens} --out out", "out/*.cif"),
        ("tokens train {structures} --max-codes 64 --rounds 3 --out out", "out/sizes/*.safetensors"),
    ],
    ids=lambda text: text.partition(" --")[0],
)
def test_the_same_command_finishes_the_work(given, tmp_path, monkeypatch, command, begun):
    words, results = [word.format_map(given) for word in command.split()], []
    for name in ("unbroken", "killed"):
        (tmp_path / name).mkdir()
        monkeypatch.chdir(tmp_path / name)
        if name == "killed":
            doomed = [sys.executable, "-c", DOOMED, begun, *words]
            assert subprocess.run(doomed, capture_output=True, timeout=300).returncode == -signal.SIGKILL
        outcome = foldlab(*words)
        assert outcome.status == 0, outcome.stderr
        results.append(contents(tmp_path / name))
    assert results[0] and results[0] == results[1]
