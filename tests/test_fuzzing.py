"""A damaged file gives each of foldlab's own parsers a result or a `UserError`, and nothing else.

`FUZZ_EXAMPLES=5000 pytest tests/test_fuzzing.py` searches for longer.
"""

import json
import os
import re
from contextlib import suppress

import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

from foldlab.base.errors import UserError
from foldlab.benchmark.entries.recipes import load_recipe, resolve
from foldlab.benchmark.study.spec import Study
from foldlab.benchmark.tracks import load_track
from foldlab.data.alignments import read_alignment, read_queries
from foldlab.data.chain_cache import read_chain_cache
from foldlab.data.classifications import read_domain_classes
from foldlab.data.eligibility import Gates
from foldlab.data.manifests import read_manifest
from foldlab.splits.pool import read_clusters
from foldlab.structure.reading import read_structure
from foldlab.structure.record import Chain, Structure
from foldlab.structure.writing import write_structure
from foldlab.tokenizers.backbone import Backbone
from foldlab.tokenizers.evaluation.top_hits import read_labels
from foldlab.tokenizers.files.foldtoken_lines import structure_line
from foldlab.tokenizers.files.sources import Sources
from foldlab.tokenizers.files.token_files import read_records
from foldlab.tokenizers.interface import load_tokenizer

WORDS = [
    *("", " ", "\n", "\t", "\0", "é", "\U0001f9ec", "\\ud800", '"', "'", "#", ">", ".", "-", "?", "*", ":", ",", "/"),
    *("[", "]", "{", "}", "[]", "{}", "null", "true", "NaN", ".inf", "1e999", "-1", "0", "0.5", "9" * 30, "9" * 5000),
    *("&a ", "*a", "!!set ", "!!bool ", "2027-13-45", "[" * 1100, "loop_", "TER\n", "//\n", "x" * 300),
]
EDITS = st.lists(st.tuples(st.integers(0, 10**4), st.integers(0, 3), st.sampled_from(WORDS)), min_size=1, max_size=3)


def damaged(text, edits):
    """Each edit replaces up to three of the text's words and marks."""
    pieces = re.findall(r"[\w.]+|\s+|.", text)
    for place, count, word in edits:
        pieces[place % max(1, len(pieces)) : place % max(1, len(pieces)) + count] = [word]
    return "".join(pieces)


def decode_all(path):
    steps = load_tokenizer()
    return [steps.decode(record) for record in read_records(path, steps, 256)]


READERS = {
    "a.a3m": (read_alignment, "#A3M#\n>ss_pred\nCHHC\n>q one\nMKTA\n>b\nM-tsTA\n>c\nMK\nTA*\n"),
    "a.sto": (read_alignment, "# STOCKHOLM 1.0\n#=GS q DE x\nq MK-\nb MKs\n\nq TA\nb .A\n//\n"),
    "a.aln": (read_alignment, "CLUSTAL W\n\nq MK- 2\nb MKS 3\n  **\n\nq TA\nb -A\n"),
    "a.fasta": (read_queries, ">sp|P1|ONE a\nMKTA\nYIAK\n>two\nGSX*\n"),
    "ids.txt": (read_manifest, "# chains\n1abc_A\n\n2XYZ_b\n"),
    "cache.json": (
        lambda path: read_chain_cache(path, Gates(min_length=1)),
        '{"1abc_A": {"seq": "MKTA", "resolution": 2.0, "release_date": "2001-01-01"}}',
    ),
    "cath.txt": (lambda path: read_domain_classes([path]), "# CATH\n1oaiA00 1 10 8 10\n1go5A01 2 10 8 10\n"),
    "scop.txt": (
        lambda path: read_domain_classes([path]),
        "d1ux8a_ 1ux8 A:1-9,B: a.1.1.1 1\nd1dlwa_ 1dlw A: b.1.1.1 2\n",
    ),
    "recipe.yaml": (
        lambda path: resolve(load_recipe(path), load_track("laptop")),
        "base: af2-tiny\nrun_name: x\nmodel: {cycles: 2}\ntrain:\n  max_steps: 3\noptim:\n  lr: 1e-3\n",
    ),
    "track.yaml": (load_track, "name: mine\nsamples: 8\nseed: null\nrank_by: foldscore\n"),
    "study.yaml": (
        Study.load,
        "benchmark: b\nrecipe: quick\nseeds: [0, 1]\nruns:\n  a: {set: {x.lr: 0.1}}\n  b:\ngrid: {x.pair: [8]}\n",
    ),
    "clusters.tsv": (lambda path: read_clusters(path, []), '# centre, member\n1abc_A\t1abc_A\n"1abc_A"\t2abc_B\n'),
    "labels.tsv": (read_labels, 'name\tlabel\n1abc_A\t1.10\n"2abc_B"\t2.40\n'),
    "ecod.txt": (
        lambda path: read_domain_classes([path]),
        '#uid\tecod\tpdb\tpdb_range\tarch_name\n1\te1abcA1\t1abc\tA:1-9,B:2-5\t"beta barrels"\n',
    ),
    "bare.txt": (decode_all, "[12, 7, 200]\n[1, 2, 3, 4]\n"),
    "tokens.jsonl": (decode_all, None),
    "backbones.jsonl": (lambda path: [item() for item in Sources.find([path]).items()], None),
    "a.pdb": (lambda path: Backbone.of(read_structure(path)), None),
    "a.cif": (lambda path: Backbone.of(read_structure(path)), None),
}


@pytest.fixture(scope="module")
def folder(chain, tmp_path_factory):
    """With a clean file for each reader."""
    folder = tmp_path_factory.mktemp("fuzzing")
    structure = Structure("a", (Chain.from_atoms(chain.aatype[:3], chain.positions[:3], chain.mask[:3]),))
    for name in ("a.pdb", "a.cif"):
        write_structure(structure, folder / name)
    backbone = Backbone.of(structure)
    (folder / "backbones.jsonl").write_text(json.dumps(structure_line(backbone)))
    (folder / "tokens.jsonl").write_text(json.dumps(load_tokenizer().encode(backbone, 256).to_stored()))
    for name, (read, text) in READERS.items():
        if text:
            (folder / name).write_text(text)
        assert read(folder / name)
    return folder


@pytest.mark.parametrize("name", READERS)
@settings(max_examples=int(os.environ.get("FUZZ_EXAMPLES", 40)), phases=[Phase.generate])
@given(edits=EDITS)
@example(edits=[(2981, 0, "!!set ")])
@example(edits=[(7692, 1, "\n"), (7692, 1, "\n"), (6647, 2, "\n")])
@example(edits=[(3, 1, "x" * 300)])
def test_damage_is_read_or_refused(folder, name, edits):
    (path := folder / f"damaged-{name}").write_text(damaged((folder / name).read_text(), edits), encoding="utf-8")
    with suppress(UserError):
        assert READERS[name][0](path) is not None
