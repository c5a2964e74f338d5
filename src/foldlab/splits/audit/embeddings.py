"""Mean-pooled ESM2 embeddings, cached by model and sequence so that an interrupted audit continues."""

import hashlib
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from foldlab.base.errors import UserError, missing_extra
from foldlab.base.files import write_bytes
from foldlab.base.files.arrays import read_npz, to_npz
from foldlab.base.progress import log, progress
from foldlab.base.workers import chunks
from foldlab.splits.hub_timeouts import cap_hub_timeouts

PAPER_MODEL = "facebook/esm2_t33_650M_UR50D"
SEQUENCES_PER_FILE, TOKENS_PER_BATCH = 128, 2048
MAX_NPZ_BYTES = 16 << 30
MAX_RESIDUES = 1022
"""ESM2 was trained on no more; a longer chain is embedded in equal pieces."""


class ModelUnavailable(UserError):
    """The extra is not installed, or the weights cannot be fetched."""


def embed(sequences: Sequence[str], model: str, cache: Path) -> np.ndarray:
    """(sequences, width) float32: the last layer's mean over residues, without the start and end tokens."""
    source = str(Path(model).resolve()) if Path(model).is_dir() else model
    folder = cache / f"{re.sub(r'[^A-Za-z0-9_.-]', '_', Path(model).name)}-{_key(source)[:8]}"
    wanted = {_key(sequence): sequence for sequence in sequences}
    vectors: dict[str, np.ndarray] = {}
    for path in sorted(folder.glob("*.npz")):
        vectors |= {key: vector for key, vector in zip(*_read(path), strict=True) if key in wanted}
    if pending := sorted(wanted.keys() - vectors.keys(), key=lambda key: (len(wanted[key]), key)):
        compute = _load_model(model)
        log.info(f"Embedding {len(pending):,} sequences with {model}; {len(vectors):,} are cached in {folder}.")
        files = chunks(pending, SEQUENCES_PER_FILE)
        for keys in progress(files, "Embedding", len(files)):
            computed = _pooled([wanted[key] for key in keys], compute)
            write_bytes(folder / f"{_key(''.join(keys))[:16]}.npz", to_npz({"ids": keys, "embeddings": computed}))
            vectors |= zip(keys, computed, strict=True)
    return np.array([vectors[_key(sequence)] for sequence in sequences])


def read_embeddings(path: Path, names: Sequence[Sequence[str]]) -> np.ndarray:
    """From an npz of `ids` and `embeddings`: a row for each group of names, under whichever of them the file has."""
    ids, vectors = _read(path)
    places = {id_: place for place, id_ in enumerate(ids)}
    rows = [next((places[name] for name in group if name in places), -1) for group in names]
    if -1 in rows:
        raise UserError(
            f"{path} has no embedding for {rows.count(-1):,} sequences, such as that of {names[rows.index(-1)][0]}."
        )
    return vectors[rows].astype(np.float32, copy=False)


def _key(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _read(path: Path) -> tuple[list[str], np.ndarray]:
    stored = read_npz(path, "ids", "embeddings", limit=MAX_NPZ_BYTES)
    ids, vectors = stored["ids"].astype(str).tolist(), stored["embeddings"]
    if vectors.ndim != 2 or len(vectors) != len(ids):
        raise UserError(f"{path} has {len(ids):,} ids, and embeddings of shape {vectors.shape}.")
    return ids, vectors


def _pooled(sequences: list[str], compute: Callable[[Sequence[str]], np.ndarray]) -> np.ndarray:
    pieces = [chunks(sequence, -(-len(sequence) // -(-len(sequence) // MAX_RESIDUES))) for sequence in sequences]
    flat = [str(piece) for parts in pieces for piece in parts]
    sums = np.concatenate([compute(batch) for batch in chunks(flat, max(1, TOKENS_PER_BATCH // max(map(len, flat))))])
    starts = np.cumsum([0, *map(len, pieces[:-1])])
    return (np.add.reduceat(sums, starts) / np.array([*map(len, sequences)])[:, None]).astype(np.float32)


def _load_model(model: str) -> Callable[[Sequence[str]], np.ndarray]:
    """A function that gives the sum of each sequence's residue embeddings."""
    try:
        import torch
        import transformers
    except ImportError as error:
        raise ModelUnavailable(str(missing_extra("Embedding coverage", "embeddings"))) from error
    cap_hub_timeouts()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(model)
        network = transformers.AutoModel.from_pretrained(model, use_safetensors=True).to(device).eval()
    except (OSError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise ModelUnavailable(
            f"{model} could not be loaded: {cause} Give --model another name or a folder."
        ) from error

    @torch.no_grad()
    def compute(sequences: Sequence[str]) -> np.ndarray:
        tokens = tokenizer(list(sequences), padding=True, return_tensors="pt", return_special_tokens_mask=True).to(
            device
        )
        is_residue = tokens.pop("special_tokens_mask") == 0
        return np.asarray((network(**tokens).last_hidden_state * is_residue[..., None]).sum(1).float().cpu())

    return compute
