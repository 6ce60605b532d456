"""PyTorch's settings, changed before the first call or after it, and then restored."""

import contextlib
import functools
import warnings

import pytest
import torch
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

import sot
from sot import _core
from tests.support.compare import assert_same
from tests.support.drivers import attempt, runs_natively, warm
from tests.support.inputs import tensor


def check(f, args, setting, use=lambda result: result):
    """Compare with eager under `setting`, whether it comes first or later. Return eager's."""

    def first_called_under_it(*args):
        return f(*args)

    early, late = sot.symbolic_translate(first_called_under_it), warm(f, *args)
    with setting():
        expected = use(f(*args))
        for translated in (early, late) * 3:
            assert_same(use(translated(*args)), expected)
    for translated in (early, late):
        assert_same(translated(*args), f(*args))
        assert runs_natively(translated, *args)
    return expected


@contextlib.contextmanager
def replaced(name, kernel, key):
    with torch.library._scoped_library("aten", "IMPL") as library:
        with warnings.catch_warnings(action="ignore"):
            library.impl(name, kernel, key)
        yield


@contextlib.contextmanager
def deterministic():
    torch._C._set_deterministic_algorithms(True)
    try:
        yield
    finally:
        torch._C._set_deterministic_algorithms(False)


def layer(x):
    return F.layer_norm(F.gelu(x @ x.t()), (len(x),)).relu() * 3


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("relu", "CPU"),
        ("relu", "AutogradCPU"),
        ("clamp_min", "CPU"),
        ("square", "CompositeImplicitAutograd"),
    ],
)
def test_replaced_kernel_runs_once_for_each_call(name, key):
    calls = []

    def kernel(x, *bound):
        calls.append(name)
        return torch.ones_like(x)

    def use(result):
        count = len(calls)
        calls.clear()
        return result, count

    def f(x):
        return (x * 2 + 1).square().relu() * 3

    result, count = check(f, [tensor(100)], lambda: replaced(name, kernel, key), use)
    assert (result.tolist(), count) == ([3] * 100, 1)


def test_kernel_that_takes_the_place_of_an_unrelated_one_is_noticed():
    with torch.library._scoped_library("sot_test", "DEF") as library:
        library.define("own(Tensor x) -> Tensor")
        library.impl("own", lambda x: x, "CPU")
        translated = warm(lambda x: (x * 2 + 1).relu(), torch.ones(100))
    with replaced("relu", torch.zeros_like, "CPU"):
        assert not translated(torch.ones(100)).any()


def test_deterministic_algorithms_give_eagers_bits():
    check(layer, [tensor(48, 64)], deterministic, lambda y: y.view(torch.int32))


def test_deterministic_algorithms_fill_new_memory():
    check(
        lambda x: (x * 2 + 1, torch.empty(4).isnan().all() | (x[0] > -99)),
        [tensor(100)],
        deterministic,
    )


def test_profiler_sees_each_call_in_both_passes():
    def names(function):
        x.grad = None
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as trace:
            function(x).sum().backward()
        return {event.key: event.count for event in trace.key_averages()}

    x = tensor(16, 16, grad=True)
    translated, expected = warm(layer, x), names(layer)
    assert [names(translated) for _ in range(3)] == [expected] * 3
    assert expected["aten::gelu"] == expected["aten::gelu_backward"] == 1
    assert runs_natively(translated, x)


def attend(q):
    h = (q * 2).tanh().transpose(1, 2)
    return F.scaled_dot_product_attention(h, h * 2, h + 1).tanh() * 2


def test_attention_under_the_math_kernel_has_its_strides_and_second_derivative():
    def use(y):
        (slope,) = torch.autograd.grad(y.sum(), q, create_graph=True)
        return y, torch.autograd.grad(slope.square().sum(), q)

    q = tensor(2, 8, 2, 8).double().requires_grad_()
    check(attend, [q], lambda: sdpa_kernel(SDPBackend.MATH), use)


def test_attention_without_a_kernel_raises():
    translated = warm(attend, tensor(2, 8, 2, 8))
    with (
        sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION),
        pytest.raises(RuntimeError, match="No viable"),
    ):
        translated(tensor(2, 8, 2, 8))


def test_backward_pass_runs_attention_again_with_the_kernel_of_the_forward_pass():
    q, seen = tensor(2, 8, 2, 8, grad=True), []
    for function in (attend, warm(attend, q)):
        y = function(q)
        with sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION):
            seen.append(torch.autograd.grad(y.sum(), q, create_graph=True)[0].detach())
    assert y.grad_fn.fusion.retired
    assert_same(seen[1], seen[0])


def test_autograd_that_is_switched_off_by_dispatch_key():
    y = check(layer, [tensor(16, 16, grad=True)], torch._C._AutoDispatchBelowAutograd)
    assert not y.requires_grad


def test_autocast_follows_its_dtype():
    x = tensor(16, 16)
    translated = warm(lambda x: (x @ x * 2, str((x @ x).dtype)), x)
    for dtype in [torch.bfloat16] * 3 + [torch.float16] * 3 + [torch.bfloat16]:
        with torch.autocast("cpu", dtype):
            assert_same(translated(x), (x @ x * 2, str(dtype)))


def test_flushed_denormals():
    x = torch.full((100,), 1e-30)
    translated = warm(lambda x: x * 1e-5 * 1e-5, x)
    try:
        flushes = torch.set_flush_denormal(True)
        result = translated(x)
    finally:
        torch.set_flush_denormal(False)
    assert bool(result.any()) != flushes


def test_convolution_without_onednn_has_eagers_strides():
    x = tensor(2, 4, 8, 8).contiguous(memory_format=torch.channels_last)
    setting = functools.partial(torch.backends.mkldnn.flags, enabled=False, allow_tf32=None)
    check(
        lambda x, w: F.conv2d(x, w, dilation=2, groups=4) * 2 + 1, [x, tensor(4, 1, 3, 3)], setting
    )


def test_node_creation_hook_sees_eagers_nodes():
    x, seen = tensor(16, 16, grad=True), []
    translated = warm(layer, x)
    # Older releases have no such hook.
    hook = getattr(torch.autograd.graph, "node_creation_hook", contextlib.nullcontext)
    for function in (layer, translated, translated):
        seen.append([])
        with hook(lambda node: seen[-1].append(node.name())):
            function(x)
    assert seen[0] == seen[1] == seen[2]


@pytest.mark.parametrize(("byte", "narrow"), [(torch.uint8, torch.uint4), (torch.int8, torch.int2)])
def test_integers_narrower_than_a_byte_are_not_bytes(byte, narrow):
    x = torch.ones(100, dtype=byte)
    assert warm(lambda x: (x * 2 + 1, x.dtype), x)(x)[1] == byte
    translated = warm(lambda x: x * 2 + 1, x)
    assert type(attempt(translated, x.view(narrow))) is type(attempt(torch.mul, x.view(narrow), 2))
    assert isinstance(attempt(translated, x.view(narrow)), Exception)


@pytest.mark.skipif(not hasattr(torch.Tensor, "has_names"), reason="gone in PyTorch 2.13")
@pytest.mark.filterwarnings("ignore:Named tensors")
def test_names_are_kept_and_checked():
    def f(x, y):
        return (x * 2 + y).sum(0), torch.ones(3, names=["made"]) * 2 + 1

    x = tensor(4, 100)
    translated, named = warm(f, x, x.clone()), x.clone().refine_names("row", "column")
    for _ in range(3):
        actual, expected = translated(named, x), f(named, x)
        assert [y.names for y in actual] == [("column",), ("made",)]
        assert_same([y.rename(None) for y in actual], [y.rename(None) for y in expected])
        with pytest.raises(RuntimeError, match="do not match"):
            translated(named, x.clone().refine_names("column", "row"))


def update(x):
    x.mul_(2).add_(1)


def test_write_to_overlapping_elements_raises_though_the_stride_is_a_symbol():
    translated = sot.symbolic_translate(update)
    for step in (2, 3, 4, 5):
        translated(torch.ones(100 * step)[::step])
    assert _core.native_runs(translated)[0] > 0
    with pytest.raises(RuntimeError, match="single memory location"):
        translated(torch.ones(1).expand(100))


def test_write_to_a_lazy_clone_leaves_the_original_alone():
    x = torch.ones(100)
    clone = x._lazy_clone()
    assert runs_natively(warm(update, torch.ones(100)), clone)
    assert (x.tolist(), clone.tolist()) == ([1] * 100, [3] * 100)
