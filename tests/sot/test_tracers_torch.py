"""PyTorch's own tracers see through every kind of wrapper."""

import functools
from pathlib import Path

import onnxruntime
import pytest
import torch
from torch import nn

import sot
from tests.support.harness import assert_compiled

pytestmark = [
    pytest.mark.filterwarnings("ignore::DeprecationWarning"),
    pytest.mark.filterwarnings("ignore::FutureWarning"),
]

SOT = str(Path(sot.__file__).parent)
# Under `strict`, any attempt to record beneath a tracer raises.
translate = sot.symbolic_translate(strict=True)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 4)

    def squash(self, x, gain: float = 3.0):
        return torch.tanh(x * gain)

    def forward(self, x, shift: float = 1.0):
        return self.squash(self.linear(x)) + shift


class DecoratedNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 4)

    @translate
    def squash(self, x, gain: float = 3.0):
        return torch.tanh(x * gain)

    @sot.symbolic_translate
    def forward(self, x, shift: float = 1.0):
        return self.linear(x).relu() + shift


class DecoratedHelper(DecoratedNet):
    def forward(self, x):
        return self.squash(self.linear(x))


@translate
def amplify(x, gain: float = 2.0):
    return (x * gain + 1).relu()


class Caller(nn.Module):
    def forward(self, x):
        return amplify(x) - 1


def with_wrapped_forward():
    model = Net()
    model.forward = translate(model.forward)
    return model


MODELS = {
    "module": lambda: translate(Net()),
    "container": lambda: translate(nn.Sequential(nn.Linear(4, 4), nn.ReLU())),
    "submodules": lambda: nn.Sequential(translate(Net()), translate(nn.Linear(4, 2))),
    "forward": with_wrapped_forward,
    "decorated forward": DecoratedNet,
    "decorated helper": DecoratedHelper,
    "decorated function": Caller,
}


def compile_whole(model, x):
    return torch.compile(model, backend="eager", fullgraph=True)


TRACERS = {
    "script": lambda model, x: torch.jit.script(model),
    "trace": torch.jit.trace,
    "fx": lambda model, x: torch.fx.symbolic_trace(model),
    "export": lambda model, x: torch.export.export(model, (x,), strict=False).module(),
    "strict export": lambda model, x: torch.export.export(model, (x,), strict=True).module(),
    "compile": compile_whole,
}


@pytest.fixture(autouse=True)
def _fresh_dynamo():
    torch.compiler.reset()


@pytest.fixture
def dynamo_files():
    """The files of the frames that Dynamo is given to compile."""
    from torch._dynamo.utils import orig_code_map

    return lambda: {code.co_filename for code in orig_code_map.values.values()}


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("tracer", TRACERS)
def test_a_tracer_accepts_the_model_before_and_after_it_has_run(tracer, kind):
    model, (x, y) = MODELS[kind](), torch.randn(2, 3, 4)
    traced = TRACERS[tracer](model, x)
    torch.testing.assert_close(traced(y), model(y))
    model(y)
    if tracer in ("trace", "fx"):
        torch.testing.assert_close(TRACERS[tracer](model, x)(y), model(y))


@pytest.mark.parametrize("tracer", ["script", "trace", "fx", "compile"])
def test_a_tracer_accepts_a_function(tracer):
    x, y = torch.randn(2, 3, 4)
    amplify(x), amplify(x)
    torch.testing.assert_close(TRACERS[tracer](amplify, x)(y), (y * 2 + 1).relu())


def test_the_model_stays_translated_after_every_tracer():
    model, x = translate(Net()), torch.randn(3, 4)
    for tracer in TRACERS.values():
        tracer(model, x)(x)
    for _ in range(3):
        model(x)
    assert_compiled(model)


def test_fx_keeps_a_wrapped_layer_as_a_leaf():
    model = nn.Sequential(translate(nn.Linear(4, 4)), nn.ReLU())
    operations = [node.op for node in torch.fx.symbolic_trace(model).graph.nodes]
    assert operations == ["placeholder", "call_module", "call_module", "output"]


def test_onnx(tmp_path):
    model = nn.Sequential(translate(Net()), with_wrapped_forward(), Caller()).eval()
    x, y = torch.randn(2, 3, 4)
    torch.onnx.export(model, (x,), tmp_path / "net.onnx", input_names=["x"], verbose=False)
    (actual,) = onnxruntime.InferenceSession(tmp_path / "net.onnx").run(None, {"x": y.numpy()})
    torch.testing.assert_close(torch.from_numpy(actual), model(y))


def test_cond():
    model, x = translate(Net()), torch.randn(3, 4)
    for flag in (True, False):
        expected = amplify(x) if flag else model(x)
        for other in (model, model.forward, translate(sot.original(model).forward)):
            torch.compiler.reset()
            actual = torch.cond(torch.tensor(flag), amplify, other, (x,))
            torch.testing.assert_close(actual, expected)


def test_dynamo_tells_wrappers_apart_and_follows_closures():
    def scaler(gain):
        return sot.symbolic_translate(lambda x, *, shift=1: x * gain + shift)

    apply = compile_whole(lambda function, x: function(x), None)
    x = torch.ones(2)
    others = [torch.sin, functools.partial(torch.mul, other=5)]
    for function in (scaler(2), scaler(3), amplify, *map(sot.symbolic_translate, others)):
        torch.testing.assert_close(apply(function, x), sot.original(function)(x))


def test_dynamo_tells_the_methods_of_two_models_apart():
    apply, x = compile_whole(lambda model, x: model(x), None), torch.randn(3, 4)
    for model in (make() for make in [MODELS["module"], with_wrapped_forward] * 2):
        torch.testing.assert_close(apply(model, x), model(x))


def test_dynamo_keeps_a_decorator_on_top_and_training_false():
    @functools.wraps(amplify)
    def doubled(x):
        return amplify(x) * 2

    x, model = torch.ones(3, 4), sot.symbolic_translate(Net(), training=False)
    torch.testing.assert_close(compile_whole(lambda x: -doubled(x), x)(x), x * -6)
    for function in (model, model.forward, lambda x: -model(x)):
        assert not compile_whole(function, x)(x).requires_grad


def test_dynamo_passes_over_wrapping():
    def step(x):
        return sot.symbolic_translate(torch.sin, training=False)(x)

    x = torch.ones(2, requires_grad=True)
    assert not compile_whole(step, x)(x).requires_grad


def test_after_a_break_dynamo_compiles_only_the_users_frames(dynamo_files):
    class Peeking(Net):
        def forward(self, x):
            return self.squash(x) if x.sum() > 0 else x

    model, x = sot.symbolic_translate(Peeking(), training=False), torch.ones(3, 4)
    bound = sot.symbolic_translate(Peeking().forward)
    compiled = torch.compile(lambda x: bound(model(x * 2)) + 1, backend="eager")
    for _ in range(3):
        torch.testing.assert_close(compiled(x), torch.tanh(torch.tanh(x * 6) * 3) + 1)
    assert __file__ in dynamo_files()
    assert not [file for file in dynamo_files() if file.startswith(SOT)]
    assert sot.stats(model).translations == 0


def test_a_wrapped_graph_module_can_be_recompiled():
    g, x = sot.symbolic_translate(torch.fx.symbolic_trace(Net())), torch.randn(3, 4)
    g(x)
    for node in g.graph.find_nodes(op="call_function", target=torch.tanh):
        node.target = torch.relu
    g.recompile()
    for function in (g, sot.original(g)) * 3:
        torch.testing.assert_close(function(x), (g.linear(x) * 3).relu() + 1)


def test_translation_goes_on_after_dynamo_has_raised():
    def noisy(x):
        print(end="")
        return x + 1

    with pytest.raises(torch._dynamo.exc.Unsupported):
        torch.compile(noisy, backend="eager", fullgraph=True)(torch.ones(3))
    g = sot.symbolic_translate(lambda x: x * 2 + 1)
    for _ in range(3):
        torch.testing.assert_close(g(torch.ones(3)), torch.full((3,), 3.0))
    assert sot.stats(g).cache_hits == 2
