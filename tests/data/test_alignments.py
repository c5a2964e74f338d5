import gzip
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foldlab.base.errors import UserError
from foldlab.data.alignments import read_alignment
from foldlab.structure.residues import to_letters

A3M = ">query\nMKTAY\n>one\nMRaaT-Y\n>two\n-KTAcW\n"
COLUMNS = {"query": "MK--TA-Y", "one": "MRAAT--Y", "two": "-K--TACW"}
FORMS = {
    "plain.a3m": A3M,
    "wrapped.A3M": "#A3M#\n" + A3M.replace("MRaa", "MR\naa"),
    "hhblits.a3m": ">ss_pred\nCCHHC\n>ss_conf\n98765\n" + A3M,
    "colabfold.a3m": "#5\t1\n" + A3M + "\0>query\nMKTAY\n\0",
    "windows.a3m": "\ufeff" + A3M.replace("\n", " \r\n\r\n"),
    "dots.a2m": ">query\nMK..TA.Y\n>one\nMRaaT-.Y\n>two\n-K..TAcW\n",
    "aligned.fasta": "".join(f">{name} text\n{row}\n" for name, row in COLUMNS.items()),
    "lower.fa": "".join(f">{name}\n{row.lower()}\n" for name, row in COLUMNS.items()),
    "bare.aln": "\n".join(COLUMNS.values()),
    "blocks.sto": "# STOCKHOLM 1.0\n#=GS one DE >odd\n"
    + "".join(
        f"{name} {row[part].replace('-', '.')}\n#=GR {name} PP 9999\n"
        for part in (slice(4), slice(4, 8))
        for name, row in COLUMNS.items()
    )
    + "//\n",
    "clustal.aln": "CLUSTAL W\n\n" + "".join(f"{name}  {row} 5\n" for name, row in COLUMNS.items()) + "      *. :\n",
}


@pytest.mark.parametrize("name", FORMS)
@pytest.mark.parametrize("compress", [False, True])
def test_every_form_gives_the_same_arrays(tmp_path, name, compress):
    path = tmp_path / (name + ".gz" * compress)
    path.write_bytes(gzip.compress(FORMS[name].encode()) if compress else FORMS[name].encode())
    alignment = read_alignment(path)
    assert [to_letters(row) for row in alignment.msa] == ["MKTAY", "MRT-Y", "-KTAW"]
    assert alignment.deletions.tolist() == [[0] * 5, [0, 0, 2, 0, 0], [0, 0, 0, 0, 1]]


@given(st.lists(st.from_regex(r"([a-z]{0,3}[A-Z-]){6}[a-z]{0,2}", fullmatch=True), max_size=8))
def test_a3m_rows_agree_with_a_plain_reading(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "random.a3m"
    path.write_text("".join(f">{index}\n{row}\n" for index, row in enumerate(["MKTAYW", *rows])))
    cells = [re.findall("([a-z]*)([A-Z-])", row) for row in ["MKTAYW", *rows]]
    expected = [
        (re.sub("[BJOUZ]", "X", "".join(c for _, c in row)), tuple(len(gap) for gap, _ in row)) for row in cells
    ]
    alignment = read_alignment(path)
    assert [*zip(map(to_letters, alignment.msa), map(tuple, alignment.deletions), strict=True)] == list(
        dict.fromkeys(expected)
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (">q\nMKTAY\n>short\nMKT\n", r"record 2 \(short\) has 3 columns"),
        (">q\nMKTAY\n>odd\nMK1AY\n", r"record 2 \(odd\): '1'"),
        ("#5,4\t1,1\n>101\t102\nMKTAYMKTA\n", "complex"),
        ("My alignment\n>q\nMKTAY\n", "before its first"),
        ("", "no query"),
    ],
)
def test_faults_are_named(tmp_path, text, message):
    (tmp_path / "x.a3m").write_text(text)
    with pytest.raises(UserError, match=message):
        read_alignment(tmp_path / "x.a3m")


@pytest.mark.parametrize(
    ("name", "start", "length", "rows"),
    [
        ("132L_A_mafft.fasta", "VFGRCELAAAMRHG", 124, 301),
        ("1atzA.aln", "AADIVFLVDG", 71, 2013),
        ("colabfold_test_a5e17_10.a3m", "PIAQIHILEG", 59, 2041),
        ("colabfold_uniref.a3m", "PIAQIHILEG", 59, 2041),
        ("hhsuite_query.a3m", "MRRLRRLAHL", 431, 59),
        ("hhsuite_ss_pred.a3m", "MSKKHPIISV", 290, 2048),
        ("openfold/2q2k_A/uniref90_hits.sto", "MGSSHHHHHHSSGLVPGSHM", 70, 16),
        ("openfold/4zey_A/bfd_uniclust_hits.a3m", "GMEGPLNLAH", 84, 401),
        ("openproteinset/pdb/1a00_A/a3m/uniref90_hits.a3m", "VLSPADKTNV", 141, 2032),
    ],
)
def test_ordinary_alignments(shared, name, start, length, rows):
    alignment = read_alignment(shared("ordinary-files") / name)
    assert alignment.query.startswith(start)
    assert alignment.msa.shape == (rows, length)
    assert not np.any(alignment.deletions[0])
    assert len(read_alignment(shared("ordinary-files") / name, max_rows=100_000).msa) >= rows
