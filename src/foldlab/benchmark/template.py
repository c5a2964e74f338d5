"""`foldlab new`: a submission to start from."""

from pathlib import Path
from typing import TypedDict

from foldlab.base.errors import AlreadyFinished
from foldlab.base.files import StrPath, write_bytes

_TEMPLATE = Path(__file__).parent / "entries/template"


class NewSubmission(TypedDict):
    folder: str
    files: list[str]


def new_submission(folder: StrPath, force: bool = False) -> NewSubmission:
    """Write a short, working submission to start from."""
    files = {Path(folder) / path.name: path for path in sorted(_TEMPLATE.iterdir()) if path.is_file()}
    if not force and (existing := [path for path in files if path.exists()]):
        raise AlreadyFinished(f"{existing[0]} exists. Choose another folder, or pass --force.")
    for path, source in files.items():
        write_bytes(path, source.read_bytes())
    return {"folder": str(folder), "files": [path.name for path in files]}
