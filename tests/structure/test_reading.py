import gzip
from dataclasses import replace

import biotite.structure as biotite
import numpy as np
import pytest
from biotite.structure.io import pdbx

from foldlab.base.errors import UserError
from foldlab.structure.finding import is_structure_file
from foldlab.structure.reading import read_structure
from foldlab.structure.record import Chain, Structure
from foldlab.structure.residues import ATOM_NAMES, CA, CB
from foldlab.structure.writing import write_structure
from helpers import read_tsv

# The index leaves out modified residues that are bonded into the chain like any other.
RARE_RESIDUES = {"2n0n_M1.pdb": "A:11", "1pfe.cif.gz": "B:8"}


@pytest.fixture
def lines(sample):
    return [line for line in (sample / "1a7w_A.pdb").read_text().splitlines() if line.startswith("ATOM")]


def read_lines(folder, lines):
    (folder / "edited.pdb").write_text("\n".join(lines) + "\n")
    return read_structure(folder / "edited.pdb")


def put(line, column, text):
    """Columns count from 1, as in the PDB format's description."""
    return line[: column - 1] + text + line[column - 1 + len(text) :]


def moved(line, shift):
    return put(line, 31, f"{float(line[30:38]) + shift:8.3f}")


def assert_same(first, second):
    assert (first.name, first.sequence) == (second.name, second.sequence)
    for field in ("mask", "numbers", "insertion_codes"):
        np.testing.assert_array_equal(getattr(first, field), getattr(second, field))
    np.testing.assert_allclose(first.positions, second.positions, atol=1e-3)


def test_ordinary_files_have_the_residues_of_their_index(shared):
    folder = shared("ordinary-files")
    listed = [row for row in read_tsv(folder / "index.tsv") if row["residues_with_ca"]]
    assert len(listed) > 25
    for row in listed:
        found = " ".join(
            f"{chain.name}:{chain.mask[:, CA].sum()}" for chain in read_structure(folder / row["file"]).chains
        )
        assert found == RARE_RESIDUES.get(row["file"], row["residues_with_ca"]), row["file"]


@pytest.mark.parametrize(
    "names",
    [("1GBT.cif", "1gbt.bcif.gz"), ("3JQH.cif", "3jqh.bcif.gz"), ("1aki.pdb", "1aki.bcif"), ("1A8O.cif", "1A8O.pdb")],
)
def test_an_entry_reads_alike_in_every_format(shared, names):
    first, second = (read_structure(shared("ordinary-files") / name) for name in names)
    assert_same(first.chains[0], second.chains[0])
    assert (first.resolution, first.chains[0].deposited_sequence) == (
        second.resolution,
        second.chains[0].deposited_sequence,
    )


@pytest.mark.filterwarnings("ignore:Attribute 'auth_.*fallback:UserWarning")  # 7CFN lacks two of those columns.
@pytest.mark.parametrize("name", ["7CFN.cif", "3o5r.cif", "1GBT.cif", "1AS5.cif", "5ugo.cif"])
def test_atoms_agree_with_biotite(shared, name):
    path = shared("ordinary-files") / name
    atoms = pdbx.get_structure(pdbx.CIFFile.read(path), model=1, altloc="occupancy", use_author_fields=True)
    atoms = atoms[biotite.filter_amino_acids(atoms)]
    expected = {(a.chain_id, a.res_id, a.ins_code, a.atom_name): a.coord for a in atoms}
    for chain in read_structure(path).chains:
        for residue, slot in np.argwhere(chain.mask):
            key = (
                chain.name,
                chain.numbers[residue],
                chain.insertion_codes[residue],
                ATOM_NAMES[chain.aatype[residue]][slot],
            )
            np.testing.assert_allclose(chain.positions[residue, slot], expected[key], atol=1e-3, err_msg=str(key))


def test_every_ordinary_structure_survives_writing(shared, tmp_path):
    for path in filter(is_structure_file, sorted(shared("ordinary-files").rglob("*"))):
        if path.name == "4p5j.cif":
            with pytest.raises(UserError, match="no protein"):
                read_structure(path)
            continue
        structure = read_structure(path)
        for name in ("out.cif", "out.pdb.gz"):
            write_structure(structure, tmp_path / name)
            for before, after in zip(structure.chains, read_structure(tmp_path / name).chains, strict=True):
                assert_same(before, after)


def test_biotite_reads_what_is_written(chain, tmp_path):
    confidence = np.linspace(10, 90, len(chain))
    write_structure(
        Structure("a b", (Chain.from_atoms(chain.aatype, chain.positions, chain.mask, confidence),)), tmp_path / "x.cif"
    )
    atoms = pdbx.get_structure(
        pdbx.CIFFile.read(tmp_path / "x.cif"), model=1, use_author_fields=True, extra_fields=["b_factor"]
    )
    np.testing.assert_allclose(atoms.coord, chain.positions[chain.mask], atol=1e-3)
    np.testing.assert_allclose(atoms.b_factor[atoms.atom_name == "CA"], confidence, atol=0.01)


def test_pdb_refuses_what_its_columns_cannot_hold(chain, tmp_path):
    with pytest.raises(UserError, match="Write mmCIF"):
        write_structure(Structure("x", (replace(chain, positions=chain.positions - 2000),)), tmp_path / "x.pdb")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("extension", ["pdb", "cif"])
@pytest.mark.parametrize(
    ("suffix", "save"),
    [
        ("", lambda text: text.replace("\n", "\r\n").encode()),
        ("", lambda text: text.replace("\n", "\r").encode()),
        ("", lambda text: text.replace("\n", "\n\n").encode()),
        ("", lambda text: text.encode("utf-8-sig")),
        ("", lambda text: text.encode("utf-16")),
        (".GZ", lambda text: gzip.compress(text.encode())),
    ],
)
def test_files_as_people_save_them(chain, tmp_path, extension, suffix, save):
    write_structure(Structure("x", (chain,)), tmp_path / f"clean.{extension}")
    saved = tmp_path / f"saved.{extension.upper()}{suffix}"
    saved.write_bytes(save((tmp_path / f"clean.{extension}").read_text()))
    assert_same(chain, read_structure(saved).chains[0])


def test_the_best_occupied_alternate_location_wins(lines, chain, tmp_path):
    minor = [put(put(moved(line, 1), 17, "A"), 55, "  0.10") for line in lines[:8]]
    major = [put(put(line, 17, "B"), 55, "  0.90") for line in lines[:8]]
    assert_same(chain, read_lines(tmp_path, minor + major + lines[8:]).chains[0])


def test_only_the_first_model_is_read(lines, chain, tmp_path):
    models = ["MODEL        1", *lines, "ENDMDL", "MODEL        2", *(moved(line, 5) for line in lines), "ENDMDL"]
    assert_same(chain, read_lines(tmp_path, models).chains[0])


def test_selenomethionine_keeps_its_atoms(lines, chain, tmp_path):
    assert "M" in chain.sequence
    edited = [
        "HETATM" + line[6:].replace(" SD  MET", "SE   MET").replace("MET", "MSE") if "MET" in line else line
        for line in lines
    ]
    assert_same(chain, read_lines(tmp_path, edited).chains[0])


def test_a_free_amino_acid_is_no_part_of_the_chain(lines, chain, tmp_path):
    ligand = ["HETATM" + put(moved(line, 40), 23, " 900")[6:] for line in lines if line[22:26] == lines[0][22:26]]
    for separator in ([], ["TER"]):
        assert_same(chain, read_lines(tmp_path, lines + separator + ligand).chains[0])


def test_chain_names_are_case_sensitive(lines, tmp_path):
    structure = read_lines(tmp_path, lines + [put(moved(line, 50), 22, "a") for line in lines])
    assert [chain.name for chain in structure.chains] == ["A", "a"]


def test_breaks_follow_the_bond_and_not_the_numbers(chain, tmp_path):
    kept = np.r_[0:20, 25 : len(chain)]
    numbers = np.arange(len(kept)) + 100 * (np.arange(len(kept)) > 40)
    cut = replace(Chain.from_atoms(chain.aatype[kept], chain.positions[kept], chain.mask[kept]), numbers=numbers)
    write_structure(Structure("x", (cut,)), tmp_path / "x.pdb")
    assert np.flatnonzero(read_structure(tmp_path / "x.pdb").chains[0].breaks).tolist() == [19]


def test_force_field_names_are_understood(lines, chain, tmp_path):
    edited = [line.replace("HIS", "HSD").replace(" CD1 ILE", " CD  ILE") for line in lines]
    assert edited != lines and chain.mask[:, CB].any()
    assert_same(chain, read_lines(tmp_path, edited).chains[0])


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda lines: [*lines[:5], put(lines[5], 31, "     nan"), *lines[6:]], "line 6: .* finite"),
        (lambda lines: [*lines[:5], put(lines[5], 39, "********"), *lines[6:]], "line 6"),
        (lambda lines: [*lines[:5], lines[5][:40]], "line 6"),
        (lambda lines: [*lines, *(moved(line, 50) for line in lines)], "appears twice"),
        (lambda lines: [], "no atoms"),
    ],
)
def test_broken_files_are_refused_with_the_cause(lines, tmp_path, edit, message):
    with pytest.raises(UserError, match=message):
        read_lines(tmp_path, edit(lines))


@pytest.mark.parametrize("name", ["x.cif", "x.bcif", "x.pdb.gz", "x.txt"])
def test_other_content_is_refused(tmp_path, name):
    (tmp_path / name).write_bytes(b"<html>Not found</html>")
    with pytest.raises(UserError, match=name):
        read_structure(tmp_path / name)
