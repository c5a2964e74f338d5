"""Each fast path against the plain one."""

from functools import cache, partial
from unittest import mock

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from foldlab.folding import af2, attention, layers
from foldlab.folding.af2 import stack
from foldlab.folding.kernels import attention as cpu_attention
from foldlab.folding.kernels import gate, norm, transpose
from foldlab.nn import linear
from foldlab.training.devices import World

MEDIUM = "model.profile=medium", "model.cycles=2", "model.recycling=fixed"


@pytest.fixture(scope="module", autouse=True)
def two_threads():
    """The kernels divide their work by the number of threads, which in CI is otherwise one."""
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def assert_same_with_gradients(fast, plain, *shapes, scale=1.0):
    generator = torch.Generator().manual_seed(0)
    inputs = [(scale * torch.randn(shape, generator=generator)).requires_grad_() for shape in shapes]
    ours, expected = fast(*inputs), plain(*(x.double() for x in inputs)).float()
    incoming = torch.randn(ours.shape, generator=generator)
    found, wanted = ([out, *torch.autograd.grad(out, inputs, incoming)] for out in (ours, expected))
    torch.testing.assert_close(found, wanted, atol=5e-5, rtol=1e-4)


def loss_and_gradient(model, cfg, batch):
    torch.manual_seed(0)
    loss = af2.run_batch(model, batch, cfg, training=True)["loss"]
    gradients = torch.autograd.grad(loss, list(model.parameters()), allow_unused=True, materialize_grads=True)
    return loss.detach(), torch.cat([gradient.flatten() for gradient in gradients])


def assert_close_overall(found, expected, tolerance):
    for ours, plain in zip(found, expected, strict=True):
        assert (ours - plain).norm() <= tolerance * plain.norm()


@given(
    st.integers(1, 2), st.integers(1, 4), st.integers(1, 50), st.integers(1, 3), st.sampled_from([8, 16, 24, 32, 64])
)
def test_attention(batch, rows, length, heads, width):
    def by_formula(projected, bias):
        query, key, value = projected.unbind(3)
        logits = torch.einsum("brihd,brjhd->brhij", query, key) / width**0.5 + bias[:, None]
        return torch.einsum("brhij,brjhd->brihd", logits.softmax(-1), value)

    for path in (cpu_attention.attend, attention.plain_attend):
        for bias in ((batch, heads, length, length), (batch, 1, 1, length)):
            assert_same_with_gradients(path, by_formula, (batch, rows, length, 3, heads, width), bias)


@given(st.integers(1, 70), st.sampled_from([16, 32, 128]))
def test_layer_norm_and_gate(rows, width):
    assert_same_with_gradients(
        lambda x, *affine: norm.layer_norm(x, *affine, 1e-5),
        lambda x, *affine: F.layer_norm(x, [width], *affine),
        (rows, width),
        width,
        width,
    )
    assert_same_with_gradients(
        lambda x, logits: gate.gated(x / 50, logits),
        lambda x, logits: x / 50 * logits.sigmoid(),
        (rows, width),
        (rows, width),
        scale=50,
    )


@given(st.integers(1, 3), st.integers(1, 150), st.integers(1, 150))
def test_transposition(batch, rows, columns):
    assert_same_with_gradients(transpose.transposed, lambda x: x.mT, (batch, rows, columns))


def test_the_kernels_pass_a_nan_on():
    x = torch.zeros(1, 1, 5, 3, 2, 8)
    x[0, 0, 2, 1, 0, 0] = torch.nan
    assert cpu_attention.attend(x, None).isnan().any()
    assert gate.gated(torch.ones_like(x), x).isnan().sum() == 1
    assert norm.layer_norm(x.view(-1, 16), torch.ones(16), None, 1e-5).isnan().sum() == 16


def test_the_whole_model_on_the_cpu_kernels(make_model, batch_of):
    (model, cfg), batch = make_model(*MEDIUM, shake=0.01), batch_of("1a7w_A", "1b67_A")
    fast = loss_and_gradient(model, cfg, batch)
    with (
        mock.patch.object(layers, "takes_fast_paths", return_value=False),
        mock.patch.object(linear, "takes_fast_paths", return_value=False),
        mock.patch.object(attention, "takes_fast_paths", return_value=False),
    ):
        assert_close_overall(fast, loss_and_gradient(model, cfg, batch), 1e-3)


def test_recomputation_changes_no_bit(make_model, batch_of):
    (model, cfg), batch = make_model(), batch_of("1a7w_A")
    with mock.patch.object(stack, "checkpoint", wraps=stack.checkpoint) as recomputed:
        kept = loss_and_gradient(model, cfg, batch)
        assert recomputed.call_count == 0
        with mock.patch.object(stack, "activation_budget", return_value=0):
            assert_close_overall(loss_and_gradient(model, cfg, batch), kept, 0)
        assert recomputed.call_count == 2


@torch.no_grad()
def test_chunked_prediction(make_model, batch_of, monkeypatch):
    (model, cfg), batch = make_model(), batch_of("1a7w_A", "1b67_A")
    whole = af2.run_batch(model.eval(), batch, cfg, training=False)
    monkeypatch.setattr(layers, "CHUNK_ELEMENTS", 1)
    monkeypatch.setattr(layers, "MIN_CHUNK_ROWS", 2)
    torch.testing.assert_close(af2.run_batch(model, batch, cfg, training=False), whole, atol=1e-3, rtol=0)


def test_a_bfloat16_trunk_with_float32_geometry(make_model, batch_of):
    batch, (model, cfg) = batch_of("1a7w_A", crop=32), make_model("model.bfloat16=true")
    seen = []
    model.network.evoformer.register_forward_hook(lambda _module, _inputs, outputs: seen.append(outputs[1].dtype))
    assert af2.run_batch(model, batch, cfg, training=True)["pred_atom14"].dtype == torch.float32
    assert seen == [torch.bfloat16]
    assert_close_overall(loss_and_gradient(model, cfg, batch), loss_and_gradient(*make_model(), batch), 0.1)


def test_compiled_blocks_share_one_graph_for_a_bucket_of_lengths(make_model, batch_of, monkeypatch):
    """The graphs are traced and run. Generating code for them takes minutes, and is left to the GPU tests."""
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="aot_eager"))
    monkeypatch.setattr(stack, "_compiled_block", cache(stack._compiled_block.__wrapped__))
    compiled, plain = make_model("model.compile=true", "model.msa.clusters=128"), make_model("model.msa.clusters=128")
    for crop, stance in ((40, "default"), (57, "fail_on_recompile")):
        batch = batch_of("1a7w_A", crop=crop)
        with torch.compiler.set_stance(stance):
            assert_close_overall(loss_and_gradient(*compiled, batch), loss_and_gradient(*plain, batch), 1e-3)


def test_a_step_reads_no_value_back_from_its_device(make_model, batch_of):
    """The meta device has shapes but no values, so anything that would make a GPU's host wait raises."""
    model, cfg = make_model("model.cycles=2", "model.recycling=fixed", "loss.clamp=samplewise", step=29_000)
    with mock.patch.object(torch.Tensor, "pin_memory", lambda tensor: tensor):
        batch = World(torch.device("meta")).place(batch_of("1a7w_A", "1b67_A"))
    with mock.patch.object(stack, "activation_budget", return_value=1e12):
        af2.run_batch(model.to("meta"), batch, cfg, training=True)["loss"].backward()
    assert all(weight.grad.is_meta for weight in model.parameters())
    with pytest.raises(RuntimeError, match="meta"):
        batch["aatype"].sum().item()


def written_out_attention(projected, bias):
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        return attention.plain_attend(projected, bias)


@pytest.mark.parametrize(
    ("fast", "plain", "shapes"),
    [
        (gate.gated, lambda x, logits: x * logits.sigmoid(), [(3, 16), (3, 16)]),
        (lambda x: gate.gated(x, x), F.silu, [(3, 16)]),
        (lambda *given: norm.layer_norm(*given, 1e-5), lambda x, *own: F.layer_norm(x, [16], *own), [(5, 16), 16, 16]),
        (cpu_attention.attend, written_out_attention, [(2, 3, 19, 3, 2, 8), (2, 2, 19, 19)]),
        (lambda x: transpose.transposed(x).sin(), lambda x: x.mT.sin(), [(2, 9, 17)]),
    ],
)
def test_second_derivatives(fast, plain, shapes):
    def gradient_of(function):
        def gradient(*inputs):
            out = function(*inputs)
            weights = torch.linspace(-1, 1, out.numel(), dtype=out.dtype).view(out.shape)
            parts = torch.autograd.grad((out * weights).sum(), inputs, create_graph=True)
            return torch.cat([part.flatten() + 0 * x.flatten() for part, x in zip(parts, inputs, strict=True)])

        return gradient

    assert_same_with_gradients(gradient_of(fast), gradient_of(plain), *shapes)
