"""Matmul, convolution and attention in float16 and bfloat16."""

import pytest
import torch
from torch.nn import functional

import sot
from sot._frameworks.torch import halves
from tests.frameworks.matmuls import TILED, check, whole

attend = functional.scaled_dot_product_attention


@pytest.fixture(autouse=True)
def _without_amx(monkeypatch):
    monkeypatch.setattr(halves, "ON_TILES", [])


@pytest.fixture(params=[torch.float16, torch.bfloat16], ids=str)
def dtype(request):
    return request.param


def integers(dtype, *shapes):
    return tuple(torch.from_numpy(whole(*shape)).to(dtype) for shape in shapes)


def normals(dtype, *shapes):
    generator = torch.Generator().manual_seed(0)
    return tuple(torch.randn(shape, generator=generator).to(dtype) for shape in shapes)


def check_rounded_once(function, arguments, slack):
    """Compare with float64, which PyTorch's own kernels miss by more than one rounding."""
    translated = sot.symbolic_translate(function)
    for _ in range(3):
        actual = translated(*arguments)
    stats, expected = sot.stats(translated), function(*arguments)
    assert stats.native_ops == stats.ops or not TILED
    assert (actual.dtype, actual.stride()) == (expected.dtype, expected.stride())
    if TILED:
        exact = function(*(x.double() if x.is_floating_point() else x for x in arguments))
        half_unit = torch.finfo(actual.dtype).eps / 2
        torch.testing.assert_close(actual.double(), exact, rtol=half_unit, atol=slack)


def test_a_layer_is_native_at_changing_sizes(dtype):
    weights = integers(dtype, (300, 130), (300,))
    rows = [integers(dtype, (2, count, 130)) for count in (8, 17, 70, 2)]
    check(lambda x, w, b: functional.linear(x, w, b).relu(), *[x + weights for x in rows])


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (functional.linear, [(40, 201), (70, 201), (70,)]),
        (functional.linear, [(3, 400), (500, 400)]),
        (torch.matmul, [(1, 400), (400, 500)]),
        (lambda x, y: x.mT @ y, [(3, 90, 33), (3, 90, 50)]),
        (lambda x, y, z: torch.addmm(x, y, z, beta=0.5, alpha=3), [(50,), (40, 77), (77, 50)]),
        (lambda *a: torch.einsum("bqd,bkd->kbq", *a), [(2, 40, 64), (2, 50, 64)]),
        (torch.baddbmm, [(2, 1, 50), (2, 40, 64), (2, 64, 50)]),
        (lambda *a: functional.conv2d(*a, padding=1), [(1, 48, 16, 16), (48, 48, 3, 3), (48,)]),
        (lambda *a: functional.conv2d(*a, stride=2), [(2, 3, 30, 31), (20, 3, 5, 5), (20,)]),
        (lambda *a: functional.conv2d(*a, groups=24), [(2, 24, 19, 19), (24, 1, 3, 3)]),
        (functional.conv1d, [(2, 65, 50), (33, 65, 1)]),
    ],
)
def test_sums_are_rounded_once(dtype, function, shapes):
    def call(*arguments):
        return function(*arguments)

    check_rounded_once(call, normals(dtype, *shapes), 1e-4)


@pytest.mark.parametrize(
    "function",
    [
        lambda q, k, v, mask: attend(q, k, v, is_causal=True, enable_gqa=True),
        lambda q, k, v, mask: attend(q[:, :2], k, v, mask, scale=0.3),
        lambda q, k, v, mask: attend(q[:, :2], k, v, mask > 0),
    ],
)
def test_attention_is_rounded_once(dtype, function):
    shapes = (1, 4, 50, 32), (1, 2, 150, 32), (1, 2, 150, 32), (50, 150)
    check_rounded_once(function, normals(dtype, *shapes), 1e-5)


def test_one_query_attends_in_loops(dtype):
    arguments = normals(dtype, (1, 4, 1, 32), (1, 2, 150, 32), (1, 2, 150, 32))
    translated = sot.symbolic_translate(lambda q, k, v: attend(q, k, v, enable_gqa=True))
    exact = attend(*(x.double() for x in arguments), enable_gqa=True)
    for _ in range(3):
        actual = translated(*arguments)
    torch.testing.assert_close(actual.double(), exact, rtol=torch.finfo(dtype).eps / 2, atol=1e-5)
    assert sot.stats(translated).native_ops == 1


def test_results_do_not_depend_on_the_threads(dtype):
    arguments = normals(dtype, (200, 1300), (500, 1300))
    translated = sot.symbolic_translate(lambda x, w: functional.linear(x, w) * 2)
    before, results = torch.get_num_threads(), []
    try:
        for threads in (1, 1, 2, 3):
            torch.set_num_threads(threads)
            results.append(translated(*arguments))
    finally:
        torch.set_num_threads(before)
    assert sot.stats(translated).native_ops == (2 if TILED else 1)
    assert not TILED or all(torch.equal(results[1], other) for other in results[2:])


def test_infinities_are_pytorchs(dtype):
    x, w = integers(dtype, (40, 64), (70, 64))
    x[3, 5] = torch.inf
    translated = sot.symbolic_translate(lambda x, w: functional.linear(x, w) * 2)
    for _ in range(3):
        expected = functional.linear(x, w) * 2
        torch.testing.assert_close(translated(x, w), expected, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize(("terms", "native"), [(16, False), (512, True)])
def test_pairs_keep_large_results_of_few_terms(monkeypatch, terms, native):
    monkeypatch.setattr(halves, "IN_PAIRS", ["bfloat16"])
    arguments = integers(torch.bfloat16, (520, terms), (terms, 520))
    check(lambda x, w: (x @ w).relu(), arguments, native=native)


@pytest.mark.parametrize("pairs", [[], ["bfloat16"]])
def test_pairs_keep_images_whose_channels_are_last(monkeypatch, pairs):
    monkeypatch.setattr(halves, "IN_PAIRS", pairs)
    x, w = integers(torch.bfloat16, (2, 8, 20, 20), (16, 8, 3, 3))
    arguments = x.contiguous(memory_format=torch.channels_last), w
    check(lambda x, w: functional.conv2d(x, w).relu(), arguments, native=not pairs)


def test_amx_keeps_large_matmuls(monkeypatch):
    monkeypatch.setattr(halves, "ON_TILES", ["bfloat16"])
    check(lambda x, w: (x @ w).relu(), integers(torch.bfloat16, (40, 64), (64, 70)), native=False)
