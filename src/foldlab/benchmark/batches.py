"""Stored chains to batches with the official keys."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, cast

import numpy as np
import torch

from foldlab.base.errors import UserError, plural
from foldlab.base.files import StrPath
from foldlab.base.files.arrays import Arrays
from foldlab.benchmark.entries.recipes import DataSettings
from foldlab.benchmark.tracks import DEFAULT_TRACK, load_track
from foldlab.data.example import with_ca, with_templates
from foldlab.data.store import Dataset
from foldlab.folding.batch import Batch
from foldlab.splits.stored import PUBLIC_SPLITS, Benchmark
from foldlab.structure.residues import GAP
from foldlab.training.samples import Sample, nth_sample

type Item = tuple[str, Arrays]
"""A chain's id, and its arrays before they are padded."""
_WHOLE = slice(None)
_PER_RESIDUE = ("aatype", "residue_index", "between_segment_residues")


class TorchDataset(torch.utils.data.Dataset[Item]):
    """A benchmark's split for a torch `DataLoader`, which needs `collate` as its `collate_fn`.

    For `train`, item i is the i-th sample that `foldlab train` draws on that track: a random crop with random
    alignment rows. Each pass over the chains is shuffled already, and there are as many items as the track's budget,
    unless `samples` is given. For `val`, each chain comes once, whole, with its top rows. Both have labels.
    """

    def __init__(
        self,
        benchmark: StrPath | Benchmark,
        split: Literal["train", "val"] = "train",
        track: str | Path = DEFAULT_TRACK,
        samples: int | None = None,
        seed: int = 0,
    ) -> None:
        if split not in PUBLIC_SPLITS:
            raise UserError(f"There is no split {split!r}. Choose train or val.")
        rules = load_track(track)
        self.split, self.seed = split, seed
        self.data = (benchmark if isinstance(benchmark, Benchmark) else Benchmark(benchmark)).data(split)
        self.settings = DataSettings.of(rules.model_dump(include={"crop_size", "msa_depth"}, exclude_none=True))
        self._length = samples or rules.samples or len(self.data)
        if split == "val":
            self.settings = replace(self.settings, crop_size=1 << 30, train_msa_sample_mode="top")
            self._length = len(self.data)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int) -> Item:
        index = range(self._length)[index]
        sample = Sample(index, self.seed) if self.split == "val" else nth_sample(self.seed, index, len(self.data))
        return _labelled_item(self.data, self.settings, sample)

    def __repr__(self) -> str:
        return f"<TorchDataset {self.split}: {plural(len(self), 'sample')} of {plural(len(self.data), 'chain')}>"


def training_batch(dataset: Dataset, settings: DataSettings, samples: Sequence[Sample]) -> Batch:
    return collate([_labelled_item(dataset, settings, sample) for sample in samples])


def _labelled_item(dataset: Dataset, settings: DataSettings, sample: Sample) -> Item:
    id_, generator = dataset.ids[sample.item], np.random.default_rng(sample.seed)
    features, labels = dataset.features(id_), dataset.labels(id_)
    depth, length = features["msa"].shape
    excess = max(0, length - settings.crop_size)
    start = generator.integers(excess + 1) if settings.train_crop_mode == "random" else excess // 2
    crop, rows = slice(start, start + settings.crop_size), np.arange(min(depth, settings.msa_depth))
    if settings.train_msa_sample_mode == "random":
        rows[1:] = 1 + np.sort(generator.choice(depth - 1, len(rows) - 1, replace=False))
    cropped = with_ca({name: labels[name][crop] for name in ("atom14_positions", "atom14_mask")})
    scalars = {"resolution": labels["resolution"], "sample_seed": np.array(sample.seed)}
    return id_, _inputs(features, rows, crop) | cropped | scalars


def prediction_batch(ids: Sequence[str], features: Sequence[Arrays], msa_depth: int) -> Batch:
    """Whole chains with their top rows, and no labels."""
    return collate([(id_, _inputs(arrays, slice(msa_depth))) for id_, arrays in zip(ids, features, strict=True)])


def model_inputs(features: Arrays, rows: np.ndarray | slice, crop: slice = _WHOLE) -> Arrays:
    """The features that a model may see. The stored projection figures, for one, come from the labels."""
    arrays = {name: features[name][crop] for name in _PER_RESIDUE}
    return arrays | {name: features[name][rows, crop] for name in ("msa", "deletions")}


def _inputs(features: Arrays, rows: np.ndarray | slice, crop: slice = _WHOLE) -> Arrays:
    arrays = model_inputs(features, rows, crop)
    masks = {"residue_mask": np.ones(arrays["aatype"].shape, bool), "msa_mask": np.ones(arrays["msa"].shape, bool)}
    return with_templates(arrays | masks)


def collate(items: Sequence[Item]) -> Batch:
    """Pad the items of a `TorchDataset` to one length and depth, and stack them."""
    ids, examples = zip(*items, strict=True)
    batch: dict[str, object] = {"chain_id": list(ids)}
    for name, first in examples[0].items():
        shape = [max(sizes) for sizes in zip(*(example[name].shape for example in examples), strict=True)]
        padded = np.full(
            (len(examples), *shape), GAP if name == "msa" else 0, np.int64 if first.dtype.kind in "iu" else first.dtype
        )
        for index, example in enumerate(examples):
            padded[index, ...][tuple(slice(size) for size in example[name].shape)] = example[name]
        batch[name] = torch.from_numpy(padded)
    return cast(Batch, batch)
