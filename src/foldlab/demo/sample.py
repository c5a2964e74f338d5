"""The bundled sample: 272 wwPDB chains with shallow alignments, from ProMod3's training archive (CC0)."""

import tarfile
from pathlib import Path

ARCHIVE = Path(__file__).with_name("sample.tar.xz")
EXAMPLE_SALT = Path(__file__).with_name("example_salt.txt")


def unpack_sample(folder: Path) -> Path:
    """Write `folder/sample/<id>.pdb` and `<id>.a3m`, and return that folder."""
    (folder / "sample").mkdir(parents=True, exist_ok=True)
    with tarfile.open(ARCHIVE) as archive:
        for member in archive:
            if content := archive.extractfile(member):
                (folder / "sample" / Path(member.name).name).write_bytes(content.read())
    return folder / "sample"
