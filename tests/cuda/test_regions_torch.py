"""PyTorch's CUDA tensors, from a decorated function to its kernels: on the fibers, or on a GPU."""

import copy
import ctypes

import pytest
import torch
import torch.nn.functional as F

import sot
from sot import _core
from tests.support.drivers import runs_natively, warm
from tests.support.inputs import tensor

DTYPES = [torch.float32, torch.float64, torch.float16, torch.bfloat16]
FEW = range(1, 5)


def assert_close(actual, expected):
    """Halves are rounded after each call, so that a last bit may grow in later ones."""
    for got, want in zip(actual, expected, strict=True):
        limit = 16 * torch.finfo(want.dtype).eps * max(want.abs().max().item(), 1)
        torch.testing.assert_close(got, want, rtol=0, atol=limit, check_stride=True)


def activation(x, bias):
    return F.gelu(x + bias) * 0.5 + x.tanh()


def reasons(translated):
    return str(sot.explain(translated))


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_chain_is_one_launch(device, dtype):
    args = tensor(6, 40, dtype=dtype), tensor(40, dtype=dtype)
    g = warm(activation, *args)
    with device.launching(1):
        assert_close([g(*args)], [activation(*args)])


@pytest.mark.parametrize("dtype", DTYPES)
def test_norm_and_softmax(device, dtype):
    def f(x, gain):
        return F.layer_norm(x * 2, (48,), gain).softmax(-1)

    args = tensor(5, 48, dtype=dtype), tensor(48, dtype=dtype)
    g = warm(f, *args)
    with device.launching(1):
        assert_close([g(*args)], [f(*args)])


def test_a_long_sum_takes_its_temporaries_from_pytorch(device):
    def f(x):
        return (x * x + 1).sqrt().sum()

    x = tensor(70_000)
    g = warm(f, x)
    with device.launching(2):
        assert_close([g(x)], [f(x)])


def test_changing_sizes_and_strides(device):
    def f(x, scale):
        return (x.t() * scale).relu() + 1

    g = sot.symbolic_translate(f)
    for rows in range(3, 7):
        g(tensor(rows, 12), rows / 2)
    x = tensor(9, 12)
    with device.launching(1):
        assert_close([g(x, 0.3)], [f(x, 0.3)])


@pytest.mark.parametrize("dtype", DTYPES)
def test_both_passes(device, dtype):
    args = tensor(6, 40, dtype=dtype, grad=True), tensor(40, dtype=dtype, grad=True)
    seed = tensor(6, 40, dtype=dtype)
    g = warm(activation, *args)
    assert _core.native_runs(g)[1] > 0, reasons(g)
    with device.launching(1):
        y = g(*args)
    with device.launching(FEW):
        y.backward(seed)
    expected = activation(*args)
    assert_close(
        [y, *(x.grad for x in args)], [expected, *torch.autograd.grad(expected, args, seed)]
    )


def test_a_seed_that_lies_across(device):
    args = tensor(6, 40, grad=True), tensor(40, grad=True)
    seed = tensor(40, 6).t()
    warm(activation, *args)(*args).backward(seed)
    expected = torch.autograd.grad(activation(*args), args, seed.contiguous())
    assert_close([x.grad for x in args], expected)


def test_cross_entropy(device):
    def f(logits, labels):
        return F.cross_entropy((logits * 0.5 + 1).tanh() * 4, labels)

    logits, labels = tensor(7, 33, grad=True), torch.tensor([0, 32, -100, 4, 5, 6, 7])
    g = warm(f, logits, labels)
    with device.launching(range(2, 7)):
        loss = g(logits, labels)
        loss.backward()
    expected = f(logits, labels)
    assert_close([loss, logits.grad], [expected, *torch.autograd.grad(expected, logits)])


@pytest.mark.parametrize("foreach", [False, True])
def test_an_optimiser_step(device, foreach):
    ours = [tensor(8, 16, grad=True), tensor(16, grad=True)]
    theirs = copy.deepcopy(ours)
    for x, y in zip(ours, theirs):
        x.grad = y.grad = tensor(*x.shape)
    first, second = (torch.optim.AdamW(each, 0.01, foreach=foreach) for each in (ours, theirs))
    first.step()
    for state in first.state.values():
        state["step"] = device.on_host(state["step"])
    step = sot.symbolic_translate(first.step)
    for _ in range(4):
        step()
    with device.launching(range(2, 9)):
        assert runs_natively(step), reasons(step)
    for _ in range(6):
        second.step()
    assert_close(ours, theirs)
    assert [x._version > 0 for x in ours] == [True, True]


def test_a_cpu_scalar_is_read_at_each_call(device):
    def f(x, scale):
        return (x * scale + 1).tanh()

    x, scale = tensor(50), device.on_host(torch.tensor(2.0))
    g = warm(f, x, scale)
    scale.fill_(-0.25)
    with device.launching(1):
        assert_close([g(x, scale)], [f(x, scale)])


def test_autocast(device):
    def f(x, weight, target):
        with torch.autocast(x.device.type, torch.bfloat16):
            return F.mse_loss(F.linear(x, weight).relu() * 2, target)

    args = tensor(6, 16), tensor(24, 16), tensor(6, 24)
    g = warm(f, *args)
    with device.launching(FEW):
        torch.testing.assert_close(g(*args), f(*args))


def test_indices(device):
    def f(table, index):
        return table[index] * 2 + 1

    args = tensor(10, 8), torch.tensor([3, -1, 0])
    g = warm(f, *args)
    with device.launching(FEW):
        assert_close([g(*args)], [f(*args)])


def test_the_profiler_has_the_device_time(device):
    args = tensor(6, 40), tensor(40)
    g = warm(activation, *args)
    with sot.profile() as profile:
        g(*args)
        g(*args)
    (kernel,) = profile.kernels
    assert (kernel.device, kernel.calls) == ("cpu" if device.name == "cpu" else "cuda", 2)
    assert kernel.time > 0
    assert kernel.bytes == 2 * 4 * (2 * 240 + 40)
    assert ("(cuda)" in str(profile)) == (device.name != "cpu")


def test_it_is_off_by_default(fibers, monkeypatch):
    monkeypatch.delenv("SOT_CUDA_KERNELS")
    args = tensor(6, 40), tensor(40)
    g = sot.symbolic_translate(activation)
    with fibers.launching(0):
        for _ in range(3):
            assert torch.equal(g(*args), activation(*args))
    assert sot.stats(g).cache_hits == 2


@pytest.mark.parametrize("options", [{"cuda_kernels": False}, {"verify": True}])
def test_options_stop_compiled_kernels(fibers, options):
    args = tensor(6, 40), tensor(40)
    g = warm(activation, *args)
    with sot.config(**options), fibers.launching(0):
        assert torch.equal(g(*args), activation(*args))


def test_each_call_takes_the_current_device_and_stream(fibers):
    args = tensor(6, 40), tensor(40)
    g = warm(activation, *args)
    fibers.claim(0, 0x6000)
    with fibers.launching(1):
        g(*args)
    fibers.claim(1, 0x7000)
    g(*args)
    with fibers.launching(1):
        assert_close([g(*args)], [activation(*args)])


def test_an_old_device_keeps_the_framework(fibers):
    fibers.claim(2)
    args = tensor(6, 40), tensor(40)
    g = sot.symbolic_translate(activation)
    with fibers.launching(0):
        for _ in range(3):
            assert torch.equal(g(*args), activation(*args))
    assert "compute capability" in reasons(g)


def test_a_capture_gets_the_kernels(fibers):
    x, bias = tensor(6, 40), tensor(40)
    g = sot.symbolic_translate(activation)
    g(x, bias)
    fibers.driver.fibersBeginCapture(ctypes.c_void_p(fibers.stream))
    try:
        with fibers.launching(1), sot.profile() as profile:
            y = g(x, bias)
    finally:
        fibers.driver.fibersEndCapture()
    x.copy_(tensor(6, 40))
    assert fibers.driver.fibersReplay() == 0
    assert_close([y], [activation(x, bias)])
    assert profile.kernels == []


def test_a_bad_index_is_an_error_of_the_device(fibers):
    def f(table, index):
        return table[index] * 2 + 1

    g = warm(f, tensor(10, 8), torch.tensor([3, 0]))
    with pytest.raises(RuntimeError, match="CUDA_ERROR_ASSERT"):
        g(tensor(10, 8), torch.tensor([3, 10]))


def test_without_memory_the_steps_run(fibers, monkeypatch):
    def fail(*args, **kwargs):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(torch, "empty_strided", fail)
    args = tensor(6, 40), tensor(40)
    g = sot.symbolic_translate(activation)
    with fibers.launching(0):
        for _ in range(3):
            assert torch.equal(g(*args), activation(*args))
    assert sot.stats(g).kernels > 0


@pytest.mark.parametrize(
    ("f", "reason"),
    [
        (lambda x, n: x @ x, "no native version"),
        (lambda x, n: x.cumsum(0), "no native version"),
        (lambda x, n: F.dropout(x), "no native version"),
        (lambda x, n: x[x > 0], "mask"),
        (lambda x, n: n // n, "no native version"),
        (lambda x, n: x.long(), "need a check"),
        (lambda x, n: (x / 3).floor(), "own rounding"),
        (lambda x, n: x + 1, "as fast"),
    ],
)
def test_what_stays_with_pytorch(fibers, f, reason):
    args = tensor(4, 4), torch.tensor([1, 2])
    g = sot.symbolic_translate(f)
    with fibers.launching(0):
        for _ in range(3):
            g(*args)
    assert reason in reasons(g)


def test_host_and_device_calls_share_no_region(fibers):
    def f(x, counts):
        counts.add_(1).mul_(2)
        return x.exp() + 1

    x, counts = tensor(8), fibers.on_host(torch.zeros(3))
    g = sot.symbolic_translate(f)
    for _ in range(3):
        g(x, counts)
    with fibers.launching(1):
        assert_close([g(x, counts)], [x.exp() + 1])
    assert counts.tolist() == [30] * 3


def test_halves_take_a_number_in_float32(fibers):
    def f(x):
        return (x - 0.1) * 1024

    x = torch.full((8,), 0.1, dtype=torch.float16)
    expected = (x.float() - 0.1).half() * 1024
    assert expected.count_nonzero() == 8
    assert torch.equal(warm(f, x)(x), expected)


def test_nothing_waits_for_the_device(gpu):
    args = tensor(6, 40, grad=True), tensor(40, grad=True)
    g = sot.symbolic_translate(activation)
    torch.cuda.set_sync_debug_mode("error")
    try:
        for _ in range(4):
            g(*args).sum().backward()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert _core.native_runs(g)[1] > 0


def test_a_side_stream_and_a_graph(gpu):
    x, bias, fresh = tensor(6, 40), tensor(40), tensor(6, 40)
    g, stream, graph = warm(activation, x, bias), torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        torch.cuda._sleep(10**8)
        late = g(x.copy_(fresh), bias)
    torch.cuda.synchronize()
    assert_close([late], [activation(fresh, bias)])
    with torch.cuda.graph(graph):
        y = g(x, bias)
    x.neg_()
    graph.replay()
    assert_close([y], [activation(x, bias)])


def test_running_out_of_memory(gpu):
    g = sot.symbolic_translate(lambda x, n: (x.expand(n) * 2).tanh())
    for n in range(10, 14):
        g(tensor(1), n)
    with pytest.raises(torch.OutOfMemoryError):
        g(tensor(1), 2**38)
