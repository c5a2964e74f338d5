import json
import os
from unittest import mock

import numpy as np
import pytest
from scipy.spatial.distance import cdist, jensenshannon

from foldlab.data.manifests import read_manifest
from foldlab.splits.audit import embeddings, space
from foldlab.splits.audit.audit import AuditSettings, audit_benchmark
from foldlab.splits.audit.projection import whole_cluster_baseline
from foldlab.splits.balance import compare_counts, divergences
from foldlab.splits.pool import Pool
from foldlab.splits.stored import Benchmark
from helpers import foldlab, foldlab_process, refused

# Training and validation chains in each bucket, from the official manifests' lock.
OFFICIAL_COUNTS = {
    "secondary_class": [(2815, 275), (3983, 397), (2083, 208), (137, 16), (982, 104)],
    "domain_class": [(2815, 275), (3983, 397), (2083, 208), (137, 16), (776, 80), (196, 24), (10, 0)],
    "length_bin": [(676, 70), (1548, 160), (2027, 199), (3285, 326), (2464, 245)],
    "resolution_bin": [(1892, 190), (3419, 341), (1869, 187), (783, 80), (2037, 202)],
}
SMALL_ESM = "facebook/esm2_t6_8M_UR50D"


@pytest.fixture(scope="module")
def vectors(dataset, tmp_path_factory):
    """Made-up embeddings, by id, and their file."""
    values = np.random.default_rng(0).normal(size=(len(dataset), 6)).astype(np.float32)
    path = tmp_path_factory.mktemp("embeddings") / "vectors.npz"
    np.savez(path, ids=dataset.ids, embeddings=values)
    return dict(zip(dataset.ids, values, strict=True)), path


@pytest.fixture(scope="module")
def audit(sample_split, vectors):
    return audit_benchmark(
        sample_split[0], AuditSettings(private=sample_split[1], embeddings=vectors[1], redraws=200, umap=False)
    )


def test_the_official_counts_give_the_paper_s_table_1():
    train, val = (
        {field: {str(n): pair[side] for n, pair in enumerate(pairs)} for field, pairs in OFFICIAL_COUNTS.items()}
        for side in (0, 1)
    )
    assert compare_counts(train, val) == pytest.approx(
        {"jsd": 7.66e-4, "tv": 0.0091, "max_deviation": 0.0065}, rel=1e-3
    )


def test_the_divergence_agrees_with_scipy_where_a_bucket_is_empty():
    first, second = np.array([5, 0, 3, 0]), np.array([1, 2, 7, 0])
    assert divergences(first, second)[0] == pytest.approx(jensenshannon(first, second, base=2) ** 2)


@pytest.mark.parametrize("listed", [32, 1])
def test_coverage_agrees_with_the_formulas(dataset, sample_split, vectors, monkeypatch, listed):
    monkeypatch.setattr(space, "_LISTED_CANDIDATES", listed)
    settings = AuditSettings(private=sample_split[1], embeddings=vectors[1], redraws=1, umap=False)
    coverage = audit_benchmark(sample_split[0], settings)["coverage"]
    first_of_sequence = {chain.sequence: id_ for id_, chain in reversed(dataset.chains.items())}
    points = np.array([vectors[0][id_] for id_ in first_of_sequence.values()])
    manifests = {
        name: read_manifest(sample_split[name == "hidden"] / f"manifests/{name}.txt")
        for name in ("train", "val", "hidden")
    }
    masks = {
        name: np.isin(list(first_of_sequence), [dataset.chains[id_].sequence for id_ in ids])
        for name, ids in manifests.items()
    }
    distances = cdist(points, points, "cosine")
    radii, nearest = np.sort(distances, axis=1)[:, 50], distances[:, masks["train"]].min(1)
    for name, mask in (("non_train", ~masks["train"]), ("val", masks["val"]), ("hidden", masks["hidden"])):
        gap = (nearest / radii)[mask]
        expected = [*np.quantile(nearest[mask], [0.5, 0.9, 0.95]), np.median(gap), (gap <= 1).mean(), (gap <= 2).mean()]
        assert list(coverage["nearest_train"][name].values()) == pytest.approx(expected, abs=1e-5)
    densest = radii <= np.quantile(radii, 0.1)
    assert coverage["density_deciles"]["train"][0] == pytest.approx(densest[masks["train"]].mean())
    assert coverage["occupancy"]["100"]["val"]["regions"] <= 0.23 < coverage["occupancy"]["100"]["train"]["regions"]


def test_a_clean_split_passes_and_is_typical(audit, sample_split):
    assert audit["passed"] and audit["leakage"]["alignment_rows"]["searched"] > 1000
    assert sorted(row["id"] for row in audit["leakage"]["nearest_training"]) == Benchmark(sample_split[0]).ids("val")
    metrics = audit["randomization"]["metrics"]
    assert len(metrics) == 6
    assert metrics["public_max_jsd"]["observed"] == metrics["public_max_jsd"]["p50"], (
        "redraws keep the committed quotas"
    )
    nearest = metrics["val_nearest_train_p50"]
    assert nearest["observed"] == audit["coverage"]["nearest_train"]["val"]["p50"]
    assert nearest["p05"] < nearest["p50"] < nearest["p95"] and nearest["two_sided"] > 0.01


def test_hidden_figures_need_the_private_folder_and_name_no_chain(audit, sample_split):
    assert audit["chains"]["hidden"] == 23
    assert not any(id_ in json.dumps(audit) for id_ in read_manifest(sample_split[1] / "manifests/hidden.txt"))
    assert "hidden" not in json.dumps(audit_benchmark(sample_split[0], AuditSettings(coverage=False, redraws=5)))


def test_a_leaking_import_fails_its_audit(small_split, tmp_path):
    assert foldlab("data", "export", small_split[0], "--out", tmp_path / "npz").status == 0
    leaked = Benchmark(small_split[0]).ids("train")[0]
    with (tmp_path / "npz/manifests/val.txt").open("a") as manifest:
        manifest.write(leaked + "\n")
    assert foldlab("data", "import", tmp_path / "npz", "--out", tmp_path / "leaky").status == 0
    outcome = foldlab("audit", tmp_path / "leaky", "--no-coverage", "--out", tmp_path / "audit.html")
    assert outcome.status == 1 and "share 1 chains" in outcome.stdout
    closest = json.loads((tmp_path / "audit.json").read_text())["leakage"]["nearest_training"][0]
    assert (closest["id"], closest["nearest"], closest["identity"]) == (leaked, leaked, 1)


def test_rows_that_the_paper_s_rule_keeps_break_the_strict_one(dataset, tmp_path):
    public, private = tmp_path / "public", tmp_path / "private"
    assert (
        foldlab(
            "split", dataset.folder, "--out", public, "--private", private, "--protocol", "paper", "--val", 100
        ).status
        == 0
    )
    settings = AuditSettings(coverage=False, redraws=1)
    lenient = audit_benchmark(public, settings)
    assert lenient["passed"] and lenient["leakage"]["alignment_rows"]["homologous"]["val"]["rows"] > 0
    (public / "benchmark.json").write_text((public / "benchmark.json").read_text().replace('"paper"', '"strict"'))
    assert "training alignment rows" in audit_benchmark(public, settings)["violations"][-1]


def test_an_imported_split_can_be_set_in_its_source_pool(dataset, sample_split, vectors, tmp_path):
    assert foldlab("data", "export", sample_split[0], "--out", tmp_path / "npz").status == 0
    assert foldlab("data", "import", tmp_path / "npz", "--out", tmp_path / "imported").status == 0
    audit = audit_benchmark(
        tmp_path / "imported", AuditSettings(pool=dataset.folder, embeddings=vectors[1], redraws=5, umap=False)
    )
    assert audit["passed"] and audit["pool"] == {"scope": "all units", "chains": len(dataset), "units": 231}


def test_the_baseline_takes_whole_disjoint_units(sample_split):
    pool = Pool.read(*(folder / "pool.parquet" for folder in sample_split))
    masks = whole_cluster_baseline(pool, {"train": 162, "val": 23}, seed=0)
    assert [mask.sum() for mask in masks.values()] == [162, 23]
    assert not set(pool["unit"][masks["train"]]) & set(pool["unit"][masks["val"]])
    assert len(set(pool["unit"][masks["train"]])) < 162


def test_missing_embeddings_are_refused(sample_split, tmp_path):
    np.savez(tmp_path / "few.npz", ids=["1a7w_A"], embeddings=np.ones((1, 4)))
    assert refused(foldlab("audit", sample_split[0], "--embeddings", tmp_path / "few.npz"), "no embedding for")


def test_without_the_default_model_the_audit_says_what_it_left_out(small_split):
    with mock.patch.object(embeddings, "_load_model", side_effect=embeddings.ModelUnavailable("No model.")):
        audit = audit_benchmark(small_split[0], AuditSettings(redraws=1, cache=small_split[1] / "absent"))
        assert refused(foldlab("audit", small_split[0], "--model", "named/model"), "No model.")
    assert (audit["coverage"], audit["skipped"]) == (None, {"coverage": "No model."})


def test_esm2_embeddings_are_means_over_residues_and_are_cached(dataset, tmp_path, monkeypatch):
    import transformers

    monkeypatch.setattr(embeddings, "SEQUENCES_PER_FILE", 2)
    sequences = [chain.sequence for chain in dataset.chains.values()][:5]
    try:
        vectors = embeddings.embed(sequences, SMALL_ESM, tmp_path)
    except embeddings.ModelUnavailable as error:
        pytest.skip(str(error))
    tokens = transformers.AutoTokenizer.from_pretrained(SMALL_ESM)(sequences[0], return_tensors="pt")
    alone = transformers.AutoModel.from_pretrained(SMALL_ESM)(**tokens).last_hidden_state[0, 1:-1].mean(0)
    np.testing.assert_allclose(vectors[0], alone.detach(), atol=1e-4)
    next(tmp_path.rglob("*.npz")).unlink()
    with mock.patch.object(embeddings, "_pooled", wraps=embeddings._pooled) as computed:
        np.testing.assert_allclose(embeddings.embed(sequences, SMALL_ESM, tmp_path), vectors, atol=1e-5)
    assert computed.call_count == 1


def test_the_page_has_every_section(small_split, vectors, tmp_path, open_page):
    np.savez(tmp_path / "<b>.npz", **np.load(vectors[1]))
    command = "audit", small_split[0], "--private", small_split[1], "--embeddings", tmp_path / "<b>.npz"
    command += "--redraws", 20, "--out", tmp_path / "audit.html"
    # UMAP takes over a minute to compile, and seconds to place these few points without that.
    found = foldlab_process(*command, "--json", env=os.environ | {"NUMBA_DISABLE_JIT": "1"}).json
    assert found["umap"]["whole_clusters"].keys() == {"train", "val", "hidden"}
    page = open_page(tmp_path / "audit.html")
    assert page.locator("h2").all_inner_texts() == ["Leakage", "Balance", "Coverage", "Randomization"]
    assert page.locator("#umap .plot").count() == 6 and "<b>.npz" in page.inner_text("body")
    assert refused(foldlab(*command), "--force")
