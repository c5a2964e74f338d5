import numpy as np
import pytest

from foldlab.benchmark.evaluation import score_predictions
from foldlab.benchmark.results import Run
from foldlab.folding import shipped
from foldlab.structure.reading import read_structure
from helpers import foldlab, refused


@pytest.fixture
def predict(tiny_run, tmp_path):
    return lambda *arguments: foldlab("predict", *arguments, "--model", tiny_run, "--out", tmp_path / "out")


def test_an_alignment_gives_the_run_s_own_prediction(predict, tiny_run, sample, tmp_path):
    run = Run(tiny_run)
    id_ = run.benchmark().ids("val")[0]
    row = predict(sample / f"{id_}.a3m", "--json").json["predictions"][0]
    chain = read_structure(tmp_path / "out" / f"{id_}.cif").chains[0]
    np.testing.assert_allclose(chain.positions, run.prediction(id_), atol=1e-3)
    assert 1 < chain.b_factors.mean() == pytest.approx(row["plddt"], abs=0.01) and chain.b_factors.max() <= 100


def test_the_shipped_model_is_the_default_and_folds_a_histone(sample, dataset, tmp_path):
    outcome = foldlab("predict", sample / "1a7w_A.a3m", "--out", tmp_path)
    predicted = read_structure(tmp_path / "1a7w_A.cif").chains[0]
    lddt = score_predictions({"1a7w_A": predicted.positions}, dataset)["1a7w_A"]["lddt_ca"]
    assert "small research model" in outcome.stderr and "Mean pLDDT" in outcome.stdout
    assert lddt > 0.6 and predicted.b_factors.mean() == pytest.approx(100 * lddt, abs=15)
    assert shipped.WEIGHTS.stat().st_size < 5_000_000


def test_each_fasta_record_gets_a_file_inside_the_folder(predict, tmp_path):
    (tmp_path / "in.FASTA").write_text(
        ">sp|P1|ONE_HUMAN a protein\r\nmktay\r\niakqr*\r\n\r\n>../two\r\nGSXMK\r\n>three\r\nM\r\n"
    )
    assert predict(tmp_path / "in.FASTA", "--format", "pdb").status == 0
    sequences = {path.name: read_structure(path).chains[0].sequence for path in (tmp_path / "out").glob("*.pdb")}
    assert sequences == {"sp_P1_ONE_HUMAN.pdb": "MKTAYIAKQR", "_two.pdb": "GSXMK", "three.pdb": "M"}


def test_it_continues_and_never_overwrites(predict, tmp_path):
    (tmp_path / "in.fa").write_text(">a\nMKTAY\n>b\nGSHMK\n")
    assert predict(tmp_path / "in.fa").status == 0
    (tmp_path / "out" / "b.cif").unlink()
    assert [row["kept"] for row in predict(tmp_path / "in.fa", "--json").json["predictions"]] == [True, False]
    (tmp_path / "in.fa").write_text(">a\nWWWWW\n")
    assert refused(predict(tmp_path / "in.fa"), "a.cif", "--force")
    assert predict(tmp_path / "in.fa", "--force").status == 0
    assert read_structure(tmp_path / "out" / "a.cif").chains[0].sequence == "WWWWW"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (">long\n" + "A" * 2049, "limit is 2,048"),
        (">OK\nMKT", "its own name"),
        (">pair\nMK:MK", "':'"),
        (">empty\n", "no sequence"),
    ],
)
def test_every_input_is_checked_before_any_is_predicted(predict, tmp_path, text, message):
    (tmp_path / "in.fa").write_text(">ok\nMKTAY\n" + text)
    assert refused(predict(tmp_path / "in.fa"), message)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("sequence", ["ATGGCTAGCAAAGGAGAAGAACTT", "augcuagcuagcuaggcuaa", "ACGTNNACGTTGCA"])
def test_dna_and_rna_are_not_folded(predict, tmp_path, sequence):
    (tmp_path / "in.fa").write_text(f">silk\nGAGAGAGAGAGAGAGA\n>gene\n{sequence}\n")
    assert refused(predict(tmp_path / "in.fa"), "gene is DNA or RNA")


def test_rows_past_the_depth_of_training_are_read(tmp_path, tiny_run):
    rows = ["".join(row) for row in np.random.default_rng(0).choice([*"ACDEFGHIKLMNPQRSTVWY"], (300, 24))]
    for name, count in (("deep", 300), ("top", 192), ("lone", 1)):
        (tmp_path / f"{name}.a3m").write_text("".join(f">row\n{row}\n" for row in rows[:count]))
    outcome = foldlab("predict", *tmp_path.glob("*.a3m"), "--model", tiny_run, "--out", tmp_path / "out", "--json")
    found = {row["name"]: row for row in outcome.json["predictions"]}
    assert [(found[name]["msa_rows"], found[name]["effective_rows"]) for name in ("deep", "lone")] == [
        (300, 300),
        (1, 1),
    ]
    deep, top = (read_structure(found[name]["path"]).chains[0].positions for name in ("deep", "top"))
    assert not np.array_equal(deep, top) and "lone sequence" in outcome.stderr
