"""A call that stays with NumPy says why, and its neighbours are native."""

import signal

import numpy as np
import pytest

import sot
from sot._frameworks.lowering import matrices
from sot._frameworks.numpy import ufuncs
from tests.frameworks.reasons import reasons

X = np.linspace(1, 2, 12).reshape(3, 4)


@pytest.mark.parametrize(
    ("source", "name", "reason"),
    [
        ("np.sort(y)", "sort", "no native version for this call, dtype or device"),
        ("np.linalg.norm(y, 1)", "norm", "a matrix norm"),
        ("np.linalg.norm(y, 3, 1)", "norm", "this order of norm"),
        ("y.sum(0, initial=1)", "sum", "the argument 'initial'"),
        ("np.dot(x.T, b=y)", "dot", "the argument 'b', passed by keyword"),
        ("np.var(y, 0, np.float64, None)", "var", "the last 2 of its positional arguments"),
        ("np.sum([y, x], 0)", "sum", "a Python list in place of a tensor"),
        ("np.dot(y, 2.0)", "dot", "a Python float in place of a tensor"),
        ("y.max().sum(axis=0)", "sum", "an axis of a 0-d tensor"),
        ("np.diff(y > 3)", "diff", "sub: does not take bool"),
        ("np.floor(np.exp(x))", "exp", "needs the framework's own rounding"),
    ],
)
def test_the_reason_is_at_the_call_that_caused_it(source, name, reason):
    function = eval(f"lambda x: (y := x * 2, ({source}) + 1)[1]", {"np": np})
    [(found, why)] = reasons(function, X)
    assert found == name
    assert why.endswith(reason)


@pytest.mark.parametrize(
    "call", ["cumsum(x", "sum(x, 0", "clip(x, 0, 1", "exp(x", "add.reduce(x", "add.accumulate(x"]
)
def test_out_may_be_none(call):
    assert reasons(eval(f"lambda x: np.{call}, out=None) + 1", {"np": np}), X) == []


def test_a_lone_long_operation_and_a_lone_view():
    assert reasons(lambda x: (x + 1).T, np.ones((1024, 1024))) == [
        ("add", "the framework is as fast, with so little to fuse"),
        ("T", "it computes nothing, and is in no region"),
    ]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "source",
    [
        "x.T @ x",
        "np.dot(x, x.T)",
        "x[None] @ x.T[None]",
        "(y := x * 2).T @ y",
        "x[8:].T @ (np.sort(x), x[8:])[1]",
    ],
)
def test_a_large_matrix_times_its_transpose_stays_with_blas(source, dtype):
    found = reasons(eval(f"lambda x: ({source}) + 1", {"np": np}), np.ones((600, 600), dtype))
    assert [why for name, why in found if name in {"matmul", "dot"}] == [matrices.SLOWER]


@pytest.mark.parametrize("columns", [8, 20])
@pytest.mark.parametrize("multiply", [lambda x, w: x @ w, lambda x, w: x.dot(w)])
def test_short_rows_times_a_vector_are_native_only_with_more_to_fuse(columns, multiply):
    x, w = np.ones((20_000, columns)), np.ones(columns)
    [(_, why)] = reasons(multiply, x, w)
    assert why == "the framework is as fast, with so little to fuse"
    assert reasons(lambda x, w: multiply(x * 2, w), x, w) == []


def test_a_narrow_complex_matrix_is_transposed_by_numpy():
    narrow, square = np.ones((65536, 8), complex), np.ones((512, 512), complex)
    assert "copy" in dict(reasons(lambda z: z.T.copy(), narrow))
    assert reasons(lambda z: z.T.copy(), square) == []


def break_lowering(monkeypatch, broken):
    compute = ufuncs.compute
    monkeypatch.setattr(
        ufuncs, "compute", lambda b, op, *x: broken(b, *x) if op == "cos" else compute(b, op, *x)
    )


def wrong_arity(b, x):
    return ufuncs.convert(b, x)


@pytest.mark.parametrize(
    ("broken", "error"),
    [
        (lambda b, x: {}["cos"], "KeyError"),
        (lambda b, x: int("cos"), "ValueError"),
        (lambda b, x: x.cos(), "AttributeError"),
        (lambda b, x: b.copy(x, x), "TypeError"),
        (wrong_arity, "TypeError"),
    ],
)
def test_any_other_error_is_a_fault(monkeypatch, broken, error):
    break_lowering(monkeypatch, broken)
    with pytest.warns(RuntimeWarning, match=f"internal fault.*{error} in a lowering at {__file__}"):
        [(name, reason)] = reasons(lambda x: np.cos(x * 2) + 1, X)
    assert name == "cos"
    assert reason.startswith(f"an internal fault: {error}")


@pytest.mark.parametrize(
    ("broken", "reason"),
    [
        (lambda b, x: b.to(x, "float32"), "its native result would have another dtype"),
        (lambda b, x: b.permute(x, [1, 0]), "its native result would have another shape"),
        (lambda b, x: (x, x), "its native version would give other results"),
    ],
)
def test_a_result_that_disagrees_is_not_used(monkeypatch, broken, reason):
    break_lowering(monkeypatch, broken)
    assert reasons(lambda x: np.cos(x * 2) + 1, X) == [("cos", reason)]


def test_an_interruption_reaches_the_caller(monkeypatch, request):
    # A shell starts background jobs with this signal ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    break_lowering(monkeypatch, lambda b, x: signal.raise_signal(signal.SIGINT))
    translated = sot.symbolic_translate(lambda x: np.cos(x * 2) + 1)
    with pytest.raises(KeyboardInterrupt):
        [translated(X) for _ in range(3)]
