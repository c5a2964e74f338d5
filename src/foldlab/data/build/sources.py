"""Finding structures and alignments, and matching them by name."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from foldlab.base.files import as_text, require_existing, split_name
from foldlab.data import alignments
from foldlab.data.example import id_of_stem
from foldlab.structure.finding import files_in, format_rank, is_collection, is_structure_file, structure_name
from foldlab.structure.names import normal_name, pdb_entry

OFFICIAL_ALIGNMENT = "uniref90_hits"


@dataclass(frozen=True)
class Sources:
    """Each list is in order of preference, whatever the order in which the files were given."""

    structures: list[Path]
    alignments: list[Path]
    others: list[Path]
    alignments_by_name: dict[str, list[Path]]

    def alignments_for(self, structure: Path) -> dict[str, Path]:
        """The best alignment under the structure's name, and under each name that adds a chain to it."""
        name = normal_name(structure_name(structure))
        found: dict[str, Path] = {}
        for by_folder in (0, 1):
            for path in self.alignments_by_name.get(name, []):
                if name in ((key := _names(path)[by_folder]), key.rpartition("_")[0]):
                    found.setdefault(key, path)
        return found


def find_sources(paths: Iterable[Path], ignore: Path) -> Sources:
    """`ignore` is the output folder, whose own files are no input even where it lies within a source."""
    files: set[Path] = set()
    for path in paths:
        require_existing(path)
        files.update(files_in(path.resolve()) if is_collection(path) else [path.parent.resolve() / path.name])
    ignore = ignore.resolve()
    files = {path for path in files if ignore not in path.parents or _is_input(path)}
    visible = [path for path in files if not path.name.startswith(".")]
    structures = sorted(filter(is_structure_file, visible), key=_structure_rank)
    aligned = sorted(filter(alignments.is_alignment_file, visible), key=_alignment_rank)
    by_name = defaultdict(list)
    for path in aligned:
        for name in {name for key in _names(path) for name in (key, key.rpartition("_")[0])}:
            by_name[name].append(path)
    return Sources(structures, aligned, sorted(files.difference(structures, aligned)), by_name)


def _is_input(path: Path) -> bool:
    return is_structure_file(path) or alignments.is_alignment_file(path)


def _names(alignment: Path) -> list[str]:
    """The file's own name, and its chain's folder: `ID/FILE`, `ID/a3m/FILE`, or the official `chain_<hex>/.../FILE`."""
    folder = alignment.parent.parent if alignment.parent.name.lower() == "a3m" else alignment.parent
    official = next(filter(pdb_entry, filter(None, map(id_of_stem, reversed(alignment.parts)))), None)
    return [normal_name(split_name(alignment)[0]), official or normal_name(as_text(folder.name))]


def _structure_rank(path: Path) -> tuple[str, int, Path]:
    return normal_name(structure_name(path)), format_rank(path), path


def _alignment_rank(path: Path) -> tuple[bool, int, Path]:
    stem, extension = split_name(path)
    return stem != OFFICIAL_ALIGNMENT, alignments.EXTENSIONS.index(extension), path
