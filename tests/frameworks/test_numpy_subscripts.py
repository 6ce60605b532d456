"""Masks and arrays of indices: native, with NumPy's results, errors and warnings."""

import numpy as np
import pytest

import sot
from sot import _core
from tests.frameworks.numpy_library import NUMPY
from tests.frameworks.spec_checks import assert_same_call, lines


def arrays(seed, size=300):
    """Values, others, rows, a mask whose count changes, and indices that repeat."""
    random = np.random.default_rng(seed)
    x, y, rows = random.normal(size=size), random.normal(size=size), random.normal(size=(size, 3))
    return [x, y, rows, random.random(size) < 0.6, random.integers(-size, size, size)]


def compiled(source):
    """Return a function with these statements, and its translation once it runs natively."""
    scope = {"np": np}
    exec(f"def function(x, y, rows, m, i):\n    {source.replace(' | ', '; ')}", scope)
    function, translated = scope["function"], sot.symbolic_translate(scope["function"])
    for seed in range(3):
        assert_same_call(NUMPY, translated, function, lambda seed=seed: arrays(seed))
    return function, translated


def kernel_names(translated):
    with sot.profile() as profile:
        translated(*arrays(0))
    return str(profile)


NATIVE = lines("""
    return x[m] * 2; return x[x > 0] + 1; return x[m] * y[m]; return x[m].mean(); return x[m].var()
    return rows[m].sum(0) / len(rows[m]); return rows[rows > 0] * 2; return rows[m, 1:] * 2
    return rows.T[:, m] * 2; return x[::-1][m].max(); return x[m].argmin(); return i[m] // 3
    return np.log(x[x > 0]).sum(); return (rows[m] * x[m][:, None]).sum(); return m[x > 0] ^ True
    x[m] = y[m]; x[m] += 1; x[m] = x[m] ** 2 + y[m]; x[x > 0] = np.sqrt(x[x > 0]); x[m] = y[:1]
    rows[m] *= 2; rows[m] = x[:3]; rows[m, 0] = x[m]; rows.T[:, m] = x[m]; rows[rows < 0] *= -1
    x[m] = y[m[::-1].copy()]; i[m] = x[m] * 9; m[x > 0] = y[x > 0] < 0; x[m] = np.cumsum(y[m])
    t = x[m] * 2 | x[m] = t | return t; t = x[m] | m[:] = y > 0 | return t.sum() + x[m].sum()
    x[i] = y; x[i] = 2; x[i] += y; rows[i] = rows * 2; rows[i, i % 3] = x; rows[i] = x[:3]
    rows[i, 1] = y; x[i.reshape(-1, 3)] = y.reshape(-1, 3); m[i] = x > 0; x[i.astype("int16")] = y
    np.add.at(x, i, y); np.subtract.at(x, i, 0.5); np.add.at(rows, i, rows * 2)
    np.add.at(rows, (i, i % 3), x); t = i * 0 | np.add.at(t, i, 1) | return t
    t = x.astype("f") | np.add.at(t, i, y.astype("f")) | return t
    z = x + 1j * y | z[m] = z[m] ** 2 + x[m] | return z; z = x * 1j | z[i] = y | return z
    return np.bincount(i % 7); return np.bincount(i % 7, x, 9)
    return np.bincount(abs(i), None, 301)
""")


@pytest.mark.parametrize("source", NATIVE)
def test_any_count_is_native_without_another_recording(source):
    function, translated = compiled(source)
    before, runs = sot.stats(translated), _core.native_runs(translated)[0]
    for seed in range(3, 6):
        assert_same_call(NUMPY, translated, function, lambda seed=seed: arrays(seed))
    stats = sot.stats(translated)
    assert (stats.translations, stats.graph_breaks) == (before.translations, 0)
    assert _core.native_runs(translated)[0] >= runs + 3
    reasons = [line for line in str(sot.explain(translated)).splitlines() if "not native" in line]
    assert all("computes nothing" in line for line in reasons), reasons


@pytest.mark.parametrize(
    "source", lines("x[m] = x[m] * y[m]; return x[m].sum(); x[x > -1] = np.log(x[x > -1] + 1)")
)
def test_a_dense_selection_is_computed_in_place(source):
    assert "nonzero" not in kernel_names(compiled(source)[1])


def test_a_sparse_selection_is_gathered():
    assert "nonzero" in kernel_names(compiled("return np.sin(x[y > 1.8]).sum()")[1])


@pytest.mark.parametrize("source", lines("x[m] = np.log(y[m] ** 2); return (1 / y[m]).sum()"))
def test_only_what_is_selected_warns(source):
    function, translated = compiled(source)

    def with_zero(selected):
        x, y, rows, m, i = arrays(7)
        y[np.flatnonzero(m == selected)[-1]] = 0
        return [x, y, rows, m, i]

    runs = _core.native_runs(translated)[0]
    assert_same_call(NUMPY, translated, function, lambda: with_zero(False))
    assert _core.native_runs(translated)[0] > runs
    assert_same_call(NUMPY, translated, function, lambda: with_zero(True))
    with pytest.warns(RuntimeWarning, match="divide by zero"):
        translated(*with_zero(True))


@pytest.mark.parametrize("count", [0, 1, 2, 300])
@pytest.mark.parametrize("source", lines("x[m] += y[m]; return x[m].sum(); return rows[m] * 2"))
def test_counts_at_the_edges(source, count):
    function, translated = compiled(source)
    for _ in range(3):
        assert_same_call(
            NUMPY, translated, function, lambda: [*arrays(1)[:3], np.arange(300) < count, None]
        )


def test_any_byte_of_a_mask_is_true():
    function, translated = compiled("return x[m] * 2, x[m].sum()")
    mask = (np.arange(300) % 4 * 64).astype(np.uint8).view(bool)
    assert_same_call(NUMPY, translated, function, lambda: [*arrays(1)[:3], mask, None])


@pytest.mark.parametrize(
    ("source", "position", "error"),
    [
        ("y += 1 | x[i] = y", 300, IndexError),
        ("y += 1 | (x * 2)[i] = y", -301, IndexError),
        ("y += 1 | np.add.at(rows, (i, i % 3), y)", 300, IndexError),
        ("y += 1 | np.bincount(i + 300, minlength=600)", -301, ValueError),
        ("y += 1 | x[i > -301] = y[i < 300]", -301, ValueError),
        ("y += 1 | (x * 2)[i > -301] = y", -301, ValueError),
    ],
)
def test_an_error_comes_after_the_earlier_writes(source, position, error):
    outcomes = []
    for call in compiled(source):
        given = arrays(1)
        given[-1][200] = position
        with pytest.raises(error) as caught:
            call(*given)
        outcomes.append((str(caught.value), [array.tolist() for array in given]))
    assert outcomes[0] == outcomes[1]


def test_a_count_beyond_the_recorded_bins():
    function, translated = compiled("return np.bincount(i % 300 // 100) * 2")
    for most in (100, 200, 300):
        assert_same_call(
            NUMPY, translated, function, lambda most=most: [*arrays(1)[:4], np.arange(300) % most]
        )


def test_a_write_to_few_elements_stays_with_numpy():
    def function(x, i):
        x[i] = i * 2.0

    translated = sot.symbolic_translate(function)
    for _ in range(3):
        translated(np.zeros(100_000), np.arange(9))
    assert "a write to few elements of a large array" in str(sot.explain(translated))


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
@pytest.mark.parametrize(
    ("statement", "is_native"),
    [
        ("x[::2] = x[:8]", False),
        ("np.copyto(x[::2], x[:8])", False),
        ("x[1:9] = x[::2]", False),
        ("x[::-2] = x[:7:-1]", False),
        ("a = x.reshape(4, 4); a[1:, 3] = a[2, 1:]", False),
        ("a = x.reshape(4, 4); a[2, 1:] = a[:-1, 1]", False),
        ("x[1:] = x[:-1]", True),
        ("x[2::2] = x[:-2:2]", True),
        ("x[:] = x[::-1]", True),
        ("x[::2] = x[4:5]", True),
        ("a = x.reshape(4, 4); a[1:, 2] = a[:-1, 2]", True),
        ("a = x.reshape(4, 4); a[:] = a.T", True),
    ],
)
def test_assigning_overlapping_views(statement, is_native, dtype):
    exec(f"def f(y):\n    x = y + 1\n    {statement}\n    return x * 2", variables := {"np": np})
    translated, y = sot.symbolic_translate(variables["f"]), np.arange(16).astype(dtype)
    for _ in range(3):
        np.testing.assert_array_equal(translated(y), variables["f"](y))
    stats = sot.stats(translated)
    assert stats.native_ops == stats.ops or not is_native, sot.explain(translated)
