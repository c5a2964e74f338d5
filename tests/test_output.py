"""No command loses a user's file or a finished result, and none reuses what something else made."""

import json
import shutil
import subprocess
import sys
from itertools import count
from pathlib import Path
from unittest import mock

import pytest

import foldlab as package
from foldlab.base.errors import UserError
from foldlab.base.output import rules, stamped
from foldlab.base.output.folder import claim_folder
from foldlab.base.output.formats import FolderFormat
from foldlab.benchmark import run
from foldlab.benchmark.entries import recipes
from foldlab.benchmark.results import Run
from foldlab.data.store import Dataset
from foldlab.structure.reading import read_structure
from helpers import contents, foldlab, read_tsv, refused


@pytest.fixture
def given(small_split, tiny_run, sample, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    small = small_split[0].parent
    named = {"files": small / "files", "dataset": small / "dataset", "benchmark": small_split[0], "run": tiny_run}
    return lambda command: foldlab(*(word.format(sample=sample, **named) for word in command.split()))


def plant(folder):
    """A file of the user's in every folder."""
    mine = [path / name for path in (folder, *folder.rglob("[!.]*/")) for name in ("mine.txt", "mine.cif")]
    for path in mine:
        path.write_text("mine")
    return mine


@pytest.mark.parametrize("has_record", [True, False], ids=["recorded", "of version 0.1"])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("data build {files} --out out", "--max-length 50"),
        ("split {dataset} --out out/public --private out/private", "--seed 1"),
        ("data export {benchmark} --out out", "--format parquet"),
        ("train {benchmark} --recipe helix --out out", "--recipe extended"),
        ("report {run} --out out/report.html", ""),
    ],
)
def test_force_replaces_our_files_and_no_others(given, first, second, has_record):
    assert given(first).status == 0
    for record in () if has_record else Path("out").rglob(".*.files.json"):
        record.unlink()
    mine = plant(Path("out"))
    assert given(f"{first} {second} --force").status == 0
    assert all(path.read_text() == "mine" for path in mine)
    Path("out").rename("replaced")
    if Path("replaced/private").exists():
        second += " --salt-file replaced/private/salt.txt"
    assert given(f"{first} {second}").status == 0
    assert {name for name in contents(Path("replaced")) if "mine" not in name} == contents(Path("out")).keys()


@pytest.mark.parametrize(
    ("first", "second", "phrase"),
    [
        ("split {dataset} --out out --private private", "--val 500", "cannot be met"),
        ("split {dataset} --out out --private private", "--salt-file salt", "another salt"),
        ("data build {files} --out out", "--min-length 250", "No chain is eligible"),
        ("train {benchmark} --recipe helix --out out", "--tensorboard", "extra"),
    ],
)
def test_a_refused_command_leaves_the_old_result_whole(given, tmp_path, first, second, phrase):
    Path("salt").write_text("s" * 40)
    assert given(first).status == 0
    before = contents(tmp_path)
    with mock.patch.dict(sys.modules, tensorboard=None):
        assert refused(given(f"{first} {second} --force"), phrase)
    assert contents(tmp_path) == before


def test_a_failed_build_gives_no_right_to_later_files(given):
    assert refused(given("data build {files} --out . --min-length 250"), "ledger.tsv")
    Path("labels").mkdir()
    Path("labels/00000.arrow").write_text("mine")
    assert refused(given("data build {files} --out . --force"), "00000.arrow is in the way")
    Path("labels/00000.arrow").rename("labels/mine.arrow")
    assert given("data build {files} --out .").status == 0 and Path("labels/mine.arrow").read_text() == "mine"


def test_a_forced_run_continues_and_until_its_end_the_old_one_stands(given):
    assert given("train {benchmark} --recipe helix --out out").status == 0
    command, finish = "train {benchmark} --recipe af2-tiny --samples 8 --out out --force", OSError("full")
    with mock.patch.object(run, "_finish", side_effect=finish):
        assert refused(given(command), "full")
    assert Run("out").result["name"] == "helix" and Run("out").final_weights.exists()
    assert "Continuing from step 1" in given(command).stderr and Run("out").result["name"] == "af2-tiny"


def test_a_swap_that_is_cut_at_any_point_is_never_read_as_a_mixture(tmp_path):
    form = FolderFormat("thing", 1, "thing.json", ("parts/#",))

    def write(folder, version):
        with claim_folder(form, folder, {"version": version}, force=True) as work:
            (work / "parts").mkdir(exist_ok=True)
            for number in (0, version):
                (work / "parts" / str(number)).write_text(str(version))
            form.finish(work, {"version": version})

    def cut(act):
        return lambda *arguments: act(*arguments) if next(steps) != stop else sys.exit()

    for stop in range(6):
        write(folder := tmp_path / str(stop), 1)
        steps = count()
        with mock.patch.multiple(rules, move=cut(rules.move), delete=cut(rules.delete)), pytest.raises(SystemExit):
            write(folder, 2)
        assert not form.is_finished(folder) or contents(folder / "parts") == {"0": b"1", "1": b"1"}, stop
        with pytest.raises(UserError, match="finished thing"), claim_folder(form, folder, {}, force=False):
            pass
        assert contents(folder / "parts") == {"0": b"2", "2": b"2"} and form.read(folder)["version"] == 2


def test_a_prediction_never_replaces_a_structure_or_becomes_its_label(given, sample, dataset):
    Path("refs").mkdir()
    for extension in ("pdb", "a3m"):
        shutil.copy(sample / f"1a7w_A.{extension}", "refs")
    predict = "predict refs/1a7w_A.a3m --model {run} --out refs --force"
    assert refused(given(f"{predict} --format pdb"), "1a7w_A.pdb is in the way")
    assert given(predict).status == 0 and len(contents(Path("refs"))) == 3
    for name, options in (("plain", ""), ("asked", "--predicted-labels")):
        assert given(f"data build refs --out {name} {options}").status == 0
        assert (Dataset(name).labels("1a7w_A")["ca_coords"] == dataset.labels("1a7w_A")["ca_coords"]).all()
    Path("refs/1a7w_A.pdb").unlink()
    assert refused(given("data build refs --out none"), "--predicted-labels")
    assert given("data build refs --out none --predicted-labels").status == 0
    Path("refs/1a7w_A.cif").write_text(Path("refs/1a7w_A.cif").read_text() + "# my note\n")
    assert refused(given(predict), "in the way")


def test_other_programs_predictions_are_known_and_experiments_are_not_mistaken(shared, tmp_path):
    folder = shared("predicted-models")
    assert all(read_structure(path).predicted for path in folder.glob("*/model_*.pdb"))
    assert (
        "pLDDT"
        in read_structure(shutil.copy(folder / "T1038/model_alphafold2_casp14.pdb", tmp_path / "a.pdb")).predicted
    )
    experiments = [*folder.glob("*/native.pdb"), *shared("ordinary-files").glob("[1-35-9]*.cif")]
    assert not any(read_structure(path).predicted for path in experiments)


def test_two_bare_files_that_disagree_give_no_label(given, sample):
    atoms = [line for line in (sample / "1a7w_A.pdb").read_text().splitlines(True) if line.startswith("ATOM")]
    for folder, lines in (("a", atoms), ("b", atoms[:-1])):
        Path(folder).mkdir()
        Path(folder, "x.pdb").write_text("".join(lines))
    assert refused(given("data build a b --single-sequence --out out"), "keep one")
    assert [row["reason"] for row in read_tsv(Path("out/ledger.tsv"))] == ["duplicate_id"] * 2


@pytest.mark.parametrize("command", ["predict {sample}/1a7w_A.a3m --model {run}", "tokens decode tokens.jsonl"])
@pytest.mark.parametrize("shard", [(0, 1), (1, 2)])
def test_a_second_writer_of_structures_is_refused(given, command, shard):
    assert given("tokens encode {sample}/1a7w_A.pdb --out tokens.jsonl").status == 0
    with stamped.claim_stamped(Path("out"), {}, force=False, reuse=False, shard=shard):
        assert refused(given(f"{command} --out out"), "Another process")
    assert given(f"{command} --out out").status == 0 and list(contents(Path("out"))) == ["1a7w_A.cif"]


def test_equal_weights_with_another_recipe_predict_anew(given):
    for name in ("helix", "extended"):
        assert given(f"train {{benchmark}} --recipe {name} --out {name}").status == 0
    assert Run("helix").final_weights.read_bytes() == Run("extended").final_weights.read_bytes()
    assert given("predict {sample}/1a7w_A.a3m --model helix --out out").status == 0
    assert refused(given("predict {sample}/1a7w_A.a3m --model extended --out out"), "--force")


def test_an_interrupted_decode_does_not_vouch_for_another_s_files(given):
    for codes in (32, 64):
        assert given(f"tokens encode {{files}} --codes {codes} --out {codes}.jsonl").status == 0
    with mock.patch.object(stamped, "write_bytes", side_effect=OSError("full")):
        assert refused(given("tokens decode 32.jsonl --out out"), "full")
    assert given("tokens decode 64.jsonl --out out").status == 0
    before = contents(Path("out"))
    assert refused(given("tokens decode 32.jsonl --out out"), "other input")
    with mock.patch.object(rules, "move", side_effect=OSError("full")):
        assert refused(given("tokens decode 32.jsonl --out out --force"), "full")
    assert contents(Path("out")).items() > before.items()
    with mock.patch.object(stamped, "write_bytes", side_effect=AssertionError):
        assert given("tokens decode 32.jsonl --out out --force").status == 0
    assert contents(Path("out")).keys() == before.keys() and contents(Path("out")).items().isdisjoint(before.items())


def test_an_edit_to_a_built_in_model_is_noticed_everywhere(given, small_split, monkeypatch):
    submit = f"submit {{benchmark}} --private {small_split[1]} --recipe helix --out"
    Path("study").mkdir()
    Path("study/study.yaml").write_text(f"benchmark: {small_split[0]}\nrecipe: helix\n")
    assert given(f"{submit} before").status == given("study run study").status == 0
    source = Path(package.__file__).parent / "folding/floors.py"
    assert Path("before/code-copy/foldlab/folding/floors.py").read_text() == source.read_text()
    assert Path("before/code-copy/foldlab/geometry/building.py").exists()

    read = Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda path: read(path) + b"# edited\n" * (path == source))
    scored = len(list(small_split[1].glob("run-scores/*.json")))
    assert given(f"{submit} after").status == 0 and len(list(small_split[1].glob("run-scores/*.json"))) > scored
    assert given("study status study --json").json["runs"][0]["state"] == "changed"
    report = given("report before after --json").json
    assert report["outdated"] == ["before"] and report["comparisons"][0]["differs_in"] == ["code"]
    assert source not in recipes.load_recipe("quick").code_files().values()


def test_a_kernel_is_compiled_again_when_a_file_that_it_imports_changes(tmp_path):
    source = Path(package.__file__).parent
    shutil.copytree(source / "base", tmp_path / "foldlab/base")
    (tmp_path / "foldlab/__init__.py").touch()
    (tmp_path / "foldlab/folding").mkdir()
    (tmp_path / "foldlab/folding/model.py").write_text(
        "from foldlab.base.kernels import kernel\nfrom foldlab.folding.sizes import BINS\n"
        "@kernel\ndef bins():\n    return BINS\n"
    )
    for bins in (1, 22):
        (tmp_path / "foldlab/folding/sizes.py").write_text(f"BINS = {bins}\n")
        command = [sys.executable, "-c", "from foldlab.folding.model import bins; print(bins())"]
        assert json.loads(subprocess.check_output(command, cwd=tmp_path)) == bins
