import json
import os
import subprocess
import time
from dataclasses import replace

import pytest

from foldlab.base.files.configs import get_key
from foldlab.base.output.rules import differences
from foldlab.benchmark.entries.recipes import load_recipe, resolve
from foldlab.benchmark.results import Run
from foldlab.benchmark.study.spec import Study
from foldlab.benchmark.tracks import load_track
from helpers import FOLDLAB, foldlab, refused

UNCLAMPED, FIXED_4, NO_FINE_TUNING = (
    {"loss.clamp": "unclamped"},
    {"model.cycles": 4, "model.recycling": "fixed"},
    {"schedule.fine_tuning": False},
)
TABLE_8 = {
    "medium-default": {},
    "tiny-default": {"model.profile": "tiny", "model.cycles": 1},
    "fape-batchwise-90": {},
    "fape-soft-90": {"loss.clamp": "soft"},
    "fape-samplewise-90": {"loss.clamp": "samplewise"},
    "fape-samplewise-50": {"loss.clamp": "samplewise", "loss.clamp_probability": 0.5},
    "fape-unclamped": UNCLAMPED,
    "fape-unclamp-at-fine-tuning": {"loss.clamp": "until_fine_tuning"},
    "one-cycle": {"model.cycles": 1, "model.recycling": "fixed"},
    **{f"sampled-{cycles}-cycles": {"model.cycles": cycles} for cycles in (4, 6, 8)},
    "fixed-4-cycles": FIXED_4,
    "no-fine-tuning": NO_FINE_TUNING,
    "fixed-4-unclamped-no-fine-tuning": FIXED_4 | UNCLAMPED | NO_FINE_TUNING,
}
# Stand-ins for Slurm: sbatch keeps the script for the test to run, and squeue lists the file `queue`.
SLURM = {
    "sbatch": 'cp "$1" "$(dirname "$0")/script"; echo 77_0 77_1 > "$(dirname "$0")/queue"; echo Submitted batch job 77',
    "srun": 'while [[ $1 == --* ]]; do [[ $1 == --unbuffered ]] || shift; shift; done; exec "$@"',
    "squeue": 'cat "$(dirname "$0")/queue"',
}


@pytest.fixture
def study(small_split, tmp_path):
    def write(text):
        (tmp_path / "study").mkdir(exist_ok=True)
        (tmp_path / "study" / "study.yaml").write_text(f"benchmark: {small_split[0]}\n{text}")
        return tmp_path / "study"

    return write


def states(folder):
    return {row["name"]: row["state"] for row in foldlab("study", "status", folder, "--json").json["runs"]}


@pytest.fixture(scope="module")
def paper(small_split, tmp_path_factory):
    folder = tmp_path_factory.mktemp("paper")
    assert (
        foldlab("study", "init", folder, "--benchmark", small_split[0], "--preset", "paper", "--json").json["runs"]
        == 15
    )
    return {run.variant: run for run in Study.load(folder).runs}


def test_the_paper_s_runs_differ_from_the_default_as_table_8_says(paper):
    configs = {
        name: resolve(load_recipe(run.recipe), load_track(run.track), run.overrides)[0].config
        for name, run in paper.items()
    }
    default = configs["medium-default"]
    assert (default["model"]["profile"], default["model"]["cycles"], default["model"]["recycling"]) == (
        "medium",
        2,
        "sampled",
    )
    assert (default["loss"]["clamp"], default["loss"]["clamp_probability"], default["schedule"]["fine_tuning"]) == (
        "batchwise",
        0.9,
        True,
    )
    assert (default["train"]["max_steps"], default["data"]["msa_depth"], default["model"]["msa"]["clusters"]) == (
        30_000,
        256,
        192,
    )
    found = {
        name: {key: config[key.split(".")[0]][key.split(".")[1]] for key in differences(default, config)}
        for name, config in configs.items()
    }
    assert found == TABLE_8


def test_each_run_of_the_findings_changes_what_the_paper_changed(small_split, tmp_path):
    assert foldlab("study", "init", tmp_path, "--benchmark", small_split[0], "--preset", "findings").status == 0
    runs = [run for run in Study.load(tmp_path).runs if run.seed == 0]
    default, *others = (
        resolve(load_recipe(run.recipe), load_track(run.track), run.overrides)[0].config for run in runs
    )
    changes = [{key: get_key(config, key) for key in differences(default, config)} for config in others]
    assert changes == [UNCLAMPED, FIXED_4, NO_FINE_TUNING, UNCLAMPED | FIXED_4 | NO_FINE_TUNING]


@pytest.mark.parametrize("name", TABLE_8)
def test_each_of_the_paper_s_runs_starts(paper, name, monkeypatch):
    monkeypatch.setattr("foldlab.benchmark.fitting.scored_steps", lambda *_: (1,))
    monkeypatch.setattr(
        "foldlab.benchmark.run._finish", lambda job, work, world, fitted, *__, **___: fitted.model_dump()
    )
    run = replace(paper[name], overrides=(*paper[name].overrides, "train.samples=1", "data.crop_size=16"))
    assert foldlab(*run.arguments(), "--json").json["training_seconds"] > 0


def test_the_user_s_memory_files_are_never_overwritten(small_split, tmp_path):
    assert refused(foldlab("study", "init", tmp_path), "--benchmark")
    assert foldlab("study", "init", tmp_path, "--benchmark", small_split[0]).status == 0
    for name in ("PLAN.md", "RUNNING_NOTES.md"):
        (tmp_path / name).write_text("mine")
    (tmp_path / "study.yaml").write_text(
        (tmp_path / "study.yaml").read_text() + "grid: {optim.lr: [1e-3, 2e-3], model.cycles: [2]}\n"
    )
    assert foldlab("study", "init", tmp_path, "--json").json["runs"] == 12
    assert (tmp_path / "PLAN.md").read_text() == (tmp_path / "RUNNING_NOTES.md").read_text() == "mine"
    assert "unclamped-lr=0.002-cycles=2-seed1" in (tmp_path / "EXPERIMENT_INDEX.md").read_text()


def test_a_study_survives_a_kill_and_a_failed_run(study, tmp_path):
    text = "recipe: af2-tiny\nsamples: 96\nset: {data.crop_size: 32}\n"
    text += "runs:\n  bad: {set: {optim.lr: -1}}\n  good:\n  floor: {recipe: helix}\n"
    folder = study(text)
    process, log = (
        subprocess.Popen([*FOLDLAB, "study", "run", folder], stderr=subprocess.DEVNULL),
        folder / "runs/good-seed0/metrics.jsonl",
    )
    while not log.exists() or log.read_text().count("\n") < 3:
        assert process.poll() is None
        time.sleep(0.01)
    assert states(folder) == {"bad-seed0": "failed", "good-seed0": "running", "floor-seed0": "pending"}
    assert refused(foldlab("study", "run", folder), "Another process")
    process.kill(), process.wait()

    outcome = foldlab("study", "run", folder, "--device", "cpu", "--device", "cpu")
    assert outcome.status == 1 and "Continuing from step" in (folder / "logs/good-seed0.log").read_text()
    status = foldlab("study", "status", folder, "--rate", 3, "--json").json
    assert [failure["name"] for failure in status["failures"]] == ["bad-seed0"] and "optim.lr" in status["failures"][0][
        "error"
    ]
    assert (status["counts"]["finished"], status["best"]["variant"]) == (2, "floor")
    assert status["cost"] == 3 * status["device_hours"] > 0 and status["progress"] == pytest.approx(2 / 3)
    assert f"{Run(folder / 'runs/good-seed0').result['foldscore']:.3f}" in (folder / "EXPERIMENT_INDEX.md").read_text()
    assert foldlab("report", folder, "--out", tmp_path / "report.html", "--json").json["comparisons"][0]["chains"] == 3

    study(text.replace("helix", "extended").replace("  bad: {set: {optim.lr: -1}}\n", ""))
    finished = (folder / "runs/good-seed0/result.json").read_text()
    assert foldlab("study", "run", folder).status == 1
    assert states(folder) == {"good-seed0": "finished", "floor-seed0": "changed"}
    assert foldlab("study", "run", folder, "--force").status == 0
    assert (
        Run(folder / "runs/floor-seed0").result["name"] == "extended"
        and (folder / "runs/good-seed0/result.json").read_text() == finished
    )


def test_runs_go_to_slurm_as_one_array_and_only_once(study, tmp_path, monkeypatch):
    folder, programs = (
        study("runs: {a: {recipe: helix}, b: {recipe: extended}}\nslurm: {partition: short, time: 30}\n"),
        tmp_path / "bin",
    )
    programs.mkdir()
    for name, body in SLURM.items():
        (programs / name).write_text(f"#!/bin/bash\n{body}\n")
        (programs / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{programs}{os.pathsep}{os.environ['PATH']}")
    assert foldlab("study", "run", folder, "--slurm", "--json").json["counts"]["queued"] == 2
    script = (programs / "script").rename(tmp_path / "script")
    assert "--partition=short" in script.read_text() and "--array=0-1" in script.read_text()
    assert foldlab("study", "run", folder, "--slurm").status == 0 and not (programs / "script").exists()
    for task in range(2):
        variables = {"SLURM_JOB_ID": str(78 + task), "SLURM_ARRAY_JOB_ID": "77", "SLURM_ARRAY_TASK_ID": str(task)}
        subprocess.run(["bash", script], env=os.environ | variables, check=True, capture_output=True)
    (programs / "queue").write_text("")
    assert set(states(folder).values()) == {"finished"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("recipe: helix\nseed: 1", "seed is an unknown key"),
        ("runs: {a: {}}", "give a recipe"),
        ("recipe: helix\nruns: {a/b: {}, A_b: {}}", "two runs"),
        (f"recipe: helix\ngrid: {json.dumps({key: list(range(30)) for key in 'abc'})}", "limit"),
    ],
)
def test_faulty_studies_are_refused(study, text, message):
    assert refused(foldlab("study", "run", study(text)), message)
