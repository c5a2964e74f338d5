import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from biotite.sequence import ProteinSequence, align

from foldlab.scoring.files import score_files
from foldlab.scoring.foldscore import METRICS
from foldlab.scoring.structures import score_structures
from foldlab.structure.reading import read_structure
from foldlab.structure.record import Chain, Structure
from foldlab.structure.residues import CA
from foldlab.structure.writing import write_structure
from helpers import foldlab, needs, refused, rigid_motion

CA_METRICS = {"gdt_ha_ca", "gdt_ts_ca", "lddt_ca", "tm_score", "rmsd_ca"}
LDDTS = {"lddt_atom14", "lddt_backbone_atom14", "lddt_symmetric"}


def noisy(chain, sigma=0.3):
    noise = np.random.default_rng(0).normal(0, sigma, (len(chain), 1, 3))
    return replace(chain, positions=rigid_motion(chain.positions + noise))


def only(chain, mask):
    return Chain.from_atoms(chain.aatype, chain.positions, chain.mask & mask, name=chain.name)


def score(model, reference):
    return score_structures(Structure("model", (model,)), Structure("reference", (reference,)))[0]


def given_metrics(row):
    return {name for name in METRICS if row[name] is not None}


def save(path, *chains):
    write_structure(Structure(path.stem, chains), path)
    return path


@needs("TMscore")
def test_real_predictions_agree_with_the_tm_score_program(shared, tmp_path):
    models = sorted(shared("predicted-models").glob("*/model*"))
    assert len(models) == 31
    for model in models:
        native = model.with_name("native.pdb")
        # That program pairs residues by number, so it gets copies that are numbered by Biotite's alignment.
        chains = [read_structure(path).chains[0] for path in (model, native)]
        sequences = [ProteinSequence(chain.sequence) for chain in chains]
        trace = align.align_optimal(*sequences, align.SubstitutionMatrix.std_protein_matrix(), (-10, -1), False)[
            0
        ].trace
        numbered = [
            replace(chain, name="A", numbers=np.flatnonzero(rows >= 0) + 1)
            for chain, rows in zip(chains, trace.T, strict=True)
        ]
        paths = [save(tmp_path / f"{index}.pdb", chain) for index, chain in enumerate(numbered)]
        output = subprocess.run(["TMscore", *paths], capture_output=True, text=True).stdout
        expected = float(re.search(r"TM-score    = (\S+)", output)[1])
        assert score_files(model, native)["mean"]["tm_score"] == pytest.approx(expected, abs=0.01), model


def test_numbers_and_chain_names_do_not_matter(chain):
    renamed = replace(noisy(chain), name="Z", numbers=chain.numbers[::-1] - 30, sequence_numbers=None)
    assert score(renamed, chain) == score(noisy(chain), chain) | {"model_chain": "Z"}


def test_dropping_the_worst_residues_never_pays(chain):
    model = noisy(chain)
    model.positions[50:] += np.random.default_rng(1).normal(0, 8, model.positions[50:, :1].shape)
    whole, cut = score(model, chain), score(only(model, np.arange(len(chain))[:, None] < 50), chain)
    assert given_metrics(cut) == (CA_METRICS | LDDTS) - {"rmsd_ca"}
    assert all(cut[name] <= whole[name] for name in given_metrics(cut))
    assert "lacks" in cut["reason"] and cut["residues"] == len(chain)


def test_three_perfect_residues_are_nearly_all_misses(chain):
    row = score(only(chain, np.arange(len(chain))[:, None] < 3), chain)
    assert row["gdt_ts_ca"] == row["tm_score"] == pytest.approx(3 / len(chain))
    assert row["lddt_ca"] < 0.02 and row["foldscore"] is None


def test_partial_files_get_the_metrics_that_apply(chain):
    trace, backbone = only(chain, np.arange(14) == CA), only(chain, np.arange(14) < 4)
    along_the_chain = {"bb_atom14", "dipdiff_atom14"}
    assert given_metrics(score(chain, trace)) == given_metrics(score(trace, trace)) == CA_METRICS
    assert given_metrics(score(chain, backbone)) == CA_METRICS | along_the_chain | {"lddt_backbone_atom14"}
    assert given_metrics(score(trace, chain)) == CA_METRICS | LDDTS
    row = score(backbone, chain)
    assert given_metrics(row) == CA_METRICS | LDDTS | along_the_chain
    assert row["lddt_backbone_atom14"] == 1 and row["lddt_atom14"] < 0.4


def test_each_chain_is_scored_against_its_own_sequence(chain, sample, tmp_path):
    other = replace(read_structure(sample / "1bge_A.pdb").chains[0], name="B")
    reference = save(tmp_path / "reference.cif", chain, other, replace(chain, name="C"))
    model = save(tmp_path / "model.cif", replace(other, name="A"), replace(noisy(chain), name="B"))
    scores = foldlab("score", model, reference, "--json").json
    assert [(row["id"], row["model_chain"]) for row in scores["chains"]] == [("A", "B"), ("B", "A"), ("C", None)]
    assert [row["tm_score"] for row in scores["chains"][1:]] == pytest.approx([1, 0])
    assert scores["mean"]["foldscore"] is None
    assert foldlab("score", model, reference, "--chain", "C", "--json").json["mean"]["tm_score"] > 0.9
    assert refused(foldlab("score", model, reference, "--chain", "b"), "'A', 'B', 'C'")
    assert "The model lacks this chain" in foldlab("score", model, reference).stdout


def test_folders_are_matched_by_name(chain, tmp_path):
    for name in ("one", "two", "three"):
        save(tmp_path / "references" / f"{name}.cif", chain)
    for name in ("one", "two", "spare"):
        save(tmp_path / "models" / f"{name}.PDB.gz", chain)
    outcome = foldlab("score", tmp_path / "models", tmp_path / "references", "--json")
    assert {row["id"]: row["lddt_ca"] for row in outcome.json["chains"]} == {"one": 1, "two": 1, "three": 0}
    assert outcome.json["interval"]["lddt_ca"][0] < outcome.json["mean"]["lddt_ca"] == pytest.approx(2 / 3)
    assert "three.cif" in outcome.stderr and "spare.PDB.gz" in outcome.json["unused_files"][0]


def test_mistakes_are_refused(chain, sample, tmp_path):
    good = save(tmp_path / "good.cif", chain)
    (tmp_path / "nan.cif").write_text(good.read_text().replace(f" {chain.positions[0, CA, 0]:g} ", " nan "))
    assert refused(foldlab("score", tmp_path / "nan.cif", good), "nan.cif", "finite")
    assert refused(foldlab("score", sample / "1bge_A.pdb", good), "belong together")
    assert refused(foldlab("score", tmp_path / "absent.pdb", good), "does not exist")
    assert refused(foldlab("score", tmp_path, good), "two files or two folders")


def test_five_thousand_residues_need_little_memory_and_no_torch(chain, tmp_path):
    copies = -(-5000 // len(chain))
    shifts = 30 * np.indices((5, 5, 5)).reshape(3, -1).T[:copies]
    positions = (chain.positions + shifts[:, None, None]).reshape(-1, 14, 3)
    long = Chain.from_atoms(np.tile(chain.aatype, copies), positions, np.tile(chain.mask, (copies, 1)))
    program = (
        "import re, sys; from foldlab.scoring.files import score_files; "
        "print(score_files(*sys.argv[1:])['mean']['lddt_ca'], "
        "re.search(r'VmHWM:\\s*(\\d+)', open('/proc/self/status').read())[1], 'torch' in sys.modules)"
    )
    paths = (
        save(tmp_path / "model.cif", only(noisy(long), np.arange(len(long))[:, None] > 0)),
        save(tmp_path / "true.cif", long),
    )
    lddt, kilobytes, has_torch = subprocess.check_output([sys.executable, "-c", program, *paths], text=True).split()
    assert 0.7 < float(lddt) < 1 and int(kilobytes) < 1_000_000 and has_torch == "False"
