"""Files as simulation, design and prediction programs write them."""

import gzip
import io
import shutil
import tarfile

import numpy as np
import pytest

from foldlab.data.store import Dataset
from foldlab.structure.reading import read_structure
from foldlab.structure.record import Structure
from foldlab.structure.writing import write_structure
from helpers import foldlab, read_tsv, refused


def atom_lines(path):
    return [line for line in path.read_text().splitlines() if line.startswith("ATOM")]


def read_lines(folder, *lines):
    (folder / "edited.pdb").write_text("\n".join(lines) + "\n")
    return read_structure(folder / "edited.pdb")


def placed(line, position):
    return line[:30] + "".join(f"{value:8.3f}" for value in position) + line[54:]


def position(line):
    return np.array([line[30:38], line[38:46], line[46:54]], float)


@pytest.fixture(params=[3, 57, 140])
def protein(request, sample):
    path = sorted(sample.glob("*.pdb"))[request.param]
    return atom_lines(path), read_structure(path).chains[0]


def test_each_case_works_in_every_command(shared, tmp_path):
    folder = shared("awkward-files")
    rows, clean = read_tsv(folder / "index.tsv"), read_structure(folder / "clean.pdb").chains[0]
    assert len(rows) == 17
    for number, row in enumerate(rows):
        path, out = folder / row["file"], tmp_path / str(number)
        chains, lengths = read_structure(path).chains, [*map(int, row["residues_of_each_chain"].split())]
        assert [*map(len, chains)] == lengths and len({chain.name for chain in chains}) == len(chains), path
        np.testing.assert_allclose(chains[0].positions[:, :4], clean.positions[:, :4], atol=0.05, err_msg=path.name)
        assert chains[0].sequence == clean.sequence or path.name == "backbone-design.pdb"
        for pair in ((path, folder / "clean.pdb"), (folder / "clean.pdb", path)):
            assert foldlab("score", *pair, "--json").json["chains"][0]["tm_score"] > 0.999, path
        (out / "in").mkdir(parents=True)
        shutil.copy(path, out / "in")
        assert foldlab("tokens", "encode", out / "in", "--out", out / "x.jsonl", "--json").json["residues"] == sum(
            lengths
        )
        assert foldlab("tokens", "decode", out / "x.jsonl", "--out", out / "decoded", "--format", "pdb").status == 0
        assert foldlab("score", out / "decoded", out / "in", "--json").json["chains"][0]["rmsd_ca"] < 0.4, path
        assert foldlab("tokens", "search", path, out / "x.jsonl").status == 0
        assert foldlab("data", "build", path, "--single-sequence", "--out", out / "dataset").status == 0
        assert len(Dataset(out / "dataset")) == lengths.count(68), path


@pytest.mark.parametrize("stated", [True, False])
def test_a_chain_in_a_periodic_box_is_made_whole(protein, tmp_path, stated):
    lines, chain = protein
    box = np.array([71.3, 80.9, 92.4])
    corner = np.median([*map(position, lines)], axis=0)
    header = ["CRYST1" + "".join(f"{edge:9.3f}" for edge in box) + "  90.00  90.00  90.00 P 1"] * stated
    read = read_lines(tmp_path, *header, *(placed(line, (position(line) - corner) % box) for line in lines)).chains[0]
    shifts = (read.positions - chain.positions)[chain.mask]
    assert np.ptp(shifts, axis=0).max() < (0.003 if stated else 0.05)


def test_one_stray_atom_is_not_taken_for_a_box(protein, tmp_path):
    lines, chain = protein
    index = [number for number, line in enumerate(lines) if line[12:16] == " CA "][5]
    lines[index] = placed(lines[index], position(lines[index]) + np.array([60, 0, 0]))
    assert read_lines(tmp_path, *lines).chains[0].positions[5, 1, 0] == pytest.approx(chain.positions[5, 1, 0] + 60)


@pytest.mark.parametrize("between", ["TER", "TER\nEND", "ENDMDL\nEND\nHEADER\nMODEL        1"])
def test_two_chains_of_one_name(protein, sample, tmp_path, between):
    lines, chain = protein
    other = [line[:21] + lines[0][21] + line[22:] for line in atom_lines(sample / "1a7w_A.pdb")]
    first, second = read_lines(tmp_path, *lines, between, *other).chains
    assert (first.name, first.sequence, len(second)) == (chain.name, chain.sequence, 68) and second.name != first.name


def test_ter_at_a_gap_does_not_divide_a_named_chain(protein, tmp_path):
    lines, chain = protein
    middle = chain.numbers[20]
    before, after = ([line for line in lines if side * (int(line[22:26]) - middle) > 1] for side in (-1, 1))
    assert len(read_lines(tmp_path, *before, "TER", *after).chains) == 1


def test_the_model_that_is_used_is_named(protein, tmp_path):
    lines, chain = protein
    structure = read_lines(tmp_path, *lines, "END", *(placed(line, position(line) + 1) for line in lines), "END")
    assert structure.models == 2 and (structure.chains[0].positions == chain.positions).all()
    outcome = foldlab("score", tmp_path / "edited.pdb", tmp_path / "edited.pdb", "--json")
    assert "has 2 models, and the first is used" in outcome.stderr and outcome.json["chains"][0]["models_in_file"] == 2


def test_a_fourth_letter_is_told_from_a_chain_name_of_two(protein, tmp_path):
    lines, chain = protein
    states = [line.replace("LYS ", "LYSH").replace("HIS ", "HISE").replace("GLY ", "NGLY") for line in lines]
    (read,) = read_lines(tmp_path, *states).chains
    assert (read.name, read.sequence) == (chain.name, chain.sequence)
    (read,) = read_lines(tmp_path, *(f"{line[:20]}HA{line[22:]}" for line in lines)).chains
    assert (read.name, read.sequence) == ("HA", chain.sequence)


def test_mmcif_with_the_author_s_columns_alone(protein, tmp_path):
    lines, chain = protein
    columns = "auth_atom_id auth_comp_id auth_asym_id auth_seq_id Cartn_x Cartn_y Cartn_z"
    rows = (f"{line[12:16]} {line[17:20]} A {line[22:26]} {' '.join(map(str, position(line)))}" for line in lines)
    read = read_lines(
        tmp_path, "# misnamed", "data_x", "loop_", *(f"_atom_site.{name}" for name in columns.split()), *rows
    )
    assert (read.chains[0].positions == chain.positions).all()


@pytest.mark.parametrize("name", ["all.tar", "all.tar.gz"])
def test_an_archive_is_a_folder_that_gives_each_structure_once(sample, tmp_path, name):
    with tarfile.open(tmp_path / name, "w:gz" if name.endswith("gz") else "w") as archive:
        for path in sorted(sample.glob("*.pdb"))[:3]:
            for extension in ("pdb", "cif"):
                write_structure(Structure("x", read_structure(path).chains), file := tmp_path / f"x.{extension}")
                member = tarfile.TarInfo(f"./{path.stem}.{extension}.gz")
                member.size = len(content := gzip.compress(file.read_bytes()))
                archive.addfile(member, io.BytesIO(content))
    assert foldlab("tokens", "encode", tmp_path / name, "--out", tmp_path / "x.jsonl", "--json").json["structures"] == 3
    assert foldlab("score", sample, tmp_path / name, "--json").json["mean"]["tm_score"] == pytest.approx(1)
    assert foldlab("data", "build", tmp_path / name, *sample.glob("1a*.a3m"), "--out", tmp_path / "set").status == 0
    assert foldlab("score", tmp_path / name / "1a7w_A.cif.gz", sample / "1a7w_A.pdb").status == 0
    assert refused(foldlab("score", tmp_path / name, sample / "1a7w_A.pdb"), "two files or two folders")
