import pytest
import torch
from torch.nn import functional

import sot
from tests.frameworks.matmuls import check, whole
from tests.support.compare import assert_same


def tensor(*shape):
    return torch.from_numpy(whole(*shape))


def block(x, up, bias, down):
    return x + functional.linear(functional.linear(x, up, bias).relu(), down)


def test_a_block_is_native_at_changing_sizes():
    weights = tensor(1030, 520), tensor(1030), tensor(520, 1030)
    check(block, *[(tensor(2, rows, 520), *weights) for rows in (8, 16, 31, 5)])


def test_heads_are_read_in_place():
    def scores(q, k):
        keys = k.view(2, 65, 3, 64).permute(0, 2, 3, 1)
        return q.view(2, 70, 3, 64).transpose(1, 2) @ keys / 8

    check(scores, (tensor(2, 70, 192), tensor(2, 65, 192)))


@pytest.mark.parametrize(
    ("equation", "left", "right"),
    [
        ("bhqd,bhkd->bhqk", (2, 3, 40, 24), (2, 3, 50, 24)),
        ("bqhd,bkhd->bhqk", (2, 40, 3, 24), (2, 50, 3, 24)),
        ("...nd,dhe->...hne", (2, 30, 40), (40, 3, 20)),
        ("bcij,kjic", (50, 4, 5, 6), (30, 6, 5, 4)),
    ],
)
def test_a_large_einsum_is_a_matmul(equation, left, right):
    check(lambda x, y: torch.einsum(equation, x, y) * 2, (tensor(*left), tensor(*right)))


def test_weights_are_read_on_every_call():
    f = sot.symbolic_translate(block)
    arguments = tensor(16, 520), tensor(1030, 520), tensor(1030), tensor(520, 1030)
    for _ in range(4):
        arguments[1].numpy()[::7] *= -1
        assert_same(f(*arguments), block(*arguments))


def test_gradients_match():
    def gradients(function):
        leaves = [tensor(*shape).requires_grad_() for shape in ((1030, 520), (1030,), (520, 1030))]
        for _ in range(4):
            function(tensor(16, 520), *leaves).sum().backward()
        return leaves

    assert_same(gradients(sot.symbolic_translate(block)), gradients(block))
