"""The GPU path against the CPU's. `make gpu` runs these."""

import pytest
import torch

from foldlab.benchmark.model import Model
from foldlab.benchmark.run import RunOptions, train
from foldlab.folding import af2
from foldlab.training.devices import World

pytestmark = pytest.mark.gpu
SETTINGS = "model.cycles=2", "model.recycling=fixed"


def gradient(model, cfg, batch):
    af2.run_batch(model, batch, cfg, training=True)["loss"].backward()
    return torch.cat([weight.grad.flatten() for weight in model.parameters()])


@pytest.mark.parametrize("compile_", [False, True])
@pytest.mark.parametrize(("bfloat16", "tolerance"), [(False, 0.01), (True, 0.15)])
def test_gradients_match_the_cpu_s_and_the_host_never_waits(make_model, batch_of, compile_, bfloat16, tolerance):
    batch = batch_of("1a7w_A", "1b67_A")
    expected = gradient(*make_model(*SETTINGS, step=29_000), batch)
    model, cfg = make_model(*SETTINGS, f"model.bfloat16={bfloat16}", f"model.compile={compile_}", step=29_000)
    world = World(torch.device("cuda"))
    found = gradient(model.cuda(), cfg, world.place(batch)).cpu()
    assert (found - expected).norm() < tolerance * expected.norm()
    optimizer = af2.build_optimizer(cfg, model)
    optimizer.step()
    torch.cuda.set_sync_debug_mode("error")
    try:
        gradient(model, cfg, world.place(batch))
        optimizer.step()
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_the_shipped_model_s_restraints_are_those_on_the_cpu(batch_of):
    batch, worlds = batch_of("1a7w_A", "1b67_A"), [World(torch.device(name)) for name in ("cpu", "cuda")]
    with torch.no_grad():
        expected, found = (Model.shipped(world).network.eval()(world.place(batch)) for world in worlds)
    torch.testing.assert_close(found.of_one(0, 60), expected.of_one(0, 60), atol=0.1, rtol=0.02)


@pytest.mark.parametrize("recipe", ["af2-tiny", "quick"])
def test_training_picks_the_gpu(small_split, tmp_path, recipe):
    result = train(small_split[0], recipe, tmp_path, RunOptions(samples=32))
    assert result["device"] == torch.cuda.get_device_name() and 0 < result["foldscore"] < 1
