import pytest
import torch
from torch.nn import functional as F

from foldlab.tokenizers.foldtoken.paper import quantizer
from foldlab.tokenizers.foldtoken.paper.quantizer import CODES, SIZES, codes_of, first_code
from foldlab.tokenizers.foldtoken.settings import Architecture, Training


def unit_vectors(count, seed):
    return F.normalize(torch.randn(count, 32, generator=torch.Generator().manual_seed(seed)), dim=-1).requires_grad_()


def test_masked_binary_codes_are_the_paper_s_examples():
    assert quantizer.masked_binary(2, 4)[[0, 1, 3]].tolist() == [[-1, -1, 0, 0], [-1, -1, 0, 1], [-1, -1, 1, 1]]
    assert quantizer.masked_binary(3, 4)[7].tolist() == [-1, 1, 1, 1]
    assert quantizer.masked_binary(4, 4)[15].tolist() == [1, 1, 1, 1]


def test_each_size_has_its_own_rows_and_its_own_adapter():
    assert [row for size in SIZES for row in range(CODES)[codes_of(size)]] == list(range(CODES))
    adapters = quantizer.Adapters(Architecture(adapter_width=16, adapter_depth=3))
    adapters()[codes_of(64)].square().sum().backward()
    assert [bool(adapter[0].weight.grad.any()) for adapter in adapters.sizes] == [size == 64 for size in SIZES]
    torch.testing.assert_close(adapters.eval()(), adapters.train()())


@pytest.mark.parametrize("temperature", [1.0, 0.05, 1e-3, 1e-8])
def test_the_partial_gradient_keeps_the_value_and_stays_bounded(temperature):
    embeddings, vectors = unit_vectors(50, 0), unit_vectors(64, 1).detach()
    vectors[1] = vectors[0] = embeddings[0].detach()  # A tie, where Equation 14 explodes.
    exact = (2 * embeddings.double() @ vectors.double().T / temperature).softmax(-1)
    found = quantizer.probabilities(embeddings, vectors, temperature)
    torch.testing.assert_close(found, exact.float(), atol=2e-4, rtol=0)
    vectors.requires_grad_()
    partial = torch.autograd.grad(quantizer.probabilities(embeddings, vectors, temperature)[:, 0].sum(), vectors)[0]
    whole = torch.autograd.grad(
        (2 * embeddings.double() @ vectors.double().T / temperature).softmax(-1)[:, 0].sum(), vectors
    )[0]
    assert 0 < partial.norm() < 2
    torch.testing.assert_close(partial, whole * temperature, atol=1e-3, rtol=0)


def test_quantizing_is_equation_9_in_value_and_gradient():
    embeddings, vectors, weights = unit_vectors(40, 0), unit_vectors(CODES, 1), unit_vectors(40, 2).detach()
    sizes = torch.tensor([32, 256] * 20)
    codes = quantizer.choose(embeddings, vectors, sizes, 0.3)
    literal = []
    for embedding, size, code in zip(embeddings, sizes.tolist(), codes, strict=True):
        table = vectors[codes_of(size)]
        p, z = quantizer.probabilities(embedding, table, 0.3), F.one_hot(code - first_code(size), size)
        literal.append((p + (z * (1 - p) + (1 - z) * -p).detach()) @ table + embedding - embedding.detach())
    found = quantizer.quantize(embeddings, vectors, sizes, codes, 0.3)
    assert torch.equal(found, vectors[codes])
    gradients = [
        torch.autograd.grad((out * weights).sum(), [embeddings, vectors]) for out in (found, torch.stack(literal))
    ]
    torch.testing.assert_close(*gradients, atol=1e-5, rtol=0)


def test_tokens_are_drawn_by_their_probabilities_and_cold_ones_are_the_nearest():
    torch.manual_seed(0)
    embedding, vectors, sizes = unit_vectors(1, 0), unit_vectors(CODES, 1), torch.full((20_000,), 64)
    tokens = quantizer.choose(embedding.expand(20_000, -1), vectors, sizes, 0.2) - first_code(64)
    expected = (2 * embedding @ vectors[codes_of(64)].T / 0.2).softmax(-1)[0]
    torch.testing.assert_close(tokens.bincount(minlength=64) / 20_000, expected, atol=0.01, rtol=0)
    many = unit_vectors(500, 2)
    assert torch.equal(*(quantizer.choose(many, vectors, sizes[:500], temperature) for temperature in (1e-8, 0)))


@pytest.mark.parametrize(
    ("loss", "temperature"), [(0.9, 1), (0.1, 0.05), (0.06, 0.05), (0.05, 0.01), (0.02, 0.001), (0, 0.001)]
)
def test_the_temperature_follows_the_loss_and_sets_the_teacher_s_share(loss, temperature):
    torch.manual_seed(0)
    assert quantizer.scheduled_temperature(loss, Training().temperatures) == temperature
    guided = quantizer.guide(torch.zeros(100_000, 2), torch.ones(100_000, 2), temperature)
    assert guided.mean() == pytest.approx(temperature, rel=0.3) and torch.equal(guided[:, 0], guided[:, 1])
