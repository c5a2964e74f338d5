import json

import numpy as np
import pytest

from foldlab.benchmark.batches import training_batch
from foldlab.benchmark.entries.recipes import DataSettings
from foldlab.benchmark.results import Run
from foldlab.data.manifests import read_manifest
from foldlab.scoring.foldscore import foldscore
from foldlab.training.samples import Sample
from helpers import contents, foldlab, refused


def test_a_result_follows_from_its_stored_predictions(tiny_run):
    run = Run(tiny_run)
    validation, result = run.benchmark().data("val"), run.result
    labels = [validation.labels(id_) for id_ in validation.ids]
    scores = [
        foldscore(run.prediction(id_), label["atom14_positions"], label["atom14_mask"], validation.aatype(id_))[
            "foldscore"
        ]
        for id_, label in zip(validation.ids, labels, strict=True)
    ]
    assert result["foldscore"] == pytest.approx(np.mean(scores))
    samples, curve = zip(
        *((point["samples"], point["mean"]["foldscore"]) for point in result["val"]["curve"]), strict=True
    )
    assert samples == (0, 8, 16, 24, 32)
    assert result["foldscore_auc"] == pytest.approx(np.trapezoid(curve, samples) / 32)
    assert result["samples_per_second"] == pytest.approx(32 / sum(step["seconds"] for step in run.training_log()))
    assert result["off_track"] and result["recipe"]["optim"]["lr"] == 1e-3


def test_a_run_holds_only_aggregates_of_the_hidden_split(tiny_run, small_split):
    result, everything = Run(tiny_run).result, contents(tiny_run)
    assert result["hidden"]["chains"] == 3 and result["hidden"]["floor"].keys() == {"extended", "helix"}
    assert result["final_hidden_foldscore"] == result["hidden"]["curve"][-1]["mean"]["foldscore"]
    for id_ in read_manifest(small_split[1] / "manifests/hidden.txt"):
        assert not any(id_.encode() in content or id_.encode().hex() in name for name, content in everything.items())


@pytest.mark.parametrize(("floor", "lddt"), [("extended", 0.13), ("helix", 0.28)])
def test_the_floors_are_recipes_and_score_about_0_45(sample_split, tmp_path, floor, lddt):
    result = foldlab("train", sample_split[0], "--recipe", floor, "--out", tmp_path, "--json").json
    assert result["foldscore"] == pytest.approx(0.455, abs=0.02) == result["foldscore_auc"]
    assert result["lddt_ca"] == pytest.approx(lddt, abs=0.03)
    assert result["floor"][floor]["foldscore"] == result["foldscore"] and result["off_track"] == []


def test_equal_seeds_agree_and_others_differ(small_split, tmp_path):
    def weights(name, seed):
        assert (
            foldlab(
                "train",
                small_split[0],
                "--recipe",
                "af2-tiny",
                "--samples",
                4,
                "--seed",
                seed,
                "--out",
                tmp_path / name,
            ).status
            == 0
        )
        return Run(tmp_path / name).final_weights.read_bytes()

    assert weights("a", 1) == weights("b", 1) != weights("c", 2)


def test_batches_have_the_official_keys_crops_and_padding(dataset):
    short = min(range(len(dataset)), key=lambda item: len(dataset.chains[dataset.ids[item]].sequence))
    long = max(
        range(len(dataset)),
        key=lambda item: (dataset.msa_rows(dataset.ids[item]) > 5, len(dataset.chains[dataset.ids[item]].sequence)),
    )
    batch = training_batch(dataset, DataSettings(crop_size=100, msa_depth=4), [Sample(long, 1), Sample(short, 2)])
    assert batch["msa"].shape == (2, 4, 100) and batch["template_ca_coords"].shape == (2, 0, 100, 3)
    assert (batch["msa"][1, :, 60:] == 21).all() and not batch["atom14_mask"][1, 60:].any()
    index, stored = batch["residue_index"][0].numpy(), dataset.example(batch["chain_id"][0])
    assert index[0] > 0 and (np.diff(index) == 1).all()
    np.testing.assert_array_equal(batch["msa"][0, 0], stored.features["aatype"][index])
    np.testing.assert_array_equal(batch["ca_coords"][0], stored.labels["atom14_positions"][index, 1])


def test_a_recipe_file_builds_on_a_built_in_one(small_split, tmp_path):
    (tmp_path / "mine.yaml").write_text("\ufeffbase: af2-tiny\r\noptim:\r\n  lr: 3e-4\r\n")
    options = "--recipe", tmp_path / "mine.yaml", "--samples", 1, "--set", "loss.clamp=soft", "--out", tmp_path / "run"
    assert "floor: helix" in foldlab("train", small_split[0], *options).stdout
    result = json.loads((tmp_path / "run/result.json").read_text())
    assert (result["name"], result["recipe"]["optim"]["lr"], result["recipe"]["loss"]["clamp"]) == (
        "mine",
        3e-4,
        "soft",
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--recipe", "af3"], "af2-tiny"),
        (["--recipe", "af2-tiny", "--set", "optim.lrr=1"], "optim.lrr"),
        (["--recipe", "af2-tiny", "--set", "optim.lr=fast"], "optim.lr"),
        (["--recipe", "af2-tiny", "--set", "data.crop_size=0"], "data.crop_size"),
        (["--recipe", "af2-tiny", "--set", "optim.lr"], "KEY=VALUE"),
        (["--recipe", "af2-tiny", "--track", "unlimited"], "--samples"),
        (["--recipe", "af2-tiny", "--device", "cuda:99"], "--device cpu"),
        ([], "--recipe"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(small_split, tmp_path, options, message):
    assert refused(foldlab("train", small_split[0], "--out", tmp_path / "run", *options), message)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("base: af2-tiny\nmodel: {cycle: 2}", "model.cycle"),
        ("base: af2-tiny\nseed: 1\nseed: 2", "twice"),
        ("- a", "key: value"),
        ("a: [", "YAML"),
    ],
)
def test_faulty_recipe_files_are_refused(small_split, tmp_path, text, message):
    (tmp_path / "x.yaml").write_text(text)
    assert refused(
        foldlab("train", small_split[0], "--recipe", tmp_path / "x.yaml", "--out", tmp_path / "run"), "x.yaml", message
    )
