"""Stored chains to batches with the official keys."""

from collections.abc import Sequence

import numpy as np
import torch

from foldlab.base.arrays import Arrays
from foldlab.benchmark.recipes import DataSettings
from foldlab.data.example import with_ca, with_templates
from foldlab.data.store import Dataset
from foldlab.structure.residues import GAP
from foldlab.training.samples import Sample
from foldlab.training.step import Batch

_WHOLE = slice(None)
_PER_RESIDUE = ("aatype", "residue_index", "between_segment_residues")


def training_batch(dataset: Dataset, settings: DataSettings, samples: Sequence[Sample]) -> Batch:
    """Cropped, with sampled rows and with labels."""
    ids, examples = [dataset.ids[sample.item] for sample in samples], []
    for id_, sample in zip(ids, samples, strict=True):
        features, labels, generator = dataset.features(id_), dataset.labels(id_), np.random.default_rng(sample.seed)
        depth, length = features["msa"].shape
        excess = max(0, length - settings.crop_size)
        start = generator.integers(excess + 1) if settings.train_crop_mode == "random" else excess // 2
        crop, rows = slice(start, start + settings.crop_size), np.arange(min(depth, settings.msa_depth))
        if settings.train_msa_sample_mode == "random":
            rows[1:] = 1 + np.sort(generator.choice(depth - 1, len(rows) - 1, replace=False))
        cropped = with_ca({name: labels[name][crop] for name in ("atom14_positions", "atom14_mask")})
        examples.append(
            _inputs(features, rows, crop)
            | cropped
            | {"resolution": labels["resolution"], "sample_seed": np.array(sample.seed)}
        )
    return _collate(ids, examples)


def prediction_batch(ids: Sequence[str], features: Sequence[Arrays], msa_depth: int) -> Batch:
    """Whole chains with their top rows, and no labels."""
    return _collate(ids, [_inputs(arrays, slice(msa_depth)) for arrays in features])


def model_inputs(features: Arrays, rows: np.ndarray | slice, crop: slice = _WHOLE) -> Arrays:
    """The features that a model may see. The stored projection figures, for one, come from the labels."""
    arrays = {name: features[name][crop] for name in _PER_RESIDUE}
    return arrays | {name: features[name][rows, crop] for name in ("msa", "deletions")}


def _inputs(features: Arrays, rows: np.ndarray | slice, crop: slice = _WHOLE) -> Arrays:
    arrays = model_inputs(features, rows, crop)
    masks = {"residue_mask": np.ones(arrays["aatype"].shape, bool), "msa_mask": np.ones(arrays["msa"].shape, bool)}
    return with_templates(arrays | masks)


def _collate(ids: Sequence[str], examples: list[Arrays]) -> Batch:
    batch: Batch = {"chain_id": list(ids)}
    for name, first in examples[0].items():
        shape = [max(sizes) for sizes in zip(*(example[name].shape for example in examples), strict=True)]
        padded = np.full(
            (len(examples), *shape), GAP if name == "msa" else 0, np.int64 if first.dtype.kind in "iu" else first.dtype
        )
        for index, example in enumerate(examples):
            padded[index, ...][tuple(slice(size) for size in example[name].shape)] = example[name]
        batch[name] = torch.from_numpy(padded)
    return batch
