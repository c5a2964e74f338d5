"""The bundled sample: 272 wwPDB chains with shallow alignments, from ProMod3's training archive (CC0)."""

import tarfile
from pathlib import Path

ARCHIVE = Path(__file__).with_name("sample.tar.xz")


def unpack_sample(folder: Path) -> Path:
    """Write `folder/sample/<id>.pdb` and `<id>.a3m`, and return that folder."""
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(folder, filter="data")
    return folder / "sample"
