import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from foldlab.data.classifications import read_domain_classes
from foldlab.data.manifests import manifest_hash, read_manifest
from foldlab.splits.hub import OFFICIAL_MANIFEST_HASHES
from foldlab.splits.stored import Benchmark
from helpers import contents, foldlab, refused


def arrays(folder):
    return {path.relative_to(folder): dict(np.load(path)) for path in folder.rglob("*.npz")}


def assert_same_files(first, second):
    first, second = arrays(first), arrays(second)
    assert first.keys() == second.keys() and first
    for path, expected in first.items():
        assert list(second[path]) == list(expected)
        for name, array in expected.items():
            np.testing.assert_array_equal(second[path][name], array, strict=True)


def convert(source, out, form):
    """Import and export, and give the benchmark's fingerprint."""
    lock = foldlab("data", "import", source, "--out", out.with_suffix(".imported"), "--json").json
    assert foldlab("data", "export", out.with_suffix(".imported"), "--out", out, "--format", form).status == 0
    return lock["fingerprint"]


@pytest.fixture
def exported(small_split, tmp_path):
    assert foldlab("data", "export", small_split[0], "--out", tmp_path / "npz").status == 0
    return tmp_path / "npz"


def edit(folder, group, change):
    path = sorted((folder / f"processed_{group}").iterdir())[0]
    np.savez(path, **change(dict(np.load(path))))


def test_the_official_example_goes_through_both_forms_unchanged(shared, tmp_path):
    example = shared("official") / "example"
    assert convert(shared("official"), tmp_path / "parquet", "parquet") == convert(
        tmp_path / "parquet", tmp_path / "npz", "npz"
    )
    assert_same_files(example, tmp_path / "npz")
    assert (tmp_path / "npz/manifests/train.txt").read_text() == (example / "train.txt").read_text()


def test_the_published_hashes_are_those_of_the_official_manifests(shared):
    for name, expected in OFFICIAL_MANIFEST_HASHES.items():
        assert manifest_hash(read_manifest(shared("official") / "manifests" / f"{name}.txt")) == expected


def test_a_benchmark_keeps_its_fingerprint_through_both_forms(small_split, exported, tmp_path):
    fingerprints = (
        convert(exported, tmp_path / "parquet", "parquet"),
        convert(tmp_path / "parquet", tmp_path / "again", "npz"),
    )
    assert set(fingerprints) == {Benchmark(small_split[0]).fingerprint}
    assert contents(exported / "processed_features") == contents(tmp_path / "again" / "processed_features")
    schema = pq.read_schema(tmp_path / "parquet/data/validation-00000-of-00001.parquet")
    assert schema.field("msa").type == pa.list_(pa.list_(pa.int32()))
    assert schema.field("atom14_positions").type == pa.list_(pa.list_(pa.list_(pa.float32())))
    assert (schema.field("length").type, schema.field("feature_sha256").type) == (pa.int32(), pa.string())


def test_later_keys_are_kept_and_absent_ones_stay_absent(exported, tmp_path):
    later = {"msa_row_filter_sha256": np.array("abc"), "msa_rows_before_filter": np.array(7, np.int32)}
    edit(
        exported,
        "features",
        lambda old: {name: array for name, array in old.items() if "projection" not in name} | later,
    )
    convert(exported, tmp_path / "parquet", "parquet")
    convert(tmp_path / "parquet", tmp_path / "again", "npz")
    assert_same_files(exported, tmp_path / "again")


@pytest.mark.parametrize(
    ("group", "change", "message"),
    [
        ("features", lambda old: old | {"msa": old["msa"] + 30}, "token outside"),
        ("features", lambda old: old | {"aatype": old["aatype"][1:]}, "shape"),
        ("features", lambda old: old | {"aatype": np.array([{}])}, "plain arrays"),
        ("labels", lambda old: old | {"atom14_positions": old["atom14_positions"] * np.nan}, "not finite"),
        ("labels", lambda old: old | {"chain_id": np.array("other")}, "another chain_id"),
    ],
)
def test_bad_arrays_are_refused(exported, tmp_path, group, change, message):
    edit(exported, group, change)
    assert refused(foldlab("data", "import", exported, "--out", tmp_path / "out"), message)


def test_a_missing_chain_is_refused_and_no_manifests_make_a_data_set(exported, tmp_path):
    sorted((exported / "processed_features").iterdir())[0].unlink()
    assert refused(foldlab("data", "import", exported, "--out", tmp_path / "out"), "lacks 1 chains")
    shutil.rmtree(exported / "manifests")
    assert foldlab("data", "import", exported, "--out", tmp_path / "out").status == 0
    assert foldlab("data", "info", tmp_path / "out", "--json").json["contents"]["all"]["chains"] == 12


def test_classification_tables(shared):
    folder = shared("classifications")
    cath, scop, ecod = (read_domain_classes([*folder.glob(pattern)]) for pattern in ("cath*", "dir.cla*", "ecod*"))
    assert (cath["1oai_A"], scop["3sdh_B"], ecod["1udz_A"]) == ("alpha", "alpha", "beta")
    assert set(cath.values()) == {"alpha", "beta", "alpha_beta", "coil_or_sparse", "other"}
    assert read_domain_classes(sorted(folder.iterdir(), reverse=True)) == ecod | scop | cath


def test_tables_are_read_by_their_columns(tmp_path):
    header = "#uid\tecod_domain_id\tmanual_rep\tt_id\tpdb\tchain\tpdb_range\tarch_name\tx_name"
    tables = {
        "ecod": f'{header}\n01\te1abcAA1\tM\t1.1\t1abc\tAA\tAA:1-9\talpha arrays\t"beta-barrel binder"\n'
        '02\te2abcA1\tM\t1.1\t2abc\tA\tA:1-9\tbeta barrels\t"x"\n',
        "scope": "# comment\r\nd2abc.1\t2ABC\tA:1-9,b:\tc.1.1.1\t1\tcl=1\r\n",
        "cath": "2abcb01 2 10 8 10 1 1 1 1 1 59 1.0\n2abcb02 3 10 8 10 1 1 1 1 1 59 1.0\n",
    }
    for name, text in tables.items():
        (tmp_path / name).write_text(text)
    assert read_domain_classes(tmp_path.iterdir()) == {
        "1abc_AA": "alpha",
        "2abc_A": "alpha_beta",
        "2abc_b": "alpha_beta",
    }
