import json
import shutil
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest

from foldlab.benchmark.results import Run
from foldlab.demo import walk
from helpers import foldlab, refused


def traces(page, panel, index=0):
    return page.evaluate(f"document.querySelectorAll('#{panel} .plot')[{index}].data")


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("démo with spaces")
    with mock.patch.dict(walk.RECIPES, quick=("train.validations=1", "descent.starts=1", "descent.steps=10")):
        assert foldlab("demo", "--out", folder, "--samples", 8, "--json").json["audit"]["passed"]
    return folder


def test_the_demo_leaves_what_it_promises(demo):
    for name in (
        "benchmark/manifests/train.txt",
        "private/manifests/hidden.txt",
        "runs/af2-tiny/result.json",
        "runs/quick/result.json",
        "report.html",
    ):
        assert (demo / name).is_file()
    assert refused(foldlab("demo", "--out", demo), "--force")
    page = (demo / "report.html").read_text()
    assert not any(id_ in page for id_ in (demo / "private/manifests/hidden.txt").read_text().split())


def test_the_demo_s_page_shows_the_run_as_it_is(demo, open_page):
    result, page = Run(demo / "runs/af2-tiny").result, open_page(demo / "report.html")
    assert "does not reach the no-learning floor" in page.inner_text(".verdict")
    assert f"{result['foldscore']:.3f}" in page.inner_text("#scores-val")
    assert f"{result['final_hidden_foldscore']:.3f}" in page.inner_text("#scores-hidden")
    lines = {trace["name"]: trace["y"] for trace in traces(page, "curves")}
    assert lines["af2-tiny"][-1] == result["foldscore"]
    assert lines["floor: extended"] == [result["floor"]["extended"]["foldscore"]] * 2
    assert [len(trace["y"]) for trace in traces(page, "components")] == [8] * 4
    assert [trace["name"] for trace in traces(page, "balance")] == ["train", "val", "hidden", "pool"]
    assert page.locator("#round-trip-sizes tbody tr").count() == 3 and len(traces(page, "round-trip")) == 2
    assert "keeps to its protocol" in page.inner_text("#audit-verdict")


def test_the_overlay_is_drawn_in_3d_and_follows_its_menu(demo, open_page):
    page = open_page(demo / "report.html")
    first = traces(page, "overlays")
    page.select_option("#overlays select", index=1)
    truth, model, _ = traces(page, "overlays")
    assert truth != first[0] and page.locator("#overlays canvas").count() > 0
    assert page.evaluate("!!document.querySelector('#overlays .plot')._fullLayout.scene._scene.glplot")
    centres = [np.nanmean(np.array([trace[axis] for axis in "xyz"], float), axis=1) for trace in (truth, model)]
    assert np.linalg.norm(centres[0] - centres[1]) < 1


def test_names_with_html_stay_text(tiny_run, small_split, tmp_path, open_page):
    name = "<img src=x onerror=alert(1)><b>bold & <!--<script>"
    run = shutil.copytree(tiny_run, tmp_path / "moved" / "away" / name)
    assert refused(foldlab("report", run, "--out", tmp_path / "page.html"), "--benchmark")
    assert foldlab("report", run, "--benchmark", small_split[0], "--out", tmp_path / "page.html").status == 0
    page = open_page(tmp_path / "page.html")
    assert page.locator("img").count() == 0
    assert name in page.inner_text("#scores-val") and name in page.locator("#curves .legendtext").all_text_contents()


def test_runs_on_other_data_are_not_mixed(tiny_run, demo, tmp_path):
    assert refused(
        foldlab("report", tiny_run, demo / "runs/af2-tiny", "--out", tmp_path / "page.html"), "different data"
    )


def test_a_newer_format_is_refused(tiny_run, tmp_path):
    (tmp_path / "result.json").write_text(json.dumps(Run(tiny_run).result | {"format_version": 99}))
    assert refused(foldlab("report", tmp_path, "--out", tmp_path / "page.html"), "Upgrade foldlab")


def test_help_imports_nothing_heavy():
    program = "import sys, foldlab.cli; print({'numpy', 'torch', 'pydantic'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"
