import shutil
import subprocess
import sys
from unittest import mock

from foldlab.base.kernels import kernel
from helpers import ROOT, foldlab, foldlab_process, needs, refused


def test_a_kernel_runs_where_it_cannot_be_cached():
    assert kernel(eval("lambda x: x + 1"))(1) == 2


def test_a_missing_extra_names_a_command_for_this_python(tmp_path):
    (tmp_path / "a.bcif").touch()
    with mock.patch.dict(sys.modules, biotite=None):
        outcome = foldlab("score", tmp_path / "a.bcif", tmp_path / "a.bcif")
    assert refused(outcome, '"bcif" extra', sys.executable, "-m pip install 'biotite>=2.0'\n")


def test_a_missing_program_names_its_package(dataset, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    outcome = foldlab(
        "split", dataset.folder, "--homology=mmseqs2", "--out", tmp_path / "a", "--private", tmp_path / "b"
    )
    assert refused(outcome, "apt-get install mmseqs2")


def test_training_ends_with_its_own_last_line(small_split, tmp_path):
    outcome = foldlab_process("train", small_split[0], "--recipe=af2-tiny", "--samples=8", "--out", tmp_path)
    assert outcome.status == 0 and "FoldScore" in outcome.stderr.splitlines()[-1], outcome.stderr


@needs("make")
def test_make_names_what_is_missing_before_it_changes_anything(tmp_path):
    def make(*variables):
        done = subprocess.run(["make", "demo", *variables], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode and (tmp_path / ".venv/old").exists()
        return done.stderr

    for name in ("Makefile", ".python-version", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / ".venv/old").mkdir(parents=True)
    assert "C++ compiler" in make(f"PYTHON={sys.executable}", "CXX=no-such-compiler")
    (tmp_path / ".python-version").write_text("3.99\n")
    assert "uv python install 3.99" in make(f"PYTHON={sys.executable}")
