"""foldlab's own source, as one of the things that a result is made from."""

import hashlib
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(r"from foldlab\.([\w.]+) import (\w*(?:, \w+)*)")


def files_hash(files: Iterable[Path]) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(path.read_bytes()).digest() for path in sorted(files))).hexdigest()


@cache
def package_hash() -> str:
    return files_hash(PACKAGE.rglob("*.py"))


def imported_files(modules: Iterable[str], within: tuple[str, ...]) -> set[Path]:
    """The source of these modules, and of all that they import from `within`. Names are relative to the package."""
    found: set[Path] = set()
    waiting = list(modules)
    while waiting:
        path = PACKAGE / waiting.pop().replace(".", "/")
        for file in {path.with_suffix(".py"), path / "__init__.py"} - found:
            if file.is_file():
                found.add(file)
                waiting += [name for name in _imports(file) if name.startswith(within)]
    return found


@cache
def _imports(file: Path) -> list[str]:
    """Any imported name may be a module."""
    found = _IMPORT.findall(file.read_text(encoding="utf-8"))
    return [name for module, names in found for name in (module, *(f"{module}.{own}" for own in names.split(", ")))]
