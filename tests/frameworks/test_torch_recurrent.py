"""Recurrent layers and their cells against PyTorch's own."""

import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence

import sot
from tests.frameworks.matmuls import check
from tests.support.compare import assert_same

LAYERS = {
    "lstm": nn.LSTM,
    "gru": nn.GRU,
    "tanh": nn.RNN,
    "relu": lambda *sizes, **options: nn.RNN(*sizes, nonlinearity="relu", **options),
}
CELLS = [nn.LSTMCell, nn.GRUCell, nn.RNNCell]


@pytest.fixture(autouse=True)
def _without_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


@pytest.mark.parametrize("kind", LAYERS)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"bias": False, "batch_first": True},
        {"num_layers": 2, "bidirectional": True, "dropout": 0.5},
    ],
    ids=str,
)
def test_layers_at_changing_sizes(kind, options):
    layer = LAYERS[kind](10, 21, **options).eval()
    shapes = [(7, 5), (9, 3), (30, 60), (4, 2), (1, 1), (6,)]
    check(layer, *[(torch.randn(*shape, 10),) for shape in shapes])


def test_a_state_is_carried_between_calls():
    layer = nn.LSTM(6, 40, 2)
    state = torch.randn(2, 2, 3, 80)[..., ::2].unbind()
    check(lambda x, state: layer(x, layer(x, state)[1]), (torch.randn(5, 3, 6), state))


def test_tiny_and_saturated_gates_keep_their_digits():
    layer = nn.RNN(1, 9, bias=False)
    translated = sot.symbolic_translate(layer)
    x = torch.logspace(-30, 30, 200).reshape(1, -1, 1)
    for _ in range(3):
        torch.testing.assert_close(translated(x), layer(x), rtol=2e-6, atol=0)
    assert sot.stats(translated).native_ops > 0


@pytest.mark.parametrize("kind", LAYERS)
@pytest.mark.parametrize("special", [torch.nan, torch.inf])
def test_values_that_are_not_finite(kind, special):
    layer, x = LAYERS[kind](4, 8), torch.randn(5, 2, 4)
    translated = sot.symbolic_translate(layer)
    for value in (0.0, 0.0, special):
        x[2, 1, 1] = value
        assert_same(translated(x), layer(x))


@pytest.mark.filterwarnings("ignore:LSTM with projections")
def test_projections_and_packed_sequences_stay_with_pytorch():
    projecting, plain, x = nn.LSTM(4, 8, proj_size=3), nn.GRU(4, 8), torch.randn(5, 2, 4)
    packed = pack_padded_sequence(x, [5, 3])
    for layer, data in (projecting, x), (plain, packed):
        translated = sot.symbolic_translate(layer)
        for _ in range(3):
            assert_same(translated(data)[1], layer(data)[1])
        assert sot.stats(translated).native_ops < sot.stats(translated).ops


@pytest.mark.parametrize("make", CELLS)
@pytest.mark.parametrize("bias", [True, False])
def test_cells(make, bias):
    cell = make(5, 12, bias)
    check(lambda x: cell(x, cell(x)), (torch.randn(3, 5),), (torch.randn(5),))


@pytest.mark.parametrize("make", [*CELLS, nn.LSTM])
def test_gradients_stay_with_pytorch(make):
    module, x = make(5, 12), torch.randn(6, 3, 5)

    def loss(x):
        state = None
        for row in x:
            state = module(row) if make is nn.LSTM else module(row, state)
        return state[0].square().sum()

    translated = sot.symbolic_translate(loss)
    with torch.enable_grad():
        for _ in range(4):
            found = [
                torch.autograd.grad(f(x), list(module.parameters())) for f in (translated, loss)
            ]
            assert_same(*found)
    assert sot.stats(translated).fallbacks == 0
