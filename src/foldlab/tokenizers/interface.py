"""Finding a tokenizer by its name, its folder or a file that it wrote."""

from pathlib import Path

from foldlab.base.errors import UserError
from foldlab.base.files import StrPath
from foldlab.tokenizers.files.token_files import first_tokenizer_name
from foldlab.tokenizers.files.training_set import TOKENIZER
from foldlab.tokenizers.steps.tokenizer import SHIPPED, StepTokenizer
from foldlab.tokenizers.tokenizer import Tokenizer

NAMES = ("steps", "foldtoken4")
DEFAULT_TOKENIZER = "steps"


def load_tokenizer(name_or_folder: StrPath = DEFAULT_TOKENIZER) -> Tokenizer:
    """The tokenizer `steps` or `foldtoken4`, or the one in a folder written by `foldlab tokens train`."""
    if isinstance(name_or_folder, str) and name_or_folder.lower() in NAMES:
        return _load(name_or_folder.lower(), None)
    if not Path(name_or_folder).is_dir():
        raise UserError(
            f"There is no tokenizer {str(name_or_folder)!r}. "
            "Give steps, foldtoken4, or a folder from `foldlab tokens train`."
        )
    summary = TOKENIZER.read(Path(name_or_folder))
    file = Path(name_or_folder) / summary["file"]
    if (tokenizer := _load(summary["tokenizer"], file)).weights != summary["weights"]:
        raise UserError(f"{file} is damaged: it does not hold the weights {summary['weights']}. Restore it.")
    return tokenizer


def tokenizer_of(path: Path, given: StrPath | None) -> Tokenizer:
    """The given one, or else the built-in one that a token file's first record names."""
    if given is None:
        given = str(named) if (named := first_tokenizer_name(path)) in NAMES else DEFAULT_TOKENIZER
    return load_tokenizer(given)


def _load(name: str, file: Path | None) -> Tokenizer:
    if name == StepTokenizer.name:
        return StepTokenizer(file or SHIPPED)
    from foldlab.tokenizers.foldtoken.weights import load_weights  # Only this one needs torch.

    return load_weights(file) if file else load_weights()
