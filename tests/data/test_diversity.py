import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foldlab.data import alignments
from foldlab.data.alignments import Alignment, read_queries
from foldlab.data.diversity import diverse_rows, effective_rows
from foldlab.structure.residues import GAP


def families(seed, sizes):
    """Near copies of unrelated sequences, family after family, with each row's family as its deletions."""
    generator, labels = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    msa = generator.integers(20, size=(len(sizes), 60), dtype=np.uint8)[labels]
    msa[np.arange(len(msa)), generator.integers(60, size=len(msa))] = 0
    return Alignment(msa, np.tile(labels[:, None], 60))


@given(st.integers(0, 99), st.lists(st.integers(1, 9), min_size=1, max_size=6))
def test_a_family_counts_once_and_gives_one_row(seed, sizes):
    alignment = families(seed, sizes)
    assert effective_rows(alignment.msa) == pytest.approx(len(sizes))
    chosen = diverse_rows(alignment, len(sizes))
    assert chosen.deletions[:, 0].tolist() == [*range(len(sizes))] and chosen.query == alignment.query


def test_a_fragment_of_the_query_is_not_diverse():
    alignment = families(0, [2, 1])
    alignment.msa[1, 5:] = GAP
    assert diverse_rows(alignment, 2).deletions[:, 0].tolist() == [0, 1]


def test_a_prediction_draws_on_the_end_of_a_long_file(tmp_path, monkeypatch):
    monkeypatch.setattr(alignments, "MAX_CANDIDATES", 3000)
    (tmp_path / "deep.a3m").write_text(">a\nMKTAY\n" * 5000 + ">b\nMWWWY\n" * 10)
    assert len(read_queries(tmp_path / "deep.a3m")[0][1].msa) == 2
