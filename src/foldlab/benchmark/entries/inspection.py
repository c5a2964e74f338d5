"""What can be told about a submission without running it."""

from pathlib import Path

from foldlab.base.errors import UserError
from foldlab.benchmark.entries.recipes import Recipe

MAX_FILE_BYTES = 20 << 20
_DATA_EXTENSIONS = {
    *(".pt", ".pth", ".ckpt", ".safetensors", ".bin", ".h5", ".onnx", ".gguf"),
    *(".npz", ".npy", ".pkl", ".pickle", ".arrow", ".parquet"),
}


def require_clean_folder(recipe: Recipe, ignore: Path | None = None) -> None:
    """Models train from scratch, so a submission ships no weights and no data. `ignore` is the run's own folder."""
    faults = []
    for path in sorted(recipe.folder.rglob("*")):
        name = path.relative_to(recipe.folder)
        if ignore and path.is_relative_to(ignore.resolve()):
            continue
        if path.is_symlink() and not path.resolve().is_relative_to(recipe.folder):
            faults.append(f"{name} is a link out of the folder")
        elif _DATA_EXTENSIONS.intersection(suffix.lower() for suffix in path.suffixes):
            faults.append(f"{name} looks like weights or data")
        elif path.is_file() and path.stat().st_size > MAX_FILE_BYTES:
            faults.append(f"{name} is larger than {MAX_FILE_BYTES >> 20} MiB")
    if faults:
        more = f", and {len(faults) - 3} more" if len(faults) > 3 else ""
        raise UserError(f"{recipe.folder} may hold code only: {'; '.join(faults[:3])}{more}.")
