import json
import resource
import signal
import socket
import subprocess
import sys
import time
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file

from foldlab.base.errors import UserError
from foldlab.training.checkpoints import load_state
from foldlab.training.devices import World
from foldlab.training.loop import Plan, train
from foldlab.training.samples import micro_batches
from foldlab.training.step import Task
from helpers import FOLDLAB, foldlab, foldlab_process, refused

CPU = World(torch.device("cpu"))
PLAN = Plan(seed=0, samples=20, batch_size=8, micro_batch_size=3, checkpoint_steps=(0, 2, 3))
POINTS = torch.arange(1.0, 8)


def toy_task(poisoned=None):
    """One weight, pulled towards each sample's point."""
    model = torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.zeros_(model.weight)

    def compute(batch, step):
        errors = (model.weight[0] - POINTS[batch["items"]]).square()
        return {
            "loss": errors.where((batch["items"] != poisoned) | (step == 0), torch.nan).mean()
            if poisoned
            else errors.mean()
        }

    def load(samples):
        return {"items": torch.tensor([sample.item for sample in samples])}

    return Task(
        model, torch.optim.SGD(model.parameters(), 0.5), None, [f"chain{n}" for n in range(7)], range(7), load, compute
    )


def drawn(seed, indices, size=1):
    return [sample for group in micro_batches(seed, indices, range(7), size) for sample in group]


def test_samples_follow_from_the_seed_and_the_index_alone():
    assert {sample.item for sample in drawn(0, range(7, 14))} == set(range(7))
    assert set(drawn(0, range(16), 3)) == set(drawn(0, range(5))) | set(drawn(0, range(5, 16)))
    assert len({sample.seed for sample in drawn(0, range(16)) + drawn(1, range(16))}) == 32
    assert [[sample.item for sample in group] for group in micro_batches(0, range(7), range(7), 3)] == [
        [6, 5, 4],
        [3, 2, 1],
        [0],
    ]


def test_uneven_micro_batches_and_a_short_last_step_give_the_plain_mean(tmp_path):
    task, evaluated = toy_task(), []

    def evaluate(step):
        assert load_state(tmp_path)["position"]["step"] == step, "it saves before it evaluates"
        evaluated.append(load_file(tmp_path / f"checkpoints/step-{step:06d}.safetensors")["weight"].item())
        return {}

    train(task, PLAN, tmp_path, CPU, evaluate)
    means = [
        POINTS[[sample.item for sample in drawn(0, indices)]].mean().item() for indices in (range(8, 16), range(16, 20))
    ]
    assert evaluated == pytest.approx([0, *means])
    assert [json.loads(line)["samples"] for line in (tmp_path / "metrics.jsonl").read_text().splitlines()] == [
        8,
        16,
        20,
    ]


def test_a_non_finite_loss_names_its_chain_and_is_never_saved(tmp_path):
    with pytest.raises(UserError, match=r"loss is not finite at step 2, on chain4(, chain4)?\."):
        train(toy_task(poisoned=4), replace(PLAN, micro_batch_size=1, save_seconds=0), tmp_path, CPU, lambda _: {})
    state = load_state(tmp_path)
    assert state["position"]["step"] == 1 and state["model"]["weight"].isfinite()


def test_tensorboard_gets_training_and_validation(tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    train(toy_task(), replace(PLAN, tensorboard=True), tmp_path, CPU, lambda step: {"score": step})
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    assert [event.step for event in events.Scalars("train/loss")] == [1, 2, 3]
    assert [event.value for event in events.Scalars("val/score")] == [0, 2, 3]


@pytest.fixture(scope="module")
def command(small_split):
    """Crops, sampled recycling and fine-tuning all come into play; the last step has one sample."""
    changes = "data.crop_size=32", "model.cycles=2", "model.msa.clusters=5", "train.save_seconds=0.3"
    return [
        "train",
        str(small_split[0]),
        "--recipe",
        "af2-tiny",
        "--samples",
        "153",
        *(f"--set={change}" for change in changes),
    ]


@pytest.fixture(scope="module")
def unbroken(command, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    assert foldlab(*command, "--out", folder).status == 0
    return folder


def final_weights(folder):
    return load_file(folder / "checkpoints/step-000020.safetensors")


def logged(folder):
    return [json.loads(line) | {"seconds": 0} for line in (folder / "metrics.jsonl").read_text().splitlines()]


def start_until(arguments, folder, steps):
    process = subprocess.Popen(
        [*FOLDLAB, *arguments, "--out", folder], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )
    log = folder / "metrics.jsonl"
    while not log.exists() or log.read_text().count("\n") < steps:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)
    return process


def test_however_it_is_stopped_a_run_ends_bit_for_bit_the_same(command, unbroken, tmp_path):
    process = start_until(command, tmp_path, 3)
    process.send_signal(signal.SIGSTOP)
    assert refused(foldlab(*command, "--out", tmp_path), "Another process")
    process.kill(), process.communicate()
    assert refused(foldlab(*command, "--out", tmp_path, "--set", "optim.lr=0.5"), "recipe.optim.lr")

    process = start_until(command, tmp_path, 7)
    process.terminate()
    assert "everything saved" in process.communicate()[1].splitlines()[-1], "nothing speaks after foldlab"
    assert process.returncode == 128 + signal.SIGTERM
    step = load_state(tmp_path)["position"]["step"]
    assert step == len(logged(tmp_path))

    # The limit on a file's size fails a write as a full disk does, part of the way through.
    full = foldlab_process(
        *command, "--out", tmp_path, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500_000,) * 2)
    )
    assert refused(full, "File too large")
    assert load_state(tmp_path)["position"]["step"] == step

    process = start_until(command, tmp_path, 14)
    process.kill(), process.communicate()
    assert foldlab(*command, "--out", tmp_path).status == 0
    torch.testing.assert_close(final_weights(tmp_path), final_weights(unbroken), atol=0, rtol=0)
    assert logged(tmp_path) == logged(unbroken)
    assert (
        json.loads((tmp_path / "result.json").read_text())["val"]
        == json.loads((unbroken / "result.json").read_text())["val"]
    )


def test_two_processes_reach_the_weights_of_one(command, unbroken, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    done = subprocess.run(
        [*launcher, "-m", "foldlab", *command, "--out", tmp_path, "--json"], capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert (result["devices"], result["val"]["chains"]) == (2, 3)
    assert result["foldscore"] == pytest.approx(
        json.loads((unbroken / "result.json").read_text())["foldscore"], abs=1e-3
    )
    assert [step["loss"] for step in logged(tmp_path)] == pytest.approx(
        [step["loss"] for step in logged(unbroken)], rel=1e-4
    )
    torch.testing.assert_close(final_weights(tmp_path), final_weights(unbroken), atol=1e-4, rtol=0)
