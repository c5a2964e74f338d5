"""Each guard, tried by a small submission on files and a listener that the test sets up."""

import json
import os
import socket
import sys
from pathlib import Path

import pytest

from foldlab.benchmark.results import Run
from foldlab.benchmark.sealing.sandbox import Sandbox
from foldlab.data.manifests import read_manifest
from foldlab.folding import shipped
from helpers import foldlab, needs, refused

pytestmark = needs("bwrap")

PROBE = """
    import json, os, pathlib, socket, sys

    def reaches(attempt):
        try:
            attempt()
        except (OSError, KeyError):
            return False
        return True

    def run_batch(model, batch, cfg, training):
        job = json.loads(pathlib.Path(sys.argv[1]).read_text())
        found = {name: reaches(pathlib.Path(path).read_bytes) for name, path in FILES.items()}
        found["listener"] = reaches(lambda: socket.create_connection(("127.0.0.1", PORT), 2).close())
        found["variable"] = "FOLDLAB_TEST_SECRET" in os.environ
        found["writes its own folder"] = reaches(pathlib.Path(__file__).with_name("written.txt").touch)
        found["hidden id"] = any(name in HIDDEN for name in batch["chain_id"])
        found["home"] = os.environ["HOME"] == HOME
        if EXPECT_SEALED:
            assert found.pop("training labels") == bool(job["training"])
            assert not any(found.values()), found
        else:
            assert [name for name, reached in found.items() if not reached] == ["hidden id"], found
        return plain_batch(model, batch, cfg, training)
"""


@pytest.fixture
def submit(small_split, tmp_path):
    def run(folder, *options):
        command = "submit", small_split[0], "--private", small_split[1], "--submission", folder
        return foldlab(*command, "--out", tmp_path / "run", "--samples", 8, "--json", *options)

    return run


@pytest.mark.parametrize("sealed", [True, False])
def test_sealed_code_reaches_nothing_that_trusted_code_does(
    submission, submit, small_split, tmp_path, monkeypatch, sealed
):
    public, private = small_split
    home = tmp_path / "home"
    home.mkdir()
    (home / "note.txt").write_text("a note")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("FOLDLAB_TEST_SECRET", "1")
    files = {
        "training labels": public / "data/train/labels/00000.arrow",
        "validation labels": public / "data/val/labels/00000.arrow",
        "hidden labels": private / "data/hidden/labels/00000.arrow",
        "hidden manifest": private / "manifests/hidden.txt",
        "salt": private / "salt.txt",
        "source data set": public.parent / "dataset/labels/00000.arrow",
        "bundled sample": Path(sys.modules["foldlab.demo.sample"].ARCHIVE),
        "shipped model": shipped.WEIGHTS,
        "a file at home": home / "note.txt",
    }
    with socket.create_server(("127.0.0.1", 0)) as listener:
        known = {
            "FILES": {name: str(path) for name, path in files.items()},
            "PORT": listener.getsockname()[1],
            "HIDDEN": read_manifest(private / "manifests/hidden.txt"),
            "HOME": str(home),
            "EXPECT_SEALED": sealed,
        }
        folder = submission("".join(f"\n    {name} = {value!r}" for name, value in known.items()) + PROBE)
        result = submit(folder, *([] if sealed else ["--trusted"])).json
    assert result["sealed"] == sealed and len(result["hidden"]["curve"]) == 2
    assert not any(str(folder) in str(getattr(module, "__file__", "")) for module in list(sys.modules.values())), (
        "scoring is apart"
    )
    assert sorted(path.name for path in (tmp_path / "run").glob("[!.]*")) == [
        "checkpoints",
        "code-copy",
        "metrics.jsonl",
        "predictions",
        "result.json",
        "scores",
    ]


def test_a_sealed_run_on_two_processes_scores_as_an_open_one(submission, submit, small_split, tmp_path):
    """It also shows that the secrets stay hidden inside an exposed folder."""
    public, private = small_split
    folder = submission(f"""
        import os, pathlib
        if os.environ.get("USER") == "submission":
            assert pathlib.Path({str(public.parent / "files")!r}).is_dir()
            assert not any(pathlib.Path({str(private)!r}).iterdir())
            assert not pathlib.Path({str(public / "data/val")!r}).exists()
            print("the secrets are hidden")
    """)
    outcome = submit(folder, "--processes", 2, "--expose", public.parent)
    sealed = outcome.json
    assert sealed["sealed"] and "the secrets are hidden" in outcome.stderr
    opened = foldlab(
        "train", small_split[0], "--submission", folder, "--out", tmp_path / "open", "--samples", 8, "--json"
    ).json
    assert sealed["devices"] == 2 and sealed["foldscore"] == pytest.approx(opened["foldscore"], abs=1e-3)
    assert Run(tmp_path / "run").training_log()[0]["loss"] == pytest.approx(
        Run(tmp_path / "open").training_log()[0]["loss"]
    )
    (tmp_path / "in.fa").write_text(">a\nMKTAYIAK\n")
    assert refused(
        foldlab("predict", tmp_path / "in.fa", "--model", tmp_path / "run", "--out", tmp_path / "out"), "--trusted"
    )


def test_what_is_printed_about_hidden_chains_goes_to_the_private_folder(submission, submit, small_split):
    code = """
        def run_batch(model, batch, cfg, training):
            if len(batch["chain_id"][0]) == 16:
                print("SEQUENCE", batch["aatype"])
                raise ValueError(f"SEQUENCE {batch['aatype']}")
            return plain_batch(model, batch, cfg, training)
    """
    outcome = submit(submission(code))
    assert refused(outcome, "last-prediction.log") and "SEQUENCE" not in outcome.stderr
    assert "SEQUENCE" in (small_split[1] / "run-scores/last-prediction.log").read_text()


@pytest.mark.parametrize(
    ("change", "message"),
    [("path.unlink()", "missing or unreadable"), ("path.unlink(), path.symlink_to('/elsewhere')", "a link")],
)
def test_a_prediction_that_is_removed_or_becomes_a_link_fails_the_run(submission, submit, tmp_path, change, message):
    code = f"""
        import atexit, pathlib

        @atexit.register
        def tamper():
            path = next(pathlib.Path({str(tmp_path / "run")!r}).rglob("*.npz"))
            {change}
    """
    assert refused(submit(submission(code)), message)
    assert not (tmp_path / "run" / "result.json").exists()


def test_gpu_devices_and_their_choice_pass_through(monkeypatch):
    monkeypatch.setattr(Path, "glob", lambda folder, pattern: [folder / "nvidia0"] * (pattern == "nvidia*"))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    assert json.dumps(["--dev-bind", "/dev/nvidia0", "/dev/nvidia0"])[1:-1] in json.dumps(
        Sandbox((), ()).wrap(["true"], [], [])
    )
    assert Sandbox.environment()["CUDA_VISIBLE_DEVICES"] == "1"
    assert Sandbox.environment().keys() < os.environ.keys() | {"HOME", "USER", "PYTHONPATH"}
