import sys
from unittest import mock

from foldlab.base.kernels import kernel
from helpers import foldlab, refused


def test_a_kernel_runs_where_it_cannot_be_cached():
    assert kernel(eval("lambda x: x + 1"))(1) == 2


def test_a_missing_extra_names_a_command_for_this_python(tmp_path):
    (tmp_path / "a.bcif").touch()
    with mock.patch.dict(sys.modules, biotite=None):
        outcome = foldlab("score", tmp_path / "a.bcif", tmp_path / "a.bcif")
    assert refused(outcome, '"bcif" extra', sys.executable, "-m pip install 'biotite>=1.2'\n")


def test_a_missing_program_names_its_package(dataset, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    outcome = foldlab(
        "split", dataset.folder, "--homology=mmseqs2", "--out", tmp_path / "a", "--private", tmp_path / "b"
    )
    assert refused(outcome, "apt-get install mmseqs2")
