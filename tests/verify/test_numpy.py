import warnings

import numpy as np
import pytest

import sot
from sot._frameworks.lowering import shapes
from sot._frameworks.numpy import complex_ufuncs, ufuncs
from sot._verify.comparison import same_layout
from sot._verify.tensors import Layout
from tests.verify.verifying import place_of, reports, swap_op


def normal(*shape, dtype="float32"):
    return np.random.default_rng(0).standard_normal(shape).astype(dtype)


def test_the_first_wrong_op_is_named_once(monkeypatch):
    def f(x, y):
        a = np.exp(x * 0.5) + y
        b = np.cos(a.T)
        return np.cos(b * 2).sum(0)

    swap_op(monkeypatch, ufuncs, "cos", "sin")
    makers = [lambda n=n: (normal(n, 5), normal(5)) for n in (3, 4, 6)]
    (text,) = reports(monkeypatch, f, *makers)
    assert text.startswith("sot: native code disagrees with numpy at cos(x0)\n")
    assert place_of(f, "b =") + "    b = np.cos(a.T)\n" in text
    assert "x0: float32[5, 6] strides (1, 5)\n" in text
    assert "op 5 of 8 in its region" in text
    for fact in (sot.__version__, f"numpy {np.__version__}", "Python 3.", "kernels for "):
        assert fact in text


def test_the_worst_element_is_given_with_both_values(monkeypatch):
    def f(x):
        return np.floor(x) * 2

    swap_op(monkeypatch, ufuncs, "floor", "neg")
    (text,) = reports(monkeypatch, f, lambda: (np.array([[0.0, 1.5], [7.5, 0.0]]),))
    assert "the result, float64[2, 2] strides (2, 1), differs in 2 of 4 elements" in text
    assert "the worst is [1, 0]: numpy gives 7.0, native code -7.5" in text


def test_a_fault_that_shows_only_at_a_tie(monkeypatch):
    def f(x, y):
        return np.where(x >= y, np.exp(x), 0)

    swap_op(monkeypatch, ufuncs, "ge", "gt")
    (text,) = reports(monkeypatch, f, lambda: (np.arange(9.0), np.full(9, 4.0)))
    assert "the worst is [4]: numpy gives True, native code False" in text


def test_a_small_error_is_found(monkeypatch):
    def f(x):
        return np.tanh(x) * 3 + 1

    compute = ufuncs.compute

    def inexact(b, op, *args):
        return compute(b, op, *args) * 1.0002 if op == "tanh" else compute(b, op, *args)

    monkeypatch.setattr(ufuncs, "compute", inexact)
    (text,) = reports(monkeypatch, f, lambda: (normal(40),))
    assert "at tanh(x0)" in text


def test_a_wrong_view_is_blamed_rather_than_its_reader(monkeypatch):
    def f(x):
        return np.swapaxes(x + 1, 0, 1) * 2

    monkeypatch.setattr(shapes, "axis_of", lambda axis, rank: 0)
    (text,) = reports(monkeypatch, f, lambda: (normal(4, 4),))
    assert "at swapaxes(x0, 0, 1)" in text


def test_a_wrong_write_is_found_and_never_happens(monkeypatch):
    def f(x, y):
        x[::-2] += 1
        x[1:] -= y
        x *= 3

    swap_op(monkeypatch, ufuncs, "sub", "add")
    (text,) = reports(monkeypatch, f, lambda: (np.arange(18)[::-2], np.arange(8)))
    assert place_of(f, "-= y") in text
    assert "x0: int64[8] strides (-2,)" in text


def test_a_missing_warning_is_a_mismatch(monkeypatch):
    def f(x):
        return np.sqrt(x) + 1

    swap_op(monkeypatch, ufuncs, "sqrt", "abs")
    texts = reports(monkeypatch, f, lambda: (-np.ones(4),))
    (text,) = (text for text in texts if text.startswith("sot"))
    assert "numpy raises or warns of FloatingPointError('invalid value encountered in sqrt" in text


def test_a_long_region_is_searched_in_blocks(monkeypatch):
    def f(x):
        for step in range(70):
            x = x ^ 5 if step == 8 else x + step
        return x

    swap_op(monkeypatch, ufuncs, "xor", "or")
    (text,) = reports(monkeypatch, f, lambda: (np.arange(16),))
    assert "op 9 of 70" in text


def test_an_error_filter_makes_it_fatal(monkeypatch):
    @sot.symbolic_translate
    def f(x):
        x += np.cos(x)

    swap_op(monkeypatch, ufuncs, "cos", "sin")
    x = np.zeros(4)
    with sot.config(verify=True), warnings.catch_warnings():
        warnings.simplefilter("error")
        f(np.zeros(4))
        with pytest.raises(RuntimeWarning, match="disagrees"):
            f(x)
    assert not x.any()


def test_it_can_be_switched_on_and_off_after_compiling(monkeypatch):
    swap_op(monkeypatch, ufuncs, "cos", "sin")
    f = sot.symbolic_translate(lambda x: np.cos(x) * 2)
    x = np.zeros(4)
    assert [f(x)[0], f(x)[0]] == [2, 0]
    with sot.config(verify=True), pytest.warns(RuntimeWarning, match="disagrees"):
        assert f(x)[0] == 2
    assert f(x)[0] == 0


def test_layouts_differ_in_all_but_unused_strides():
    layout = Layout("float32", (1, 3), (3, 1))
    assert same_layout(layout, layout._replace(strides=(1, 1)), strides=True)
    for change in ({"dtype": "int32"}, {"shape": (3,)}, {"strides": (3, 2)}):
        assert not same_layout(layout, layout._replace(**change), strides=True)


def test_no_number_is_drawn_twice(monkeypatch):
    def f(x, seed):
        random = np.random.default_rng(seed)
        return np.exp(x) + random.standard_normal(4) * 2, random.standard_normal(2)

    assert reports(monkeypatch, f, lambda: (normal(4), 1)) == []


def cancelling(x):
    y = np.exp(x)
    return (y - y.mean(0)).sum(0), np.tanh(x) * np.cosh(x) - np.sinh(x)


def jumping(x):
    nearly = np.log(np.exp(np.rint(x * 4)))
    return np.floor(nearly), nearly >= np.rint(x * 4), np.sign(nearly - np.rint(x * 4))


def long_sums(x):
    return (x * 0 + 0.1).sum(0), (x * 2).sum()


def special(x):
    with np.errstate(all="ignore"):
        return inner_special(x)


def inner_special(x):
    y = np.log(x) / np.floor(x) + np.exp(x * 60)
    return y, (y - y).max(0)


def writing(x):
    out = np.empty_like(x)
    x[1:] += x[:-1]
    x *= 0.1
    np.exp(x[0], out=out[0])
    out[1:] = x[1:]
    return out.T, x.sum() > 0


@pytest.mark.parametrize(
    ("function", "dtype"),
    [
        (cancelling, "float32"),
        (cancelling, "float64"),
        (jumping, "float32"),
        (jumping, "float16"),
        (long_sums, "float32"),
        (special, "float32"),
        (writing, "float64"),
    ],
)
def test_right_programs_are_silent(monkeypatch, function, dtype):
    rows = (20_000,) if function is long_sums else (30, 41, 52)
    makers = [lambda n=n: (normal(n, 7, dtype=dtype) / 2,) for n in rows]
    assert reports(monkeypatch, function, *makers) == []


def test_a_tensor_that_is_stored_midway_raises_no_alarm():
    def fill(record, x):
        record["first"] = x * 2
        record["second"] = x + 1
        return x * 3

    translated = sot.symbolic_translate(fill)
    with sot.config(verify=True), warnings.catch_warnings(action="error"):
        for _ in range(4):
            translated(record := {}, np.ones(3))
    assert record["first"][0] == 2
    assert sot.stats(translated).native_ops == 3


@pytest.mark.parametrize(
    ("dtype", "is_faulty"), [("complex64", False), ("complex128", False), ("complex128", True)]
)
def test_complex_numbers(monkeypatch, dtype, is_faulty):
    def f(z, c):
        z[1:] *= np.exp(z[:-1] * c)
        w = np.log(z * z.conj() + 1j) / z.sum()
        return w.imag, np.sqrt(w) - np.cos(z), np.vdot(z, w)

    if is_faulty:
        monkeypatch.setattr(complex_ufuncs, "_hyperbolic", lambda b, x, y, *names: (y, x))
    z = (normal(40) + 1j * normal(40)[::-1]).astype(dtype)
    found = reports(monkeypatch, f, *(lambda c=c: (z.copy(), c) for c in (0.5j, 1 - 0.25j)))
    assert {text.partition("(")[0] for text in found} == (
        {"sot: native code disagrees with numpy at cos"} if is_faulty else set()
    )
