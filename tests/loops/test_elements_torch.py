"""Native loops over the elements of PyTorch's tensors."""

import pytest
import torch
from torch.overrides import TorchFunctionMode

from tests.loops.elements import Elements
from tests.support.loops import assert_native, check, compare, forced, runs


class TestElements(Elements):
    lib = torch
    tensor = staticmethod(torch.tensor)
    left_to_segments = ()

    def version(self, tensor):
        return tensor._version


def running_mean(x, out):
    total = 0
    for i in range(x.size(0)):
        total += x[i]
        out[i] = total / (i + 1)
    return total


def arguments():
    return torch.arange(20) ** 2, torch.zeros(20, dtype=torch.float64)


@pytest.fixture
def translated():
    function = forced(running_mean)
    compare(running_mean, function, arguments)
    assert_native(function, whole=True)
    return function


def test_functions_of_elements_are_called_from_the_loop():
    def soften(x):
        for i in range(x.numel()):
            x[i] = torch.exp(x[i] / 3) + x[i - 1].tanh()

    check(soften, torch.linspace(0, 1, 20), whole=True)


def test_the_default_dtype_is_guarded(translated):
    torch.set_default_dtype(torch.float64)
    try:
        compare(running_mean, translated, arguments)
    finally:
        torch.set_default_dtype(torch.float32)


def test_inference_tensors_are_written_only_in_inference_mode():
    translated = forced(running_mean)
    with torch.inference_mode():
        compare(running_mean, translated, arguments)
        assert translated(*arguments()).is_inference()
        made = arguments()
    assert_native(translated, whole=True)
    with pytest.raises(RuntimeError, match="inference"):
        translated(*made)


def test_a_function_mode_sees_every_call(translated):
    class Names(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            seen[-1].append(function.__name__)
            return function(*args, **(kwargs or {}))

    seen = []
    for function in (running_mean, translated):
        given = arguments()
        seen.append([])
        with Names():
            function(*given)
    assert seen[0] == seen[1]


class Tagged(torch.Tensor):
    pass


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x.as_subclass(Tagged),
        lambda x: x.double().requires_grad_(),
        lambda x: torch.complex(x.double(), x.double()).conj().imag,
        torch.Tensor.bfloat16,
    ],
)
def test_a_tensor_that_is_not_plain_stays_with_the_framework(translated, change):
    before, (x, out) = runs(translated), arguments()
    got, want = translated(change(x), out), running_mean(change(x), arguments()[1])
    assert (type(got), got.requires_grad, got.item()) == (
        type(want),
        want.requires_grad,
        want.item(),
    )
    assert runs(translated) == before


def test_a_write_spoils_the_backward_pass_that_needs_the_tensor():
    def clear(x):
        for i in range(20):
            if i > 10:
                x[i] = 0

    translated = forced(clear)
    for _ in range(2):
        x = torch.ones(20)
        loss = (torch.ones(20, requires_grad=True) * x).sum()
        translated(x)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()
    assert_native(translated)


def test_a_generator_gives_a_tensor_other_memory():
    def grow(x):
        for size in range(1, 40):
            yield x.resize_(1000 * size).fill_(1) is x and size

    def mark(x):
        for size in grow(x):
            x[size] = x[0] + size

    check(mark, torch.ones(4))
