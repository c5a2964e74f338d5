import shutil
from unittest import mock

import numpy as np
import pytest

from foldlab.benchmark.results import Run
from foldlab.benchmark.sealing.sandbox import Sandbox
from helpers import foldlab, foldlab_process, refused


@pytest.fixture
def train(small_split, tmp_path):
    return lambda folder, *options: foldlab(
        "train", small_split[0], "--submission", folder, "--out", tmp_path / "run", "--samples", 24, *options
    )


def wrapping(line):
    """Code that runs `line` on each answer of `run_batch`."""
    arguments = "(model, batch, cfg, training)"
    return f"def run_batch{arguments}:\n    answer = plain_batch{arguments}\n    {line}\n    return answer\n"


def test_the_template_passes_its_check_and_learns(submission, train, tmp_path):
    folder = submission()
    assert foldlab("check", folder, "--json").json["ok"]
    result = train(folder, "--samples", 400, "--json").json
    assert result["foldscore"] > result["val"]["curve"][0]["mean"]["foldscore"] + 0.1
    assert refused(foldlab("new", folder), "--force")
    with np.load(next((tmp_path / "run" / "predictions").iterdir())) as stored:
        assert (
            stored["pred_atom14"].shape == (stored["masked_length"], 14, 3)
            and str(stored["ckpt"]) == "step-000050.safetensors"
        )

    (tmp_path / "in.fa").write_text(">a\nMKTAYIAK\n")
    predict = "predict", tmp_path / "in.fa", "--model", tmp_path / "run", "--out", tmp_path / "out", "--force"
    assert foldlab(*predict).status == 0
    (folder / "helper.py").write_text("CHANGED = True")
    assert refused(foldlab(*predict), "not what trained")


def test_labels_and_the_runtime_reach_training_batches_only(submission, train):
    labels = '{"ca_coords", "ca_mask", "atom14_positions", "atom14_mask", "resolution"}'
    inputs = {"chain_id", "aatype", "msa", "deletions", "residue_index", "between_segment_residues", "residue_mask"}
    line = f"assert batch.keys() >= {inputs} and batch.keys() & {labels} == ({labels} if training else set())"
    line += " and ('_runtime' in cfg) == training"
    assert train(submission(wrapping(line))).status == 0


def test_what_a_submission_prints_stays_out_of_the_json(submission, small_split, tmp_path):
    folder = submission("import os\nprint('noise')\nos.system('echo more noise')\n")
    outcome = foldlab_process(
        "train", small_split[0], "--submission", folder, "--out", tmp_path / "run", "--samples", 8, "--json"
    )
    assert outcome.json["name"] == "entry" and "more noise" in outcome.stderr


def test_an_official_config_takes_the_track_s_constants_aloud(submission, train):
    folder = submission()
    official = "run_name: official\ntrack: limited\nseed: 3\ndata: {crop_size: 256, batch_size: 2, num_workers: 2}\n"
    official += "train: {max_steps: 10000}\n"
    (folder / "config.yaml").write_text((folder / "config.yaml").read_text() + official)
    outcome = train(folder, "--json")
    assert "sets seed to 0" in outcome.stderr and "sets data.crop_size to 128" in outcome.stderr
    assert (outcome.json["name"], outcome.json["recipe"]["train"]["max_steps"]) == ("official", 3)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (
            wrapping("answer['pred_atom14'] = answer['pred_atom14'][:, : None if training else 3]"),
            "of shape (1, 3, 14, 3)",
        ),
        (wrapping("answer['pred_atom14'] = answer['pred_atom14'] / training"), "is not finite"),
        (wrapping("answer.pop('pred_atom14')"), "gave nothing"),
        (wrapping("answer['loss'] = torch.zeros(())"), "requires a gradient"),
        (wrapping("batch['absent']"), "submission.py, line 56: run_batch raised KeyError"),
        ("del build_optimizer", "must define build_optimizer"),
        ("import absent_module", "ModuleNotFoundError"),
        (
            wrapping("model.embed.bias.data.add_(1e-3 * training)"),
            "disqualified: the trainable weight embed.bias changed before step 1",
        ),
        (wrapping("model.embed.bias.data.add_(1e-3 * (not training))"), "embed.bias changed in prediction"),
        (
            wrapping(
                "bias = model.angles.bias; "
                "training and bias.data.sub_(torch.autograd.grad(answer['loss'], bias, retain_graph=True)[0])"
            )
            + "def build_optimizer(cfg, model):\n    return plain_optimizer(cfg, model.layers)\n",
            "angles.bias changed",
        ),
    ],
)
def test_a_broken_contract_fails_the_run(submission, train, tmp_path, code, message):
    assert refused(train(submission(code)), message)
    assert not (tmp_path / "run" / "result.json").exists()


def test_buffers_and_averaged_copies_may_change(submission, train, tmp_path):
    code = """
        def build_model(cfg):
            network = plain_model(cfg)
            model = nn.ModuleDict({"live": network, "average": torch.optim.swa_utils.AveragedModel(network)})
            model.register_buffer("calls", torch.zeros(()))
            return model

        def build_optimizer(cfg, model):
            return plain_optimizer(cfg, model["live"])

        def run_batch(model, batch, cfg, training):
            if training:
                model.calls += 1
                model["average"].update_parameters(model["live"])
            return plain_batch(model["live" if training else "average"], batch, cfg, training)
    """
    assert train(submission(code)).status == 0
    curve = Run(tmp_path / "run").result["val"]["curve"]
    assert curve[0]["mean"] != curve[-1]["mean"]


def test_check_finds_wrong_shapes_and_shipped_weights(submission, tmp_path):
    folder = submission(wrapping("answer['pred_atom14'] = answer['pred_atom14'][:, :, :4]"))
    assert refused(foldlab("check", folder), "pred_atom14", ", 4, 3)")
    (folder / "deep").mkdir()
    (folder / "deep" / "start.PT.gz").write_bytes(b"")
    (folder / "table.txt").write_bytes(b"0" * (21 << 20))
    (folder / "link").symlink_to(tmp_path)
    assert refused(
        foldlab("check", folder), "start.PT.gz looks like weights", "table.txt is larger", "link is a link out"
    )
    shutil.rmtree(folder)
    assert refused(foldlab("check", folder), "entry")


def test_without_bubblewrap_only_trusted_code_is_submitted(submission, small_split, tmp_path):
    command = "submit", small_split[0], "--private", small_split[1], "--samples", 1
    with mock.patch.object(Sandbox, "is_installed", return_value=False):
        assert foldlab(*command, "--recipe", "helix", "--out", tmp_path / "helix").status == 0
        entry = "--submission", submission(), "--out", tmp_path / "run"
        assert refused(foldlab(*command, *entry), "apt-get install bubblewrap", "--trusted")
        assert refused(foldlab("check", entry[1]), "apt-get install bubblewrap", "--trusted")
        result = foldlab(*command, *entry, "--trusted", "--json").json
    assert not result["sealed"] and result["hidden"]["chains"] == 3
