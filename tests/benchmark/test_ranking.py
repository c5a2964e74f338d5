import json
import shutil

import numpy as np
import pytest
from scipy.stats import ttest_rel

from foldlab.benchmark.tracks import load_track
from foldlab.scoring.statistics import paired_interval
from foldlab.structure.reading import read_structure
from foldlab.structure.residues import CA
from foldlab.structure.superposition import rmsd
from helpers import foldlab, refused


@pytest.fixture(scope="module")
def runs(small_split, tmp_path_factory):
    """On a track of the user's own, with a free seed."""
    folder = tmp_path_factory.mktemp("ranking")
    (folder / "brief.yaml").write_text("samples: 16\nseed: null\ncrop_size: 32\n")
    made = {"helix": ["helix"], "extended": ["extended"], "longer": ["af2-tiny", "--samples=24"]}
    made |= {f"tiny-seed{seed}": ["af2-tiny", f"--seed={seed}"] for seed in range(3)}
    for name, options in made.items():
        command = "submit", small_split[0], "--private", small_split[1], "--track", folder / "brief.yaml"
        assert foldlab(*command, "--out", folder / name, "--recipe", *options).status == 0
    return folder


def edited_copy(run, folder, **changes):
    shutil.copytree(run, folder)
    (folder / "result.json").write_text(json.dumps(json.loads((run / "result.json").read_text()) | changes))
    return folder


def test_the_tracks_are_the_paper_s():
    tracks = [load_track(name) for name in ("limited", "research_large", "unlimited")]
    assert [(track.samples, track.rank_by) for track in tracks] == [
        (240_000, "foldscore_auc"),
        (960_000, "foldscore_auc"),
        (None, "foldscore"),
    ]
    assert (tracks[0].batch_size, tracks[0].crop_size, tracks[0].msa_depth, tracks[0].seed) == (8, 256, 192, 0)


@pytest.mark.parametrize(
    "change",
    [
        "--samples=8",
        "--seed=1",
        "--set=data.crop_size=64",
        "--set=data.msa_depth=8",
        "--set=train.max_steps=5",
        "--set=train.validations=2",
    ],
)
def test_any_changed_constant_is_off_track(small_split, tmp_path, change):
    assert (
        len(
            foldlab("train", small_split[0], "--recipe", "helix", "--out", tmp_path, change, "--json").json["off_track"]
        )
        == 1
    )


def test_a_track_file_cannot_pass_for_a_built_in_one(small_split, tmp_path):
    (tmp_path / "mine.yaml").write_text("name: limited\nsamples: 8\n")
    assert refused(
        foldlab(
            "train", small_split[0], "--recipe", "helix", "--track", tmp_path / "mine.yaml", "--out", tmp_path / "run"
        ),
        "Rename",
    )


def test_runs_rank_by_hidden_area_and_off_track_ones_never(runs, tmp_path, open_page):
    board = foldlab("leaderboard", runs, "--out", tmp_path / "board.html", "--json").json
    areas = {
        path.parent.name: json.loads(path.read_text())["foldscore_auc_hidden"] for path in runs.glob("*/result.json")
    }
    assert [entry["run"] for entry in board["entries"]] == sorted(
        areas.keys() - {"longer"}, key=areas.get, reverse=True
    )
    assert board["unranked"] == [{"run": "longer", "reason": "train.samples is 24, not 16"}]
    assert board["floor"]["helix"]["mean"]["foldscore"] == pytest.approx(areas["helix"])
    assert "floor: extended" in foldlab("leaderboard", runs).stdout
    page = open_page(tmp_path / "board.html")
    assert f"{areas['tiny-seed0']:.3f}" in page.inner_text("#ranking") and "longer" in page.inner_text("#unranked")


def test_ties_go_to_the_final_score_and_then_to_the_earlier_run(runs, tmp_path):
    hidden = json.loads((runs / "helix/result.json").read_text())["hidden"]
    edited_copy(runs / "helix", tmp_path / "a-late", finished="2030")
    edited_copy(runs / "helix", tmp_path / "b-early", finished="2020")
    hidden["final"]["mean"]["foldscore"] += 0.01
    edited_copy(runs / "helix", tmp_path / "c-higher", finished="2040", hidden=hidden)
    assert [entry["run"] for entry in foldlab("leaderboard", tmp_path, "--json").json["entries"]] == [
        "c-higher",
        "b-early",
        "a-late",
    ]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"track": "limited"}, "--track"),
        ({"track_constants": {}}, "track definitions"),
        ({"data_fingerprint": "0"}, "different data"),
        ({"hidden_fingerprint": "0"}, "hidden splits"),
        ({"scorer_version": 0}, "scorer versions"),
    ],
)
def test_unlike_runs_are_not_mixed(runs, tmp_path, changes, message):
    assert refused(foldlab("leaderboard", runs, edited_copy(runs / "helix", tmp_path / "other", **changes)), message)


def test_with_one_seed_the_interval_is_the_paired_t_test_s():
    first, second = np.random.default_rng(0).normal(size=(2, 1, 30))
    assert paired_interval(first, second, True)[1:] == pytest.approx(
        ttest_rel(second[0], first[0]).confidence_interval()
    )


@pytest.mark.parametrize("same_seeds", [True, False])
def test_equal_recipes_are_seldom_told_apart_however_much_seeds_matter(same_seeds):
    generator = np.random.default_rng(0)

    def scores(chains):
        return chains + generator.normal(0, 0.02, (3, 1)) + generator.normal(0, 0.01, (3, 200))

    intervals = [paired_interval(scores(chains), scores(chains), same_seeds) for chains in generator.random((500, 200))]
    assert 0.02 < np.mean([low > 0 or high < 0 for _, low, high in intervals]) < 0.07


def test_the_report_says_which_is_better_or_that_one_seed_cannot_tell(runs, tmp_path, open_page):
    written = foldlab("report", runs, "--baseline", "tiny-seed1", "--out", tmp_path / "report.html", "--json").json
    rows = {row["run"]: row for row in written["comparisons"]}
    assert (rows["helix"]["baseline"], rows["helix"]["baseline_seeds"], rows["extended"]["foldscore"]["verdict"]) == (
        "tiny",
        3,
        "better",
    )
    assert rows["longer"]["foldscore"]["verdict"] == "one seed cannot tell" and not rows["longer"]["same_budget"]
    page = open_page(tmp_path / "report.html")
    assert "one seed cannot tell" in page.inner_text("#comparisons")
    assert page.evaluate("document.querySelector('#curves .plot').layout.shapes[0].x0") == pytest.approx(
        16 * 26_088 / 30_000
    )
    assert [
        len(plot) for plot in page.evaluate("[...document.querySelectorAll('#losses .plot')].map(plot => plot.data)")
    ] == [7, 7]

    folder = next((tmp_path / "report-structures" / "chains").iterdir())
    truth, model = (
        read_structure(next(folder.glob(pattern))).chains[0] for pattern in ("truth.cif", "model-*-helix.cif")
    )
    true_ca, model_ca = truth.positions[:, CA], model.positions[truth.numbers - 1, CA]
    assert np.sqrt(np.square(true_ca - model_ca).sum(-1).mean()) == pytest.approx(rmsd(model_ca, true_ca), abs=0.01)
