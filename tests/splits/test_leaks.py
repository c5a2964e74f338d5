"""The search for leaks against exact alignment, and what the source gives away."""

import json
import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from biotite.sequence import ProteinSequence, align
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import hypergeom

from foldlab.data import store
from foldlab.data.example import ChainInfo
from foldlab.splits import split as split_module
from foldlab.splits.audit.all_pairs import all_hits
from foldlab.splits.audit.audit import AuditSettings, audit_benchmark
from foldlab.splits.homology.alignment_rows import row_sequences
from foldlab.splits.homology.embedded import EmbeddedAligner
from foldlab.splits.homology.rule import is_close, is_homologous
from foldlab.splits.homology.screening import Encoded
from foldlab.splits.pool import make_pool
from foldlab.splits.split import SplitSettings, draw_splits, make_split
from foldlab.splits.stored import Benchmark
from foldlab.structure.residues import GAP
from helpers import foldlab, mutated, random_sequence


def relatives(generator, sequence, count):
    """Around the limits of identity and coverage, with gaps, overhangs and unknown letters."""
    found = []
    for _ in range(count):
        text = mutated(generator, sequence, generator.uniform(0.15, 0.5))
        start, cut, end = np.sort(generator.integers(0, len(text) + 1, 3)).tolist()
        gap = generator.choice(["", "X", random_sequence(generator, 4)])
        found.append(
            random_sequence(generator, generator.integers(4)) + text[start // 4 : cut] + gap + text[cut : end + 60]
            or "A"
        )
    return found


def close_pairs(hits):
    return sorted(hits[is_close(hits)].tolist())


@given(st.integers(0, 2**32))
def test_the_screen_loses_no_close_pair(seed):
    generator = np.random.default_rng(seed)
    queries = [random_sequence(generator, length) for length in (1, *generator.integers(5, 90, 5))]
    targets = [*queries, *(one for query in queries for one in relatives(generator, query, 25))]
    assert close_pairs(EmbeddedAligner().search(queries, targets)) == close_pairs(all_hits(queries, targets))


def test_the_screen_passes_by_biotite_s_scores_and_little_else():
    generator, matrix = np.random.default_rng(0), align.SubstitutionMatrix.std_protein_matrix()
    query = random_sequence(generator, 90)
    targets = [f"{'P' * 60}{one}" for one in relatives(generator, query, 128)]
    scores = [
        align.align_optimal(ProteinSequence(query), ProteinSequence(target), matrix, (-11, -1), local=True)[0].score
        for target in targets
    ]
    passed = Encoded(targets).screen(np.arange(128), Encoded([query]), np.array([0]))[:, 1]
    assert passed.tolist() == [index for index, score in enumerate(scores) if score >= 50] and 20 < len(passed) < 110


def test_a_search_among_sequences_is_that_of_each_against_the_earlier_ones(dataset):
    sequences = sorted({chain.sequence for chain in dataset.chains.values()})
    expected = all_hits(sequences, sequences)
    assert close_pairs(EmbeddedAligner().search(sequences)) == close_pairs(
        expected[expected["query"] > expected["target"]]
    )


def test_a_weak_hit_on_a_probe_makes_its_whole_family_suspect():
    generator = np.random.default_rng(1)
    query = random_sequence(generator, 200)
    rows = [random_sequence(generator, 200) for _ in range(40)]
    rows[0], rows[13] = rows[0][:175] + query[:25], mutated(generator, query, 0.4)
    hits = EmbeddedAligner().search_families([query], rows, [np.arange(20), np.arange(20, 40)])
    assert hits["target"][is_close(hits)].tolist() == [13] and 0 in hits["target"]


@pytest.fixture(scope="module")
def planted(dataset, tmp_path_factory):
    """Every alignment gains rows that are barely homologous to other chains, which a k-mer search misses."""
    generator, folder = np.random.default_rng(2), tmp_path_factory.mktemp("planted")
    ids = sorted(dataset.ids, key=lambda id_: len(dataset.aatype(id_)))[:60]

    def with_rows(example):
        msa = example.features["msa"]
        rows = np.full((6, msa.shape[1]), GAP, msa.dtype)
        for row in rows:
            other = dataset.aatype(generator.choice(ids))[: len(row)]
            row[: len(other)] = np.where(np.arange(len(other)) % 5 < 2, other, generator.integers(20, size=len(other)))
        deeper = np.concatenate([msa, rows])
        return replace(example, features=example.features | {"msa": deeper, "deletions": np.zeros_like(deeper)})

    store.finish(folder, store.write_shard(folder, 0, (with_rows(dataset.example(id_)) for id_ in ids)), {})
    return folder


def test_no_row_leaks_and_what_is_installed_changes_nothing(planted, tmp_path, monkeypatch):
    lock = make_split(planted, tmp_path / "public", tmp_path / "private")
    train, val = (Benchmark(tmp_path / "public").data(name) for name in ("train", "val"))
    rows = [row for id_ in train.ids for row in row_sequences(train.features(id_)["msa"])]
    assert not is_homologous(all_hits([chain.sequence for chain in val.chains.values()], rows)).any()
    assert lock["alignment_row_filter"]["exact"] and lock["alignment_row_filter"]["dropped"] > 20
    monkeypatch.setenv("PATH", "")
    assert make_split(planted, tmp_path / "again", tmp_path / "other")["fingerprint"] == lock["fingerprint"]
    monkeypatch.setattr(split_module, "MAX_EXACT_PAIRS", 0)
    narrowed = foldlab("split", planted, "--out", tmp_path / "narrowed", "--private", tmp_path / "third")
    assert "narrowed" in narrowed.stdout and "can name 50%" in narrowed.stdout


def test_the_audit_finds_what_a_blind_split_left_and_bounds_it_from_a_sample(planted, tmp_path, monkeypatch):
    monkeypatch.setattr(Encoded, "screen", lambda *_: np.zeros((0, 2), int))
    make_split(planted, tmp_path / "public", tmp_path / "private", SplitSettings(val=15))
    whole = audit_benchmark(tmp_path / "public", AuditSettings(coverage=False, redraws=1))
    rows = whole["leakage"]["alignment_rows"]
    leaks = rows["homologous"]["val"]["rows"]
    assert (
        not whole["passed"] and rows["searched"] == rows["total"] and rows["homologous"]["val"]["at_most"] == leaks > 20
    )
    options = "--no-coverage", "--redraws", 1, "--max-pairs", 15 * 200, "--out", tmp_path / "audit.html"
    outcome = foldlab("audit", tmp_path / "public", *options)
    assert outcome.status == 1 and "random sample" in outcome.stdout
    sampled = json.loads((tmp_path / "audit.json").read_text())["leakage"]["alignment_rows"]
    found = sampled["homologous"]["val"]
    assert sampled["searched"] == 200 and found["rows"] < leaks <= found["at_most"]
    assert hypergeom.cdf(found["rows"], rows["total"], found["at_most"] + 1, 200) < 0.05
    assert "random sample" in (tmp_path / "audit.html").read_text()


@pytest.mark.parametrize("size", [12, 300])
@pytest.mark.parametrize("spare", [None, 0, 3])
def test_the_printed_share_is_what_the_best_guess_finds(size, spare):
    generator = np.random.default_rng(size)
    chains = [
        ChainInfo(f"c{n}", f"c{n}", random_sequence(generator, generator.integers(40, 257)), generator.uniform(1, 3))
        for n in range(size)
    ]
    pool = make_pool(chains, {chain.id: chain.id for chain in chains}, {}, seed=0)
    pool.columns["isolated"] = generator.random(size) < 0.75
    draws = [draw_splits(pool, SplitSettings(spare=spare), f"salt {number}") for number in range(200)]
    hidden = [set(draw.splits["hidden"]["id"]) for draw in draws]
    guess = {id_ for id_, _ in Counter(id_ for ids in hidden[:100] for id_ in sorted(ids)).most_common(len(hidden[0]))}
    found = np.mean([len(guess & ids) / len(ids) for ids in hidden[100:]])
    assert found == pytest.approx(draws[0].guessable, abs=0.1)
    assert spare is not None or draws[0].guessable == 0.5


@pytest.mark.parametrize("out", ["ds", ".", "other"])
def test_no_hidden_label_may_lie_in_the_shared_folder(small_split, tmp_path, out):
    for name in ("ds", "other/copy"):
        shutil.copytree(small_split[0].parent / "dataset", tmp_path / "all" / name)
    outcome = foldlab("split", tmp_path / "all/ds", "--out", tmp_path / "all" / out, "--private", tmp_path / "private")
    assert outcome.status == 2 and "meant to be shared" in outcome.stderr and not list(tmp_path.rglob("*.txt"))
