"""`to_fx`, a callable backend and SOT_EXPORT with PyTorch."""

import copy
import pickle

import numpy as np
import pytest
import torch
import torchvision
from torch import nn
from torch.nn import functional as F

import sot
from tests.export.samples import SAMPLES, Counting, arrays, assert_close, exported, program_of
from tests.support.compare import assert_same


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(20, 16)
        self.layer = nn.TransformerEncoderLayer(16, 2, 32, dropout=0.1, batch_first=True)

    def forward(self, tokens):
        return self.layer(self.embedding(tokens)).log_softmax(-1)


def tokens(length):
    return torch.arange(3 * length).reshape(3, length) % 20


def to_fx():
    return Counting(lambda program: program.to_fx())


def test_a_graph_module_takes_the_arguments_in_order_and_gives_gradients():
    def f(x, y, rate):
        top, where = (y.T * rate).max(1)
        with torch.no_grad():
            scale = x.abs().amax()
        first, second = x.split(x.shape[0] - 2)
        return F.gelu(first) / scale, where, top + torch.einsum("ij->j", second) / x.shape[0]

    def inputs(rows):
        return *(torch.tensor(x, requires_grad=True) for x in arrays(rows)), rows / 8

    module = program_of(f, inputs(4), inputs(5)).to_fx()
    assert isinstance(module, torch.fx.GraphModule)
    ours, eager = inputs(9), inputs(9)
    results = [module(*ours), f(*eager)]
    for outputs in results:
        (outputs[0].sum() + outputs[2].sum()).backward()
    assert_same((results[0], ours), (results[1], eager))
    with torch.no_grad():
        module(*ours)
        assert not torch.is_grad_enabled()
    assert any("top, where =" in (node.stack_trace or "") for node in module.graph.nodes)


def test_a_block_of_inference_mode_is_exported(tmp_path):
    def f(x):
        with torch.inference_mode():
            doubled = x * 2
        return doubled, x + 1

    x, backend = torch.ones(3, requires_grad=True), to_fx()
    translated = sot.symbolic_translate(f, backend=backend)
    for run in (program_of(f, (x,)).to_fx(), translated, translated, translated):
        results = run(x)
        assert_same(results, f(x))
        assert [result.is_inference() for result in results] == [True, False]
    assert backend.calls > 0
    assert len(exported(tmp_path, f, (x,))) == 1
    assert not torch.is_inference_mode_enabled()


def test_from_numpy_is_exported_as_its_argument():
    def f(x, table):
        return x + torch.from_numpy(table * 2)

    x, table = torch.ones(3), np.arange(3.0)
    assert_close(program_of(f, (x, table)).to_fx()(x, torch.from_numpy(table)), [f(x, table)])


def test_a_divided_block_of_inference_mode_is_not_exported():
    @sot.symbolic_translate
    def f(x):
        with torch.inference_mode():
            return (x * 2).tolist()

    f(torch.ones(3))
    with pytest.raises(NotImplementedError, match="a graph break divides its block"):
        sot.explain(f).programs[0].to_fx()


@pytest.mark.parametrize(
    "copied",
    [lambda m: pickle.loads(pickle.dumps(m)), lambda m: torch.compile(m, backend="eager")],
)
def test_a_graph_module_keeps_the_writes_of_operators(copied):
    def f(x, y):
        x += 1
        x **= 2
        x[1:, ::2] -= y[0, 0]
        y[..., None][0] = 3
        return x + y

    def inputs():
        return torch.ones(3, 3), torch.eye(3)

    module = program_of(f, inputs()).to_fx()
    assert not module.graph.eliminate_dead_code()
    ours, eager = inputs(), inputs()
    assert_same((copied(module)(*ours), ours), ((f(*eager),), eager))


def test_a_size_that_became_a_constant_is_checked():
    module = program_of(lambda x: x / x.shape[0], [torch.ones(4)]).to_fx()
    with pytest.raises(AssertionError, match=r"sizes \[4\]"):
        module(torch.ones(5))


def test_resnet_keeps_its_weights_and_their_keys(tmp_path):
    model, x = torchvision.models.resnet18().eval(), torch.randn(1, 3, 32, 32)
    with torch.no_grad():
        module = program_of(model, [x]).to_fx()
        assert_same(module(x + 1), (model(x + 1),))
        (script,) = exported(tmp_path, model, [x])
    assert module.get_parameter("layer4.0.conv1.weight") is model.layer4[0].conv1.weight
    assert {name for name, _ in module.named_parameters()} == dict(model.named_parameters()).keys()
    assert script["outputs"][0].shape == (1, 1000)


def test_a_transformer_with_changing_lengths(tmp_path):
    model = Transformer().eval()
    program = program_of(model, [tokens(4)], [tokens(6)])
    assert_same(pickle.loads(pickle.dumps(program.to_fx()))(tokens(9)), (model(tokens(9)),))
    assert [value.name for value in program.inputs if value.weight is None] == ["tokens"]
    assert {op.place.function for op in program.ops} == {"Transformer.forward"}
    assert_same(program(tokens(9)), (model(tokens(9)),))
    script = exported(tmp_path, model, [tokens(4)], [tokens(6)])[-1]
    weights = [value.weight for value in program.inputs]
    assert_same(
        script["program"](*(tokens(9) if w is None else w for w in weights)), program(tokens(9))
    )


@pytest.mark.parametrize("function", SAMPLES)
def test_a_numpy_program_becomes_a_graph_module(function):
    for calls, rows in (([arrays(4)], 4), ([arrays(4), arrays(5)], 9)):
        module = program_of(function, *calls).to_fx()
        ours, eager = [torch.tensor(x) for x in arrays(rows)], arrays(rows)
        assert_close([*module(*ours), *ours], [*function(*eager), *eager])


def test_an_op_without_a_counterpart_is_named():
    program = program_of(lambda x: np.linalg.svd(x * 2)[1], arrays()[:1])
    with pytest.raises(NotImplementedError, match=r"`svd` at .*test_torch.py:\d+ to torch.fx"):
        program.to_fx()


@pytest.mark.parametrize("kind", ["convolutions", "transformer"])
def test_training_through_a_backend_matches_eager(kind):
    if kind == "transformer":
        model, batch = Transformer(), tokens
    else:
        model = nn.Sequential(nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(True), nn.Flatten())

        def batch(size):
            return torch.randn(2, 1, size, size)

    def train(model, wrap):
        torch.manual_seed(0)
        optimiser = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
        forward, update, losses = wrap(model), wrap(optimiser.step), []
        for size in (5, 5, 5, 6, 7, 8, 6):
            optimiser.zero_grad()
            losses.append((forward(batch(size)) - 1).square().mean())
            losses[-1].backward()
            update()
        return losses, model, torch.rand(2)

    backend = to_fx()
    ours = train(copy.deepcopy(model), lambda f: sot.symbolic_translate(f, backend=backend))
    assert_same(ours, train(model, lambda f: f))
    names = {op.name for program in backend.programs for op in program.ops}
    assert names >= {"add_", "batch_norm" if kind == "convolutions" else "layer_norm"}


def test_a_failure_leaves_writes_and_history_as_eager_does():
    def f(count, total, w, index):
        count.add_(1)
        total += w * 2
        return total[index] * w[0]

    def attempt(function, index):
        count, total, w = torch.zeros(()), torch.zeros(3), torch.ones(3, requires_grad=True)
        total = total + w
        try:
            function(count, total, w, torch.tensor([index]))
        except IndexError as error:
            count = count, str(error)
        total.sum().backward()
        return count, total, w

    backend = to_fx()
    g = sot.symbolic_translate(f, backend=backend)
    for index in (0, 1, 2, 5):
        assert_same(attempt(g, index), attempt(f, index))
    assert backend.calls > 0


def test_a_backend_that_drops_gradients_is_named_and_modes_are_restored():
    def f(x):
        with torch.enable_grad():
            return x * 2

    g = sot.symbolic_translate(f, backend=lambda program: lambda x: x.detach() * 2)
    x = torch.ones(2, requires_grad=True)
    with torch.no_grad():
        g(x)
        with pytest.raises(RuntimeError, match="gave a tensor that has no gradient"):
            g(x)
        assert not torch.is_grad_enabled()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.complex128, torch.float8_e4m3fn])
def test_memory_of_framework_nodes(dtype):
    program = program_of(lambda x: x.to(dtype).clone().T, [torch.ones(8, 4)])
    (output,) = program.outputs
    assert (output.dtype, output.shape) == (str(dtype).removeprefix("torch."), (4, 8))
    assert sot.get_memory(output) == 32 * dtype.itemsize
    assert sot.analysis_io(program, fused=False) * 2**30 == 128 + 3 * 32 * dtype.itemsize


@pytest.mark.parametrize(
    "wrap", [lambda module: module, lambda m: torch.compile(m, backend="eager")]
)
def test_numpy_code_in_a_function_stays_out_of_its_fx_modules(wrap):
    table, modules = np.arange(4.0), []

    def f(x):
        return x * float(np.log(10000.0)) + torch.from_numpy(table * 2)

    def backend(program):
        compiled = wrap(program.to_fx())
        compiled.register_forward_hook(lambda module, *_: modules.append(module))
        return compiled

    g, x = sot.symbolic_translate(f, backend=backend), torch.randn(4)
    for _ in range(3):
        torch.testing.assert_close(g(x), f(x))
    assert modules
