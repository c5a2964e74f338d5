import hashlib
import json
import shutil
import subprocess
from collections import Counter
from dataclasses import replace
from itertools import combinations
from unittest import mock

import numpy as np
import pytest
from biotite.sequence import ProteinSequence, align
from hypothesis import given
from hypothesis import strategies as st

from foldlab.base.errors import UserError
from foldlab.data.example import ChainInfo
from foldlab.data.manifests import read_manifest
from foldlab.splits import split as split_module
from foldlab.splits.allocation import quotas
from foldlab.splits.audit.all_pairs import all_hits
from foldlab.splits.homology.embedded import EmbeddedAligner
from foldlab.splits.homology.mmseqs import MMseqs2
from foldlab.splits.homology.rule import is_homologous
from foldlab.splits.pool import Pool, find_clusters, make_pool
from foldlab.splits.split import SplitSettings, draw_splits, make_split
from foldlab.splits.stored import Benchmark, PrivateFolder
from foldlab.splits.strata import stratum
from foldlab.structure.residues import LETTERS, to_letters
from helpers import contents, foldlab, mutated, needs, random_sequence, refused, write_cache

searchers = pytest.mark.parametrize("searcher", [EmbeddedAligner, pytest.param(MMseqs2, marks=needs("mmseqs"))])


def split_chains(public, private):
    benchmark = Benchmark(public)
    return [benchmark.data("train"), benchmark.data("val"), PrivateFolder(private, benchmark).data("hidden")]


def test_the_embedded_aligner_measures_as_biotite_does():
    generator = np.random.default_rng(0)
    query = random_sequence(generator, 150)
    changed = mutated(generator, query, 0.6)
    target = "W" * 10 + changed[:70] + changed[78:]
    hit = EmbeddedAligner().search([query], [target])[0]
    matrix = align.SubstitutionMatrix.std_protein_matrix()
    best = align.align_optimal(ProteinSequence(query), ProteinSequence(target), matrix, (-11, -1), local=True)[0]
    assert hit["score"] == best.score
    assert hit["identity"] == pytest.approx(align.get_sequence_identity(best, "all"), abs=0.01)
    assert hit["target_coverage"] == pytest.approx((best.trace[:, 1] >= 0).sum() / len(target), abs=0.01)


@searchers
def test_families_cluster_and_strangers_do_not(searcher):
    generator = np.random.default_rng(1)
    founders = [random_sequence(generator, 120) for _ in range(20)]
    chains = [
        ChainInfo(f"{family}_{n}", f"{family}_{n}", mutated(generator, founder, 0.8))
        for family, founder in enumerate(founders)
        for n in range(3)
    ]
    clusters = find_clusters(chains[::-1], searcher())
    assert (
        len({(id_.partition("_")[0], centre) for id_, centre in clusters.items()}) == len(set(clusters.values())) == 20
    )
    hits = EmbeddedAligner().search(founders, [chain.sequence for chain in chains])
    assert sorted(hits[is_homologous(hits)][["query", "target"]].tolist()) == [
        (index // 3, index) for index in range(60)
    ]


def test_units_join_clusters_and_entries_and_give_their_best_chain():
    chains = [
        ChainInfo("1aaa_A", "1aaa", "AAAA", 2.0),
        ChainInfo("1aaa_B", "1aaa", "CCCC", 2.0),
        ChainInfo("2bbb_A", "2bbb", "CCCD", 1.5, "2005-01-01"),
        ChainInfo("3ccc_A", "3ccc", "CCCE", 1.5, "2001-01-01"),
        ChainInfo("4ddd_A", "4ddd", "EEEE", None),
        ChainInfo("5eee_A", "5eee", "EEEE", 3.0),
    ]
    pool = make_pool(chains, dict(zip([chain.id for chain in chains], "acccde", strict=True)), {}, seed=0)
    assert pool["unit"].tolist() == ["3ccc_A"] * 4 + ["5eee_A"] * 2


def test_bins_include_their_upper_edge():
    def bins(length, resolution):
        return stratum(ChainInfo("x", "x", "A" * length, resolution), {})[2:]

    assert bins(63, 1.5) == ("len_040_063", "res_le_1p5")
    assert bins(64, 1.51) == ("len_064_095", "res_1p5_2p0")
    assert bins(256, None) == ("len_192_256", "res_unknown")


@given(
    st.lists(st.tuples(st.integers(1, 50), st.integers(0, 50)), min_size=1, max_size=20),
    st.floats(0, 1),
    st.integers(0, 3),
)
def test_quotas_are_proportional_and_fit(strata, share, classes):
    weights, room = np.array(strata).T
    size = int(share * weights.sum())
    buckets = np.arange(len(weights))[:, None] % 3 == np.arange(classes)
    free = quotas(size, weights, weights, buckets)
    assert free.sum() == size and (np.abs(free - size * weights / weights.sum()) < 1).all()
    limited = quotas(min(size, room.sum()), weights, room, buckets)
    assert limited.sum() == min(size, room.sum()) and (limited <= room).all()


def test_a_rare_class_in_tiny_strata_keeps_its_share():
    weights = np.array([16] * 5 + [2] * 10)
    is_rare = weights == 2
    assert quotas(10, weights, weights, np.zeros((15, 0), bool))[is_rare].sum() == 0
    assert quotas(10, weights, weights, np.c_[is_rare, ~is_rare])[is_rare].sum() == 2


def test_the_sample_s_splits_share_no_entry_and_no_homologue(sample_split):
    splits = [dataset.chains.values() for dataset in split_chains(*sample_split)]
    assert [len(chains) for chains in splits] == [162, 23, 23]
    for first, second in combinations(splits, 2):
        assert not {chain.entry for chain in first} & {chain.entry for chain in second}
        hits = all_hits([chain.sequence for chain in first], [chain.sequence for chain in second])
        assert not is_homologous(hits).any()


@needs("mmseqs")
def test_an_independent_sensitive_search_finds_no_leak(sample_split, tmp_path):
    train, *held_out = split_chains(*sample_split)
    rows = [to_letters(row).replace("-", "") for id_ in train.ids for row in train.features(id_)["msa"]]
    (tmp_path / "train.fa").write_text(
        "".join(f">{index}\n{row}\n" for index, row in enumerate([*rows, "".join(LETTERS) * 3]))
    )
    queries = [chain.sequence for dataset in held_out for chain in dataset.chains.values()] + ["".join(LETTERS) * 3]
    (tmp_path / "held.fa").write_text("".join(f">q{index}\n{query}\n" for index, query in enumerate(queries)))
    command = "mmseqs easy-search held.fa train.fa hits work -s 7.5 -e 10 --min-seq-id 0.3 -c 0.8 --cov-mode 0"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    # Only the planted pair, which shows that the search works.
    assert [line.split()[0] for line in (tmp_path / "hits").read_text().splitlines()] == [f"q{len(queries) - 1}"]


def test_chained_homologues_leak_under_the_paper_s_rule_only(tmp_path):
    generator = np.random.default_rng(2)
    sequences = [random_sequence(generator, 100) for _ in range(60)]
    sequences += [mutated(generator, sequence, 0.5) for sequence in sequences[:30]]
    cache = write_cache(tmp_path / "cache.json", sequences)
    (tmp_path / "clusters.tsv").write_text("".join(f"{id_}\t{id_}\r\n" for id_ in json.loads(cache.read_text())))
    leaks = {}
    for protocol in ("paper", "strict"):
        out, private = tmp_path / protocol, tmp_path / f"{protocol}-private"
        options = "--val", 12, "--hidden", 12, "--protocol", protocol, "--clusters", tmp_path / "clusters.tsv"
        assert foldlab("split", cache, "--out", out, "--private", private, *options).status == 0
        audit = foldlab(
            "audit", out, "--private", private, "--no-coverage", "--redraws", 2, "--out", out / "a.html", "--json"
        ).json
        leaks[protocol] = sum(pair["homologous_chains"] for pair in audit["leakage"]["pairs"])
    assert leaks["paper"] > 5 and leaks["strict"] == 0


def test_training_alignments_lose_only_rows_close_to_held_out_units(dataset, sample_split, tmp_path):
    train, val, _ = split_chains(*sample_split)
    dropped = sum(dataset.msa_rows(id_) - train.msa_rows(id_) for id_ in train.ids)
    assert 0 < dropped == Benchmark(sample_split[0]).lock["alignment_row_filter"]["dropped"] < 50
    assert all(np.array_equal(train.features(id_)["msa"][0], dataset.aatype(id_)) for id_ in train.ids)
    assert all(val.msa_rows(id_) == dataset.msa_rows(id_) for id_ in val.ids)
    make_split(dataset.folder, tmp_path / "public", tmp_path / "private", SplitSettings(protocol="paper"))
    unfiltered = Benchmark(tmp_path / "public").data("train")
    assert all(unfiltered.msa_rows(id_) == dataset.msa_rows(id_) for id_ in unfiltered.ids)


def test_the_salt_moves_the_hidden_split_and_no_public_byte(dataset, sample_split, tmp_path):
    make_split(dataset.folder, tmp_path / "public", tmp_path / "private")
    assert contents(tmp_path / "public") == contents(sample_split[0])
    hidden = read_manifest(tmp_path / "private/manifests/hidden.txt")
    assert hidden != read_manifest(sample_split[1] / "manifests/hidden.txt")
    make_split(dataset.folder, tmp_path / "public", tmp_path / "private", force=True)
    assert hidden == read_manifest(tmp_path / "private/manifests/hidden.txt"), "--force keeps the salt"
    assert (tmp_path / "private").stat().st_mode & 0o077 == 0


def test_nothing_public_names_a_hidden_chain(sample_split):
    public = (
        b"".join(contents(sample_split[0]).values())
        + repr(Pool.read(sample_split[0] / "pool.parquet").columns["id"].tolist()).encode()
    )
    for chain in split_chains(*sample_split)[2].chains.values():
        assert chain.id.encode() not in public and chain.sequence.encode() not in public


def test_the_seed_and_not_the_order_decides(dataset, tmp_path):
    def drawn(chains, seed):
        pool = make_pool(chains, find_clusters(chains, EmbeddedAligner()), {}, seed)
        return {
            name: split["id"].tolist()
            for name, split in draw_splits(pool, SplitSettings(seed=seed), "salt").splits.items()
        }

    chains = list(dataset.chains.values())
    chains += [replace(chain, id=f"9{chain.id[1:]}", entry=f"9{chain.entry[1:]}") for chain in chains[:20]]
    shuffled = [chains[index] for index in np.random.default_rng(0).permutation(len(chains))]
    assert drawn(chains, 0) == drawn(shuffled, 0) != drawn(chains, 1)


def test_every_split_follows_the_strata():
    generator = np.random.default_rng(3)
    chains = [
        ChainInfo(f"c{n}", f"c{n}", random_sequence(generator, generator.integers(40, 257)), generator.uniform(1, 3))
        for n in range(3000)
    ]
    pool = make_pool(chains, {chain.id: chain.id for chain in chains}, {}, seed=0)
    everything = Counter(pool.strata)
    for name, split in draw_splits(pool, SplitSettings(train=1500, val=300, hidden=300), "salt").splits.items():
        counts = Counter(split.strata)
        assert all(abs(counts[key] - total * len(split) / 3000) < 1.2 for key, total in everything.items()), name


@pytest.mark.parametrize("sizes", [("--train", 500), ("--val", 200, "--hidden", 100)])
def test_impossible_sizes_are_refused_with_sizes_that_work(dataset, tmp_path, sizes):
    command = "split", dataset.folder, "--out", tmp_path / "public", "--private", tmp_path / "private"
    outcome = foldlab(*command, *sizes)
    assert refused(outcome, "231 units")
    offered = outcome.stderr.strip().removesuffix(".").split()[-6:]
    lock = foldlab(*command, *offered, "--json").json
    assert [lock["splits"]["train"]["chains"], lock["splits"]["val"]["chains"], lock["hidden_chains"]] == [
        *map(int, offered[1::2])
    ]


def test_unsafe_requests_are_refused(dataset, tmp_path):
    command = "split", dataset.folder, "--out", tmp_path / "public"
    assert refused(foldlab(*command, "--private", tmp_path / "public" / "secret"), "outside")
    (tmp_path / "salt").write_text("short")
    assert refused(
        foldlab(*command, "--private", tmp_path / "private", "--salt-file", tmp_path / "salt"), "at least 32"
    )
    assert refused(foldlab(*command, "--private", tmp_path / "private", "--protocol", "loose"), "protocol")
    with mock.patch.object(MMseqs2, "is_installed", return_value=False):
        assert refused(
            foldlab(*command, "--private", tmp_path / "private", "--homology", "mmseqs2"), "apt-get install mmseqs2"
        )


def test_an_interrupted_split_continues_without_searching_again(dataset, sample_split, salt_file, tmp_path):
    arguments = dataset.folder, tmp_path / "public", tmp_path / "private", SplitSettings(salt_file=salt_file)
    with (
        mock.patch.object(split_module, "_write_private", side_effect=OSError("full")),
        pytest.raises(OSError, match="full"),
    ):
        make_split(*arguments)
    with mock.patch.object(EmbeddedAligner, "search", side_effect=AssertionError):
        make_split(*arguments)
    assert [contents(tmp_path / name) for name in ("public", "private")] == [
        contents(folder) for folder in sample_split
    ]


def test_manifests_are_locked(small_split, sample_split, tmp_path):
    copy = shutil.copytree(small_split[0], tmp_path / "copy")
    path = copy / "manifests" / "val.txt"
    assert hashlib.sha256(path.read_bytes()).hexdigest() == Benchmark(copy).lock["splits"]["val"]["manifest_sha256"]
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert len(Benchmark(copy).data("val")) == 3
    path.write_text(path.read_text() + read_manifest(copy / "manifests" / "train.txt")[0])
    with pytest.raises(UserError, match="hash"):
        Benchmark(copy).data("val")
    with pytest.raises(UserError, match="another benchmark"):
        PrivateFolder(sample_split[1], Benchmark(copy))
