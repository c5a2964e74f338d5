import shutil
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

from foldlab.base.errors import UserError
from foldlab.data import build, parts
from foldlab.data.build import build_dataset
from foldlab.data.eligibility import Gates
from foldlab.data.example import id_of_stem
from foldlab.data.store import Dataset
from foldlab.structure.reading import read_structure
from foldlab.structure.record import Chain, Structure
from foldlab.structure.residues import CA, to_tokens
from foldlab.structure.writing import write_structure
from helpers import foldlab, read_tsv, refused


def add(folder, name, chain, query=None, resolution=2.0):
    write_structure(Structure(name, (chain,), resolution=resolution), folder / f"{name}.cif")
    if query != "":
        (folder / f"{name}.a3m").write_text(f">query\n{query or chain.sequence}\n")


def part(chain, rows):
    return Chain.from_atoms(chain.aatype[rows], chain.positions[rows], chain.mask[rows])


def reasons(folder):
    return {row["id"]: (row["status"], row["reason"]) for row in read_tsv(folder / "ledger.tsv")}


def test_every_sample_chain_is_stored_or_has_a_reason(dataset, sample):
    ledger = reasons(dataset.folder)
    assert ledger.keys() == {path.stem for path in sample.glob("*.pdb")}
    assert [id_ for id_, (status, _) in ledger.items() if status == "included"] == dataset.ids
    assert dataset.summary["excluded"] == {"length": 20, "coverage": 5}


def test_labels_sit_where_the_sample_s_numbers_say(dataset, sample):
    for id_ in dataset.ids:
        chain, labels = read_structure(sample / f"{id_}.pdb").chains[0], dataset.labels(id_)
        assert np.flatnonzero(labels["atom14_mask"].any(-1)).tolist() == (chain.numbers - 1).tolist()
        np.testing.assert_array_equal(labels["atom14_positions"][chain.numbers - 1], chain.positions)


def test_arrays_match_the_official_preprocessing(shared, tmp_path):
    example, corpus = shared("official") / "example", shared("chains-structures")
    files = {id_of_stem(path.stem): path for path in (example / "processed_features").glob("*.npz")}
    for id_, path in files.items():
        with np.load(path) as official:
            rows = zip(official["msa"], official["deletions"], strict=True)
            lines = (
                "".join("a" * gap + "ARNDCQEGHILKMFPSTWYVX-"[token] for token, gap in zip(*row, strict=True))
                for row in rows
            )
            (tmp_path / f"{id_}.a3m").write_text("".join(f">row\n{line}\n" for line in lines))
        shutil.copy(corpus / f"{id_}.pdb", tmp_path)
    build_dataset([tmp_path], tmp_path / "out", Gates(max_resolution=9))
    dataset = Dataset(tmp_path / "out")
    for id_, path in files.items():
        ours = dataset.features(id_) | dataset.labels(id_)
        official = dict(np.load(path)) | dict(np.load(example / "processed_labels" / path.name))
        for name in official.keys() - {"chain_id", "resolution"}:
            np.testing.assert_array_equal(ours[name], official[name], strict=True, err_msg=f"{id_} {name}")


@pytest.fixture
def awkward(chain, tmp_path):
    folder, sequence = tmp_path / "in", chain.sequence
    add(folder, "good", chain)
    add(folder, "unknown_resolution", chain, resolution=None)
    add(folder, "coarse", chain, resolution=3.1)
    add(folder, "short", part(chain, slice(39)))
    add(folder, "long", chain, sequence + "A" * (257 - len(chain)))
    add(folder, "with_x", chain, "X" + sequence[1:])
    add(folder, "half", part(chain, slice(40)), sequence)
    add(folder, "few", part(chain, slice(31)), sequence[:40])
    add(folder, "alone", chain, "")
    add(folder, "stranger", chain, sequence[:4] + sequence[::-1][4:])
    add(folder, "torn", chain, sequence + "\n>row\nMK")
    (folder / "junk.cif").write_text("junk")
    (folder / "notes.txt").write_text("notes")
    (folder / "orphan.a3m").write_text(">q\nMK\n")
    write_structure(Structure("good", (chain,)), folder / "good.pdb")
    return folder


def test_each_gate_gives_its_reason(awkward, tmp_path):
    summary = foldlab("data", "build", awkward, "--out", tmp_path / "out", "--json").json
    ledger = read_tsv(tmp_path / "out" / "ledger.tsv")
    assert sorted((row["id"], row["reason"]) for row in ledger) == [
        ("alone", "no_alignment"),
        ("coarse", "resolution"),
        ("few", "too_few_ca"),
        ("good", ""),
        ("good", "duplicate_id"),
        ("half", "coverage"),
        ("junk", "unreadable_structure"),
        ("long", "length"),
        ("notes.txt", "other_file"),
        ("orphan.a3m", "unmatched_alignment"),
        ("short", "length"),
        ("stranger", "query_mismatch"),
        ("torn", "unreadable_alignment"),
        ("unknown_resolution", ""),
        ("with_x", "nonstandard_residue"),
    ]
    assert "first differ at position 5" in next(row["detail"] for row in ledger if row["id"] == "stranger")
    assert summary["chains"] == 2


def test_single_sequence_mode_must_be_asked_for(awkward, chain, tmp_path):
    build_dataset([awkward], tmp_path / "out", Gates(single_sequence=True))
    dataset = Dataset(tmp_path / "out")
    assert dataset.ids == ["alone", "good", "stranger", "unknown_resolution"]
    assert dataset.features("stranger")["msa"].tolist() == [chain.aatype.tolist()]
    assert reasons(tmp_path / "out")["alone"] == ("included", "no_alignment")


def test_the_file_s_numbering_places_a_lone_residue_in_a_repeat(chain, tmp_path):
    aatype, mask = chain.aatype.copy(), chain.mask.copy()
    aatype[20:30], mask[20:30] = to_tokens("G"), False
    mask[26] = chain.mask[26]
    gapped = Chain.from_atoms(aatype, chain.positions, mask)
    add(tmp_path, "x", replace(gapped, numbers=np.arange(len(gapped))), "GSH" + gapped.deposited_sequence)
    build_dataset([tmp_path], tmp_path / "out")
    assert Dataset(tmp_path / "out").labels("x")["ca_mask"].tolist() == [False] * 3 + mask[:, CA].tolist()


def test_a_mutated_residue_keeps_its_backbone_only(chain, tmp_path):
    add(tmp_path, "x", chain, chain.sequence[:10] + "W" + chain.sequence[11:])
    build_dataset([tmp_path], tmp_path / "out")
    assert Dataset(tmp_path / "out").labels("x")["atom14_mask"][10].tolist() == [True] * 4 + [False] * 10


def test_openfold_layouts_and_assemblies(shared, tmp_path):
    sources = [shared("ordinary-files") / name for name in ("openproteinset", "openfold")]
    build_dataset(sources, tmp_path / "all")
    assert Dataset(tmp_path / "all").ids == ["1a00_A", "4zey_A"]
    assert Dataset(tmp_path / "all").msa_rows("4zey_A") == 440, "UniRef90's alignment goes first"
    build_dataset(sources, tmp_path / "monomers", Gates(monomers_only=True))
    assert reasons(tmp_path / "monomers")["1a00_A"] == ("excluded", "not_monomer")


def test_the_fingerprint_follows_the_content_alone(dataset, sample, tmp_path, monkeypatch):
    monkeypatch.setattr(build, "FILES_PER_SHARD", 50)
    files = sorted(sample.iterdir(), reverse=True)
    assert build_dataset(files, tmp_path / "a")["fingerprint"] == dataset.fingerprint
    assert build_dataset(files[2:], tmp_path / "b")["fingerprint"] != dataset.fingerprint


def test_an_interrupted_build_continues(dataset, sample, tmp_path):
    with mock.patch.object(build, "write_ledger", side_effect=OSError("full")), pytest.raises(OSError, match="full"):
        build_dataset([sample], tmp_path)
    (tmp_path / "journal.txt").write_bytes((tmp_path / "journal.txt").read_bytes()[:-9])
    assert refused(foldlab("data", "info", tmp_path), "unfinished")
    assert refused(foldlab("data", "build", sample, "--out", tmp_path, "--max-length", 99), "gates.max_length")
    with mock.patch.object(parts, "write_shard", wraps=parts.write_shard) as written:
        assert build_dataset([sample], tmp_path)["fingerprint"] == dataset.fingerprint
    assert written.call_count == 1


def test_finished_work_and_others_files_are_left_alone(awkward, tmp_path):
    command = "data", "build", awkward, "--out", tmp_path / "out"
    (tmp_path / "out" / "labels").mkdir(parents=True)
    (tmp_path / "out" / "labels" / "00000.arrow").write_text("mine")
    assert refused(foldlab(*command, "--force"), "in the way")
    (tmp_path / "out" / "labels").rename(tmp_path / "out" / "mine")
    assert foldlab(*command).status == 0
    assert refused(foldlab(*command), "--force")
    assert foldlab(*command, "--force").status == 0
    assert (tmp_path / "out" / "mine").is_dir()


def test_after_an_empty_build_the_cure_works_in_the_same_folder(chain, tmp_path):
    add(tmp_path, "x", chain, "")
    assert refused(foldlab("data", "build", tmp_path, "--out", tmp_path / "out"), "--single-sequence")
    assert (
        foldlab("data", "build", tmp_path, "--out", tmp_path / "out", "--single-sequence", "--json").json["chains"] == 1
    )


def test_damage_to_the_store_is_noticed(awkward, tmp_path):
    build_dataset([awkward], tmp_path / "out")
    shard = tmp_path / "out" / "labels" / "00000.arrow"
    content = bytearray(shard.read_bytes())
    content[3000] ^= 1
    shard.write_bytes(content)
    with pytest.raises(UserError, match="damaged"):
        Dataset(tmp_path / "out").labels("good")
