import json
import shutil
from unittest import mock

import numpy as np
import pytest

from foldlab.base.output import stamped
from foldlab.tokenizers.backbone import backbone_rmsd
from foldlab.tokenizers.evaluation.top_hits import top_hit_accuracy
from foldlab.tokenizers.files import line_output, token_files
from foldlab.tokenizers.files.sources import Sources
from foldlab.tokenizers.interface import load_tokenizer
from helpers import SHARED, contents, foldlab, refused


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def full_at_the_end(source, target):
    if target.name == "x.jsonl":
        raise OSError("full")
    source.rename(target)


def tokens(*arguments):
    return foldlab("tokens", *arguments)


@pytest.fixture(scope="module")
def folder(sample, tmp_path_factory):
    folder = tmp_path_factory.mktemp("structures")
    for path in sorted(sample.glob("*.pdb"))[:12]:
        shutil.copy(path, folder)
    return folder


@pytest.fixture(scope="module")
def encoded(folder, tmp_path_factory):
    path = tmp_path_factory.mktemp("tokens") / "all.jsonl"
    assert tokens("encode", folder, "--out", path, "--json").json["structures"] == 12
    return path


def test_a_record_has_a_token_for_each_residue_and_no_other_geometry(encoded, chain):
    record = lines(encoded)[1]
    assert (record["name"], record["tokenizer"], record["codes"], len(record["tokens"])) == (
        "1a7w_A",
        "steps",
        256,
        len(chain),
    )
    assert np.shape(record["placements"]) == (1, 6) and record["format_version"] == 1
    assert not any(
        isinstance(value, float) for key, values in record.items() if isinstance(values, list) for value in values
    )


def test_both_kinds_of_file_hold_the_same(encoded, folder, tmp_path):
    assert tokens("encode", folder, "--out", tmp_path / "x.PARQUET").status == 0
    assert tokens("convert", tmp_path / "x.PARQUET", "--out", tmp_path / "x.jsonl").status == 0
    assert lines(tmp_path / "x.jsonl") == lines(encoded)


def test_foldtoken_s_lines_go_out_and_in(encoded, folder, tmp_path):
    assert tokens("decode", encoded, "--out", tmp_path / "decoded.jsonl").status == 0
    decoded, originals = (list(Sources.find([path]).backbones([])) for path in (tmp_path / "decoded.jsonl", folder))
    steps = load_tokenizer("steps")
    for written, original in zip(decoded, originals, strict=True):
        np.testing.assert_allclose(written.atoms, steps.decode(steps.encode(original, 256)).atoms, atol=1e-3)
    assert tokens("convert", encoded, "--vqid", "--out", tmp_path / "vqid.jsonl").status == 0
    (name, exported), record = lines(tmp_path / "vqid.jsonl")[0].popitem(), lines(encoded)[0]
    assert (name, exported["vqid"], set(exported["chain"])) == (record["name"], record["tokens"], {1})
    assert "".join("ACDEFGHIKLMNPQRSTVWY"[index] for index in exported["seq"]) == record["sequence"]
    assert refused(tokens("decode", tmp_path / "vqid.jsonl", "--out", tmp_path / "out"), "vqid")


def test_a_data_set_gives_the_tokens_of_its_files(small_split, sample, tmp_path):
    assert tokens("encode", small_split[0] / "data/val", "--out", tmp_path / "set.jsonl").status == 0
    stored = lines(tmp_path / "set.jsonl")
    assert (
        tokens(
            "encode", *(sample / f"{record['name']}.pdb" for record in stored), "--out", tmp_path / "files.jsonl"
        ).status
        == 0
    )
    assert [record["tokens"] for record in stored] == [record["tokens"] for record in lines(tmp_path / "files.jsonl")]


@pytest.mark.parametrize(
    "save",
    [
        json.dumps,
        lambda values: json.dumps(values, indent=1),
        lambda values: "\ufeff" + " ".join(map(str, values)) + "\r\n\r\n",
        lambda values: "\n".join(map(str, values)),
        lambda values: f"```json\n{values}\n```",
        lambda values: json.dumps({"name": "bare", "tokens": values}, indent=1),
    ],
)
def test_a_bare_list_decodes(encoded, folder, tmp_path, save):
    (tmp_path / "bare.txt").write_text(save(lines(encoded)[1]["tokens"]))
    command = "decode", tmp_path / "bare.txt", "--out", tmp_path / "out", "--format", "pdb"
    for half in ((), ("--codes", 256), ("--tokenizer", "steps")):
        assert refused(tokens(*command, *half), "--tokenizer and --codes")
    assert tokens(*command, "--codes", 256, "--tokenizer", "steps").status == 0
    decoded, truth = Sources.find([tmp_path / "out/bare.pdb", folder / "1a7w_A.pdb"]).backbones([])
    assert backbone_rmsd(decoded, truth) < 0.3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda record: {"tokens": [256, *record["tokens"][1:]]}, "token 256 is outside 0-255"),
        (lambda record: {"tokens": [-1, *record["tokens"][1:]]}, "token -1"),
        (lambda record: {"tokens": [1.5, *record["tokens"][1:]]}, "tokens.0"),
        (lambda record: {"tokens": record["tokens"][1:]}, "does not fit"),
        (lambda record: {"weights": "steps-0"}, "steps-0"),
        (lambda record: {"codes": 300}, "no size of 300"),
        (lambda record: {"format_version": 2}, "Upgrade"),
        (lambda record: {"placements": [[float("nan")] * 6]}, "placements"),
    ],
)
def test_a_bad_record_is_refused_before_anything_is_written(encoded, tmp_path, change, message):
    first, second, *_ = lines(encoded)
    (tmp_path / "x.jsonl").write_text(f"{json.dumps(first)}\n{json.dumps(second | change(second))}\n")
    assert refused(tokens("decode", tmp_path / "x.jsonl", "--out", tmp_path / "out"), message)
    assert not (tmp_path / "out").exists()


def test_one_bad_structure_costs_only_itself(folder, encoded, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    (copy / "1bad.cif").write_text("junk")
    good = {
        "name": "ok",
        "seq": "GG",
        "coords": {atom: [[index, 0, 1], [index + 3, 1, None]] for index, atom in enumerate(["N", "CA", "C", "O"])},
    }
    (tmp_path / "more.jsonl").write_text(f'{{"name": "cut\n{json.dumps(good)}\n')
    outcome = tokens("encode", copy, tmp_path / "more.jsonl", "--out", tmp_path / "x.jsonl", "--json")
    summary = json.loads(outcome.stdout)
    assert (outcome.status, summary["structures"], summary["uncoded_residues"]) == (1, 13, 1)
    assert "1bad.cif" in summary["failures"][0] and "line 1" in summary["failures"][1]
    assert lines(tmp_path / "x.jsonl")[:12] == lines(encoded)
    assert refused(tokens("encode", copy / "1bad.cif", "--out", tmp_path / "y.jsonl"), "1bad.cif")


def test_shards_divide_the_work(folder, encoded, tmp_path):
    for index in (1, 2, 3):
        assert tokens("encode", folder, "--shard", f"{index}/3", "--out", tmp_path / f"{index}.jsonl").status == 0
        assert lines(tmp_path / f"{index}.jsonl") == lines(encoded)[index % 3 :: 3]
        assert tokens("decode", encoded, "--shard", f"{index - 1}/3", "--out", tmp_path / "out").status == 0
    assert len(contents(tmp_path / "out")) == 12
    assert refused(tokens("encode", folder, "--shard", "4/3", "--out", tmp_path / "4.jsonl"), "i/n")


def test_interrupted_work_continues_and_finished_work_stays(folder, encoded, tmp_path):
    command = "encode", folder, "--out", tmp_path / "x.jsonl"
    with mock.patch.object(token_files.Path, "replace", autospec=True, side_effect=full_at_the_end):
        assert refused(tokens(*command), "full")
    assert refused(tokens(*command, "--codes", 32), "different codes")
    with mock.patch.object(line_output, "to_line", side_effect=AssertionError):
        assert tokens(*command).status == 0
    assert contents(tmp_path) == {"x.jsonl": encoded.read_bytes()}
    assert refused(tokens(*command), "--force")
    assert refused(tokens("convert", tmp_path / "x.jsonl", "--out", tmp_path / "x.jsonl", "--force"), "also the input")

    command, write = ("decode", encoded, "--out", tmp_path / "out"), stamped.write_bytes
    with mock.patch.object(
        stamped,
        "write_bytes",
        side_effect=lambda path, text: write(path, text) if "1a" in path.name else path.read_text(),
    ):
        assert tokens(*command).status == 2
    assert tokens(*command).status == 0 and len(contents(tmp_path / "out")) == 12
    assert refused(tokens(*command), "--force")


def test_names_become_safe_and_distinct_files(encoded, tmp_path):
    (tmp_path / "x.jsonl").write_text(
        "".join(json.dumps(lines(encoded)[1] | {"name": name}) + "\n" for name in ("../a", "b", "B", "b~2"))
    )
    assert tokens("decode", tmp_path / "x.jsonl", "--out", tmp_path / "out").status == 0
    assert sorted(contents(tmp_path / "out")) == ["B~2.cif", "a.cif", "b.cif", "b~2~2.cif"]


def test_convert_is_nearly_as_good_as_encoding_anew(folder, tmp_path):
    assert tokens("encode", folder, "--codes", 4096, "--out", tmp_path / "fine.jsonl").status == 0
    assert tokens("convert", tmp_path / "fine.jsonl", "--codes", 256, "--out", tmp_path / "coarse.jsonl").status == 0
    assert tokens("decode", tmp_path / "coarse.jsonl", "--out", tmp_path / "out").status == 0
    steps = load_tokenizer("steps")
    converted, originals = (list(Sources.find([path]).backbones([])) for path in (tmp_path / "out", folder))
    anew = np.mean([backbone_rmsd(steps.decode(steps.encode(truth, 256)), truth) for truth in originals])
    assert anew < np.mean([*map(backbone_rmsd, converted, originals, strict=True)]) < 1.2 * anew
    assert refused(tokens("convert", tmp_path / "coarse.jsonl", "--codes", 512, "--out", tmp_path / "x.jsonl"), "finer")


def test_search_finds_itself_and_then_its_relative(folder, encoded):
    hits = tokens("search", folder / "1a7w_A.pdb", encoded, "--top", 3, "--json").json["queries"][0]["hits"]
    assert [hit["name"] for hit in hits[:2]] == ["1a7w_A", "1b67_A"] and hits[0]["similarity"] <= 1


@pytest.mark.skipif(not (SHARED / "backbones").exists(), reason="../shared/data is not there")
def test_search_beats_sequence_on_the_half_that_it_was_not_tuned_on(search_set):
    labels = SHARED / "backbones/search-labels.tsv"
    assert top_hit_accuracy(load_tokenizer(), search_set, labels, 256)["other_half"] > 0.667


def test_evaluate_shows_top_hits_among_the_user_s_structures_alone(folder, tmp_path):
    (tmp_path / "labels.tsv").write_text("".join(f"{path.stem}\tall\n" for path in folder.iterdir()))
    shown = tokens("evaluate", folder, "--codes", 32, "--labels", tmp_path / "labels.tsv").stdout
    assert shown.splitlines()[-1].split()[0] == "1.000" and "Foldseek" not in shown


def test_without_search_tokens_are_stabler_and_far_less_accurate(folder):
    searched, plain = (
        tokens("evaluate", folder, "--codes", 32, flag, "--json").json["sizes"][0]
        for flag in ("--search", "--no-search")
    )
    assert (
        plain["tokens_surviving_noise"] > searched["tokens_surviving_noise"]
        and plain["rmsd"]["mean"] > 5 * searched["rmsd"]["mean"]
    )
    assert "RMSD mean" in tokens("evaluate", folder, "--codes", 32).stdout


def test_an_empty_source_is_reported(tmp_path):
    (tmp_path / "empty.jsonl").write_text("\n")
    assert refused(tokens("encode", tmp_path / "empty.jsonl", "--out", tmp_path / "x.jsonl"), "is empty")


def test_whole_numbers_may_come_back_from_a_data_frame_with_a_point(encoded, tmp_path):
    record = lines(encoded)[0]
    (tmp_path / "in.jsonl").write_text(json.dumps(record | {"tokens": [*map(float, record["tokens"])]}))
    assert tokens("convert", tmp_path / "in.jsonl", "--out", tmp_path / "out.jsonl").status == 0
    assert lines(tmp_path / "out.jsonl") == [record]


def test_a_structure_line_with_other_signs_than_letters_is_refused(tmp_path):
    coords = {atom: [[index, 0, 0]] for index, atom in enumerate(("N", "CA", "C", "O"))}
    (tmp_path / "a.jsonl").write_text(json.dumps({"name": "a", "seq": "\uff2d", "coords": coords}))
    assert refused(foldlab("tokens", "encode", tmp_path / "a.jsonl", "--out", tmp_path / "b.jsonl"), "seq holds")


def test_names_survive_the_way_to_a_score(sample, tmp_path):
    names = ["my model (1).pdb", "[b] é.pdb", "run 1/x.pdb", "run 2/x.pdb"]
    for name, source in zip(names, sorted(sample.glob("*.pdb")), strict=False):
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, tmp_path / "in" / name)
    assert tokens("encode", tmp_path / "in", "--out", tmp_path / "x.jsonl").status == 0
    assert tokens("decode", tmp_path / "x.jsonl", "--out", tmp_path / "out").status == 0
    rows = foldlab("score", tmp_path / "out", tmp_path / "in", "--json").json["chains"]
    assert len(rows) == 4 and min(row["tm_score"] for row in rows) > 0.9

    shutil.copy(tmp_path / "out/run 1/x.cif", tmp_path / "in/run 1")
    given = [tmp_path / "in" / name for name in ("run 1/x.pdb", "run 2/x.pdb", "run 1/x.cif")]
    for count, expected in ((2, ["run 1/x", "run 2/x"]), (3, ["run 1/x.pdb", "run 2/x.pdb", "run 1/x.cif"])):
        assert tokens("encode", *given[:count], "--out", tmp_path / "x.jsonl", "--force").status == 0
        assert [record["name"] for record in lines(tmp_path / "x.jsonl")] == expected
