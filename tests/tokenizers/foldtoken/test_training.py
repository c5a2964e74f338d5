import json
import signal
import subprocess
import time

import pytest
import torch

from foldlab.structure.writing import write_structure
from foldlab.tokenizers.files.sources import Sources
from foldlab.tokenizers.foldtoken import training
from foldlab.tokenizers.foldtoken.paper.network import PaperNetwork
from foldlab.tokenizers.foldtoken.training import build_task, load_profile, train_foldtoken
from foldlab.tokenizers.interface import load_tokenizer
from foldlab.training.samples import Sample
from helpers import FOLDLAB, foldlab, foldlab_process, refused

SMALL = [
    f"model.{text}"
    for text in ("width=32", "edge_width=16", "points=2", "adapter_width=16", "adapter_depth=2", "window_width=16")
]


@pytest.fixture(scope="module")
def histones(sample):
    return [sample / "1a7w_A.pdb", sample / "1b67_A.pdb"]


def test_the_paper_profile_is_the_paper_s():
    profile = load_profile("paper")
    model, recipe = profile.model, profile.training
    assert (model.encoder_layers, model.decoder_layers, model.width, model.neighbours, model.start) == (
        8,
        8,
        128,
        30,
        "nothing",
    )
    assert (recipe.epochs, recipe.batch_size, recipe.lr, recipe.min_crop, recipe.max_crop) == (60, 8, 0.001, 5, 1024)
    network = PaperNetwork(model)
    # A little under the published counts: where the authors follow one linear map with another, we have one.
    for part, published in ((network.encoder, 4.31e6), (network.decoder, 4.92e6)):
        assert 0.9 * published < sum(weight.numel() for weight in part.parameters()) < published


def test_the_paper_s_architecture_learns_from_nothing_through_the_quantizer(backbones, tmp_path, monkeypatch):
    """benchmarks/memorise.py does it with all 16 layers and eight whole chains."""
    for index in range(2):
        write_structure(backbones[index].cropped(10, 26).to_structure(), tmp_path / "in" / f"{index}.cif")
    monkeypatch.setattr(training, "CHECKPOINTS", 1)
    layers = "model.encoder_layers=1", "model.decoder_layers=3", "model.neighbours=16"
    recipe = (
        "batch_size=2",
        "micro_batch_size=2",
        "min_crop=16",
        "held_out_share=0",
        "optimizer=muon",
        "lr=0.01",
        "diversity_weight=0",
    )
    overrides = [*SMALL, *layers, *(f"training.{text}" for text in recipe)]
    summary = train_foldtoken([tmp_path / "in"], tmp_path / "out", "paper", overrides, samples=400, device="cpu")
    log = [json.loads(line) for line in (tmp_path / "out/training/metrics.jsonl").read_text().splitlines()]
    assert max(summary["training_rmsd"].values()) < 1.5 and log[0]["temperature"] == 1 > 0.02 > log[-1]["temperature"]
    tokens, own = tmp_path / "tokens.parquet", ("--tokenizer", tmp_path / "out")
    assert foldlab("tokens", "encode", tmp_path / "in", *own, "--out", tokens, "--json").json["bits_per_residue"] == 8
    assert refused(foldlab("tokens", "decode", tokens, "--out", tmp_path / "decoded"), summary["weights"])
    assert foldlab("tokens", "decode", tokens, *own, "--out", tmp_path / "decoded", "--json").json["structures"] == 2


@pytest.fixture
def compact_step(compact_objective, histones, dimer):
    def step(device):
        """The terms and the gradients of one batch with every kind of example."""
        objective = compact_objective([*Sources.find(histones).backbones([]), dimer], noise=0.01).to(device)
        batch = objective.load([Sample(seed % 3, seed) for seed in range(9)])
        terms = objective(
            {key: value.to(device) if torch.is_tensor(value) else value for key, value in batch.items()}, 0
        )
        terms["loss"].backward()
        return terms, {name: weight.grad for name, weight in objective.named_parameters()}

    return step


def test_every_part_of_compact_is_trained(compact_step):
    terms, gradients = compact_step("cpu")
    assert {"bonds", "commitment", "descriptors"} < set(terms)
    assert [name for name, gradient in gradients.items() if gradient is None or not gradient.any()] == []


def test_compact_learns_to_beat_its_solver(compact_objective, backbones):
    overrides = (
        "model.rounds=[chain]",
        "model.window_width=32",
        "training.lr=0.015",
        "training.max_crop=96",
        "training.compared_share=0",
    )
    task = build_task(compact_objective(backbones, overrides, noise=0), 100)
    ratios = []
    for step in range(100):
        terms = task.compute(task.load([Sample(index % 4, index) for index in range(4 * step, 4 * step + 4)]), step)
        task.optimizer.zero_grad()
        terms["loss"].backward()
        task.optimizer.step(), task.scheduler.step()
        ratios.append(terms["error_over_solver"].item())
    assert ratios[0] == pytest.approx(1) and sum(ratios[-10:]) / 10 < 0.97


@pytest.mark.gpu
def test_a_gpu_computes_what_the_cpu_does(compact_step):
    cpu, gpu = compact_step("cpu"), compact_step("cuda")
    assert gpu[0]["descriptors"].item() == pytest.approx(cpu[0]["descriptors"].item(), rel=0.01)
    assert all(gradient.isfinite().all() for gradient in gpu[1].values())


def test_a_killed_run_ends_with_the_weights_of_an_unbroken_one(histones, tmp_path):
    overrides = [
        *SMALL,
        "model.encoder_layers=1",
        "model.rounds=[chain, contacts]",
        "training.batch_size=2",
        "training.held_out_share=0",
    ]
    options = [word for text in overrides for word in ("--set", text)]
    command = [
        "tokens",
        "train",
        *histones,
        "--tokenizer",
        "foldtoken4",
        "--samples",
        8,
        "--device",
        "cpu",
        *options,
        "--json",
        "--out",
    ]
    whole = foldlab_process(*command, tmp_path / "whole").json
    with subprocess.Popen([*FOLDLAB, *map(str, command), tmp_path / "broken"], stderr=subprocess.DEVNULL) as process:
        while (
            process.poll() is None and not (tmp_path / "broken/training/checkpoints/step-000001.safetensors").exists()
        ):
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    continued = foldlab_process(*command, tmp_path / "broken")
    assert "Continuing from step" in continued.stderr and continued.json["weights"] == whole["weights"]
    assert load_tokenizer(tmp_path / "broken").weights == whole["weights"]
    assert refused(foldlab(*command, tmp_path / "broken"), "--force")


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        (["--profile", "huge"], "compact, paper"),
        (["--set", "model.wdth=3"], "no such setting"),
        (["--set", "model.start=steps"], "cannot be trained"),
        (["--set", "model.heads=5"], "multiple of heads"),
        (["--set", "training.min_crop=500"], "must not exceed"),
        (["--set", "training.held_out_share=0.99999"], "not held out"),
        (["--tokenizer", "foldtoken4", "--rounds", "3"], "Train steps"),
        (["--tokenizer", "steps", "--samples", "3"], "Train steps"),
    ],
)
def test_a_wrong_option_is_named(histones, tmp_path, options, phrase):
    assert refused(foldlab("tokens", "train", *histones, "--out", tmp_path, *options), phrase)
