import pytest
import torch

from foldlab.benchmark.batches import training_batch
from foldlab.benchmark.entries.recipes import DataSettings, load_recipe, resolve
from foldlab.benchmark.tracks import load_track
from foldlab.folding import af2
from foldlab.training.samples import Sample


@pytest.fixture(scope="session")
def batch_of(dataset):
    """A training batch of sample chains. Each chain's seed follows from its id alone."""

    def make(*ids, crop=256):
        items = [dataset.ids.index(id_) for id_ in ids]
        return training_batch(dataset, DataSettings(crop_size=crop), [Sample(item, seed=item) for item in items])

    return make


@pytest.fixture(scope="session")
def make_model():
    """af2-tiny and its config, with few enough cluster centres that the sample's alignments have extra rows.

    The weights are shaken, because the zeros of a fresh model would hide most of it.
    """

    def make(*overrides, step=0, shake=0.05):
        cfg = resolve(load_recipe("af2-tiny"), load_track("limited"), ["model.msa.clusters=5", *overrides])[0].config
        torch.manual_seed(0)
        model = af2.build_model(cfg)
        with torch.no_grad():
            for weight in model.parameters():
                weight += shake * torch.randn_like(weight)
            model.average.copy_(torch.nn.utils.parameters_to_vector(model.parameters()))
        return model, cfg | {"_runtime": {"step": step}}

    return make
