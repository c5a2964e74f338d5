"""Finding a tokenizer by its name, its folder or a file that it wrote."""

from pathlib import Path

from foldlab.base.errors import UserError
from foldlab.base.files import StrPath
from foldlab.base.progress import log
from foldlab.tokenizers.files.token_files import first_lines
from foldlab.tokenizers.files.training_set import TOKENIZER
from foldlab.tokenizers.foldtoken.anchored.codes import are_anchored
from foldlab.tokenizers.records import SIZES, Line, TokenRecord, require_size
from foldlab.tokenizers.steps.tokenizer import SHIPPED, StepTokenizer
from foldlab.tokenizers.tokenizer import Tokenizer

NAMES = ("steps", "foldtoken4", "foldtoken4-1", "foldtoken4-2")
LATEST_FOLDTOKEN = "foldtoken4-2"
_FIRST_FOLDTOKEN_WEIGHTS = "foldtoken4-dd0775aa332e"
_RECORDS_LOOKED_AT = 20
DEFAULT_TOKENIZER = "steps"


def load_tokenizer(name_or_folder: StrPath = DEFAULT_TOKENIZER) -> Tokenizer:
    """The tokenizer `steps` or `foldtoken4`, or the one in a folder written by `foldlab tokens train`.

    `foldtoken4` has the latest weights. `foldtoken4-1` and `foldtoken4-2` always mean the same ones.
    """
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


def tokenizer_of(path: Path, given: StrPath | None, codes: int | None = None) -> Tokenizer:
    """The given one, or else the built-in one that a token file's first record names. Bare tokens have `codes`."""
    lines = first_lines(path, _RECORDS_LOOKED_AT)
    if given is None:
        given = lines[0]["tokenizer"] if lines and lines[0].get("tokenizer") in NAMES else DEFAULT_TOKENIZER
    if lines and isinstance(given, str) and given.lower() == "foldtoken4" and _are_of_first_weights(lines, codes):
        given = "foldtoken4-1"
    return load_tokenizer(given)


def _are_of_first_weights(lines: list[Line], codes: int | None) -> bool:
    """Tokens that were stored without the name of their weights would give a wrong structure with the latest."""
    if "weights" in lines[0]:
        return lines[0]["weights"] == _FIRST_FOLDTOKEN_WEIGHTS
    assumed = {"name": "", "tokenizer": "", "weights": "", "codes": codes}
    try:
        records = [TokenRecord.from_stored(assumed | line, "") for line in lines]
        for record in records:
            require_size(record.residue_sizes, SIZES)
    except UserError:
        return False  # Reading the file names the fault, with its place.
    if (anchored := are_anchored([(record.tokens, record.residue_sizes) for record in records])) is None:
        raise UserError(
            "These tokens do not show which version of foldtoken4 made them, and a wrong guess gives a wrong "
            "structure. Give --tokenizer foldtoken4-2, the latest, or foldtoken4-1."
        )
    if not anchored:
        log.info("These tokens hold no anchors, so they are read as those of foldtoken4-1.")
    return not anchored


def _load(name: str, file: Path | None) -> Tokenizer:
    if name == StepTokenizer.name:
        return StepTokenizer(file or SHIPPED)
    from foldlab.tokenizers.foldtoken.weights import load_weights, shipped_file  # Only these need torch.

    return load_weights(file or shipped_file(LATEST_FOLDTOKEN if name == "foldtoken4" else name))
