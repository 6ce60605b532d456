"""PyTorch's `checkpoint` inside a translated function."""

import functools
import gc
import weakref

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import CheckpointError, checkpoint

import sot
from tests.support.compare import assert_same
from tests.support.drivers import attempt

recomputed = functools.partial(checkpoint, use_reentrant=False)


class Block(nn.Module):
    def __init__(self, rate=0.0):
        super().__init__()
        self.norm, self.up, self.down = nn.LayerNorm(16), nn.Linear(16, 48), nn.Linear(48, 16)
        self.unused, self.rate = nn.Parameter(torch.ones(16)), rate

    def forward(self, x, gain=None):
        h = F.dropout(F.gelu(self.up(self.norm(x))).square(), self.rate)
        h = self.down(h) * (1 if gain is None else gain)
        return x + h.tanh() * self.unused.detach()


class Stack(nn.Module):
    def __init__(self, block=Block, call=recomputed):
        super().__init__()
        self.blocks, self.call = nn.ModuleList(block() for _ in range(3)), call

    def forward(self, x):
        for block in self.blocks:
            x = self.call(block, x)
        return x


def has_own_node(result):
    function = getattr(result.grad_fn, "_forward_cls", None)
    return function is not None and function.__name__ == "_Checkpointed"


def plain_backward(model, x, y):
    y.square().sum().backward()


def compare(make, backward=plain_backward, sizes=(8, 8, 8, 8), native=True, learns=True):
    """Train two copies of a model, and return the translated one with its latest result."""
    seen = []
    for wrap in (lambda model: model, sot.symbolic_translate):
        torch.manual_seed(0)
        model = make().double()
        call, results = wrap(model), []
        for size in sizes:
            model.zero_grad()
            x = torch.randn(size, 16, dtype=torch.float64, requires_grad=learns)
            y = call(x)
            outcome = backward(model, x, y)
            gradients = [each.grad for each in (x, *model.parameters())]
            results.append((y, outcome, gradients, [*model.buffers()], torch.rand(1)))
        seen.append(results)
    assert_same(seen[1], seen[0])
    assert has_own_node(y) == native
    return call, y


@pytest.mark.parametrize("rate", [0.0, 0.3])
@pytest.mark.parametrize("learns", [False, True])
def test_blocks_are_native_in_both_passes(rate, learns):
    translated, _ = compare(lambda: Stack(lambda: Block(rate)), learns=learns)
    stats = sot.stats(translated)
    assert stats.native_ops > 0
    assert stats.graph_breaks == 1
    assert stats.fallbacks == 0


def test_changing_sizes():
    compare(lambda: Stack(lambda: Block(0.2)), sizes=(8, 9, 10, 1, 12, 12))


def test_the_stream_may_be_left_as_it_is():
    call = functools.partial(recomputed, preserve_rng_state=False)
    compare(lambda: Stack(lambda: Block(0.3), call))


def test_the_reentrant_kind():
    call = functools.partial(checkpoint, use_reentrant=True)
    translated, _ = compare(lambda: Stack(lambda: Block(0.3), call), native=False)
    assert sot.stats(translated).native_ops > 0
    assert sot.stats(translated).calls == 4


def test_keywords_and_tensors_that_a_closure_holds():
    def call(block, x):
        gain = x.sigmoid()
        return recomputed(lambda h, scale: block(h, gain * scale), gain + x, scale=2)

    compare(lambda: Stack(call=call))


def test_a_weight_that_is_used_inside_and_outside_has_its_hook_run_once():
    def make():
        model = Stack(call=lambda block, x: recomputed(block, x * block.norm.weight))
        model.seen = []
        model.blocks[1].norm.weight.register_hook(lambda grad: model.seen.append(grad.clone()))
        return model

    compare(make, lambda model, x, y: (y.sum().backward(), list(model.seen)))


def test_a_closure_over_a_variable_that_changes():
    class Late(Stack):
        def forward(self, x):
            for number, block in enumerate(self.blocks):
                x = recomputed(lambda h: block(h).pow(2).add(number + 0.5).log(), x)  # noqa: B023
            block = self.blocks[0]
            return x

    compare(Late)
    compare(Late, sizes=[8] * 40, native=False)


def test_the_last_matmul_is_not_recomputed():
    layers = nn.Sequential(nn.Linear(256, 512), nn.GELU(), nn.Linear(512, 256))
    x = torch.randn(128, 256, requires_grad=True)
    step = sot.symbolic_translate(lambda: recomputed(layers, x).square().sum().backward())
    expected = torch.autograd.grad(layers(x).square().sum(), x)[0]
    for _ in range(3):
        step()
    x.grad = None
    with sot.profile() as profile:
        step()
    torch.testing.assert_close(x.grad, expected)
    # Two matmuls at first, one again, and four for the gradients.
    assert round(sum(kernel.flops for kernel in profile.kernels) / (2 * 128 * 256 * 512)) <= 7


def test_results_without_a_gradient_and_arguments_come_back():
    def call(block, x):
        results = recomputed(lambda h: {"y": block(h), "rest": (h, h > 0, None)}, x)
        assert results["rest"][0] is x
        return results["y"]

    compare(lambda: Stack(call=call))


def _partial(model, x, y):
    return torch.autograd.grad(y.sum(), [x, model.blocks[1].up.weight])


def _twice(model, x, y):
    y.sum().backward(retain_graph=True)
    y.square().sum().backward()
    return type(attempt(lambda: y.sum().backward()))


def _second_order(model, x, y):
    (gradient,) = torch.autograd.grad(y.square().sum(), x, create_graph=True)
    gradient.square().sum().backward()


def _batched(model, x, y):
    seeds = torch.randn(2, *y.shape, dtype=y.dtype)
    return torch.autograd.grad(y, x, seeds, is_grads_batched=True)


def _after_a_write_to_a_weight(model, x, y):
    model.blocks[0].up.weight.data.mul_(2)
    weight = model.blocks[2].down.weight
    weight.data = weight.data.T.contiguous().T
    y.sum().backward()
    weight.data = weight.data.contiguous()


def _after_a_write_to_the_argument(model, x, y):
    with torch.no_grad():
        x.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        torch.autograd.grad(y.sum(), x)


def _under_a_profiler(model, x, y):
    with torch.profiler.profile() as profile:
        y.sum().backward()
    return sum(event.count for event in profile.key_averages() if event.key == "aten::gelu")


def _after_another_weight_was_set(model, x, y):
    up = model.blocks[1].up
    old, up.weight = up.weight, nn.Parameter(up.weight.detach() * 2)
    y.sum().backward()
    up.weight = old


def _after_a_change_of_what_is_saved(model, x, y):
    model.blocks[2].rate = 0.5
    with pytest.raises(CheckpointError):
        y.sum().backward()
    model.blocks[2].rate = 0.0


@pytest.mark.parametrize(
    "backward",
    [
        _partial,
        _twice,
        _second_order,
        _batched,
        _after_a_write_to_a_weight,
        _after_a_write_to_the_argument,
        _after_another_weight_was_set,
        _after_a_change_of_what_is_saved,
        _under_a_profiler,
    ],
)
def test_other_backward_passes(backward):
    compare(Stack, backward)


def test_a_weight_of_another_shape_is_an_error():
    model = Stack()
    translated = sot.symbolic_translate(model)
    y = [translated(torch.randn(8, 16)) for _ in range(3)][-1]
    model.blocks[2].up.bias.data = torch.zeros(1)
    with pytest.raises(CheckpointError, match="another shape"):
        y.sum().backward()


class Counting(Block):
    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x):
        self.calls += 1
        return super().forward(x)


class Keeping(Block):
    def forward(self, x):
        self.kept = super().forward(x)
        return self.kept.exp()


class Branching(Block):
    def forward(self, x):
        for _ in range(3):
            x = super().forward(x if x.sum() > 0 else -x)
        return x[x[:, 0] > -100]


class Normalising(Block):
    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm1d(16)


class Accumulate(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight):
        ctx.weight = weight
        return x * weight

    @staticmethod
    def backward(ctx, seed):
        return seed * ctx.weight.factor, None


class Custom(Block):
    def __init__(self):
        super().__init__()
        self.unused.factor = 3

    def forward(self, x):
        return Accumulate.apply(super().forward(x), self.unused).tanh()


@pytest.mark.parametrize("block", [Custom, Counting, Keeping, Branching, Normalising])
def test_blocks_with_effects_or_breaks_stay_with_pytorch(block):
    def backward(model, x, y):
        (y.sum() + getattr(model.blocks[0], "kept", y).sum()).backward()

    translated, _ = compare(lambda: Stack(block), backward, native=False)
    assert sot.stats(translated).native_ops == 0
    assert "PyTorch runs a checkpoint" in str(sot.explain(translated))


@pytest.mark.parametrize(
    "function",
    [lambda block, x: (block(x), x.exp()), lambda block, x: (x.T.T, block(x).detach())],
    ids=["two gradients", "a view"],
)
def test_other_results_stay_with_pytorch(function):
    def call(block, x):
        first, second = recomputed(function, block, x)
        return torch.cat([first, second])[: len(x)]

    translated, _ = compare(lambda: Stack(lambda: Block(0.3), call), native=False)
    assert "just one new tensor" in str(sot.explain(translated))


def test_an_error_arises_in_the_block():
    table = nn.Embedding(5, 16)
    f = sot.symbolic_translate(lambda i: recomputed(lambda i: table(i).tanh().exp() + 1, i))
    for _ in range(3):
        assert f(torch.tensor([1, 4])).shape == (2, 16)
    with pytest.raises(IndexError):
        f(torch.tensor([1, 5]))
    assert has_own_node(f(torch.tensor([0, 2])))


def test_autocast():
    model, x = Stack(), torch.randn(8, 16)
    translated, gradients = sot.symbolic_translate(model), []
    for call in (model, translated, translated, translated):
        model.zero_grad()
        with torch.autocast("cpu"):
            y = call(x)
        y.sum().backward()
        gradients.append(model.blocks[0].up.weight.grad)
    assert has_own_node(y)
    assert (gradients[-1] - gradients[0]).norm() < 0.02 * gradients[0].norm()


def test_without_gradients_it_is_no_break():
    model, x = Stack(), torch.randn(8, 16)
    translated = sot.symbolic_translate(model)
    with torch.no_grad():
        for _ in range(3):
            assert_same(translated(x), model(x))
    stats = sot.stats(translated)
    assert stats.graph_breaks == 0
    assert stats.native_ops == stats.ops


def test_a_backward_pass_frees_the_inputs_and_outlives_the_function():
    block = Block()
    f = sot.symbolic_translate(lambda x, gain: recomputed(lambda h: block(h, gain), x))
    for _ in range(3):
        x, gain = torch.randn(8, 16), torch.randn(16)
        y = f(x, gain)
    references = [weakref.ref(each.untyped_storage()) for each in (x, gain)]
    del f, x, gain
    gc.collect()
    assert has_own_node(y)
    assert all(reference() is not None for reference in references)
    y.sum().backward()
    assert all(reference() is None for reference in references)


def test_a_profile_shows_the_kernels_of_both_passes():
    model, x = Stack(), torch.randn(8, 16)
    step = sot.symbolic_translate(lambda: model(x).sum().backward())
    for _ in range(3):
        step()
    with sot.profile() as profile:
        step()
    assert max(kernel.calls for kernel in profile.kernels) == 6
