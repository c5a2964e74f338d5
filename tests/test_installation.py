import shutil
import subprocess
import sys
from unittest import mock

from foldlab.base.kernels import kernel
from helpers import ROOT, foldlab, needs, refused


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
