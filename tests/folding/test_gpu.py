"""The GPU path against the CPU's. `make gpu` runs these."""

import pytest
import torch

from foldlab.benchmark.run import RunOptions, train
from foldlab.folding import af2
from foldlab.training.devices import World

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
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


def test_training_picks_the_gpu(small_split, tmp_path):
    result = train(small_split[0], "af2-tiny", tmp_path, RunOptions(samples=32))
    assert result["device"] == torch.cuda.get_device_name() and 0 < result["foldscore"] < 1
