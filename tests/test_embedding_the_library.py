"""foldlab inside somebody else's program."""

import pickle
import random
import subprocess
import sys

import numpy as np
import pytest
import torch

from foldlab.base.errors import UserError
from foldlab.benchmark.leaderboard import rank_runs
from foldlab.benchmark.prediction import predict_files
from foldlab.benchmark.run import RunOptions, train
from foldlab.data.build import build_dataset
from foldlab.structure.reading import read_structure
from foldlab.tokenizers.backbone import Backbone
from foldlab.tokenizers.bulk import encode_files
from foldlab.tokenizers.interface import load_tokenizer


@pytest.mark.parametrize("kind", [str, lambda path: path])
def test_one_path_needs_no_list(small_split, tiny_run, tmp_path, kind):
    files = small_split[0].parent / "files"
    assert build_dataset(kind(files), tmp_path / "dataset")["chains"] == 20
    assert encode_files(kind(files), tmp_path / "tokens.jsonl")["structures"] == 20
    assert rank_runs(kind(tiny_run))["unranked"][0]["run"] == "tiny"


def test_the_caller_s_random_numbers_go_on_as_they_would_have(small_split, tiny_run, sample, tmp_path):
    def draws(between):
        random.seed(1), np.random.seed(2), torch.manual_seed(3)
        between()
        return random.random(), np.random.random(), torch.rand(()).item()

    expected, options = draws(lambda: None), RunOptions(samples=8, overrides="optim.lr=0.002")
    assert draws(lambda: predict_files(sample / "1a7w_A.a3m", tmp_path / "predicted", tiny_run)) == expected
    assert draws(lambda: train(small_split[0], "af2-tiny", tmp_path / "run", options)) == expected


def test_the_library_leaves_the_process_s_settings_alone():
    program = """
import ctypes, gc, os
from foldlab.training.devices import using_device
ctypes.CDLL, before = None, (dict(os.environ), gc.get_threshold())
with using_device("cpu"):
    assert before == (dict(os.environ), gc.get_threshold())
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_data_set_goes_to_a_data_loader_s_workers(dataset):
    copy = pickle.loads(pickle.dumps(dataset))
    np.testing.assert_equal(copy.labels("1a7w_A"), dataset.labels("1a7w_A"))
    loader = torch.utils.data.DataLoader(
        ["1a7w_A"], batch_size=None, collate_fn=dataset.aatype, num_workers=1, multiprocessing_context="spawn"
    )
    np.testing.assert_equal([*loader], [dataset.aatype("1a7w_A")])


@pytest.mark.parametrize("name", ["steps", "foldtoken4"])
def test_a_nan_is_refused_and_a_tokenizer_can_be_pickled(sample, name):
    tokenizer, backbone = load_tokenizer(name), Backbone.of(read_structure(sample / "1a7w_A.pdb"))
    assert (
        tokenizer.encode(backbone, 32).digest() == pickle.loads(pickle.dumps(tokenizer)).encode(backbone, 32).digest()
    )
    for value in (np.nan, np.inf):
        backbone.atoms[9, 1, 2] = value
        with pytest.raises(UserError, match=r"residue 10 .* not finite"):
            tokenizer.encode(backbone, 32)
    backbone.atoms[:] = 0
    assert np.isfinite(tokenizer.decode(tokenizer.encode(backbone, 32)).atoms).all()
