"""`to_onnx` with NumPy. Each model runs in ONNX Runtime at sizes that were not recorded."""

import errno
import math
import os
import sys

import numpy as np
import pytest

import sot
from tests.export.samples import (
    SAMPLES,
    Counting,
    arrays,
    assert_close,
    onnx_runner,
    program_of,
    writes,
)

pytestmark = pytest.mark.one_python

SPECIAL = [0.0, -0.0, 1e-9, -1e-9, 0.3, -0.7, 1.0, -1.0, 2.5, -3.5, 40.0, np.inf, -np.inf, np.nan]


def changing(function):
    return program_of(function, arrays(4), arrays(5))


def large_matmuls(x, y):
    return np.tensordot(x, y, ([1], [1])), np.inner(x, y[0]), x[None] @ y.T


def stores(x, y):
    z = x * 2
    z[z > 1] = 0
    z[np.arange(len(x)), y.argmax(1)] = 5
    counts = np.zeros(6)
    np.add.at(counts, x.argmin(1), y[:, 0])
    return z, counts, np.cumsum(y, 0), np.pad(x, 1, "reflect"), np.roll(y, 1, 1) * np.hanning(6)


def python_numbers(x, y):
    rows = len(x)
    return x / math.sqrt(rows) + (rows / 2) ** 2, y[: int(rows * 0.5)] * (rows // 3)


@pytest.mark.parametrize(
    "function", [*(f for f in SAMPLES if f is not writes), large_matmuls, stores, python_numbers]
)
def test_a_function_runs_at_other_sizes(function, tmp_path):
    fixed = onnx_runner(program_of(function, arrays(4)), tmp_path)
    assert_close(fixed(*arrays(4)), function(*arrays(4)))
    run = onnx_runner(changing(function), tmp_path)
    for rows in (2, 9, 300):
        assert_close(run(*arrays(rows)), function(*arrays(rows)))


def check_ufuncs(names, x, y, folder):
    ufuncs = [getattr(np, name) for name in names.split()]

    def apply_all(x, y):
        return [ufunc(*(x, y)[: ufunc.nin]) for ufunc in ufuncs]

    harmless = [np.full_like(x, 0.5 if x.dtype.kind == "f" else 1), np.ones_like(y)]
    run = onnx_runner(program_of(apply_all, harmless), folder)
    with np.errstate(all="ignore"):
        expected = apply_all(x, y)
    tolerance = {"float16": 1e-3, "float32": 1e-5}.get(x.dtype.name, 1e-12)
    for ufunc, got, want in zip(ufuncs, run(x, y), expected, strict=True):
        assert got.dtype == want.dtype, ufunc
        if want.dtype.kind == "f":
            np.testing.assert_allclose(got, want, rtol=tolerance, err_msg=str(ufunc))
        else:
            np.testing.assert_array_equal(got, want, err_msg=str(ufunc))


def all_pairs(values, dtype):
    return [grid.ravel() for grid in np.meshgrid(*[np.array(values, dtype)] * 2)]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_ufuncs_of_floats(dtype, tmp_path):
    names = """
        add subtract multiply divide floor_divide remainder fmod power minimum maximum fmin fmax
        equal not_equal less less_equal greater greater_equal isnan isinf isfinite negative
        absolute sign copysign floor ceil trunc rint sqrt cbrt exp exp2 expm1 log log2 log10 log1p
        sin cos tan sinh cosh tanh hypot
    """
    if dtype != "float64":
        names += "arcsin arccos arctan arcsinh arctanh arctan2"
    check_ufuncs(names, *all_pairs(SPECIAL, dtype), tmp_path)


@pytest.mark.parametrize("dtype", [f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)])
def test_ufuncs_of_integers(dtype, tmp_path):
    names = """
        add subtract multiply minimum maximum equal less negative
        absolute sign bitwise_and bitwise_or bitwise_xor invert left_shift right_shift
    """
    limits = np.iinfo(dtype)
    values = [0, 1, 2, 7, 70, limits.max - 1, limits.max // 2 + 1, limits.min + 1]
    x, y = all_pairs(values + [-1, -7] * (limits.min < 0), dtype)
    check_ufuncs(names, x, y, tmp_path)
    check_ufuncs("floor_divide remainder fmod", x[y != 0], y[y != 0], tmp_path)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "int64", "float32"])
def test_reductions_and_selections_of_any_dtype(dtype, tmp_path):
    def f(x):
        return x.sum(1), x.max(0), x.argmax(1), x.all(), np.where(x > x[0], x, x[0]), x.mean()

    x = np.random.default_rng(0).integers(0, 9, (5, 7)).astype(dtype)
    assert_close(onnx_runner(program_of(f, [x]), tmp_path)(x), f(x), 1e-6)


def test_values_are_stored_through_a_mask(tmp_path):
    def f(x, values):
        y = x * 2
        y[x > 0] = values
        return y

    *calls, last = (
        [np.arange(-size, 2.0 * size), -np.arange(2.0 * size - 1)] for size in (3, 4, 9)
    )
    assert_close(onnx_runner(program_of(f, *calls), tmp_path)(*last), [f(*last)])


def test_a_function_that_runtimes_lack_in_float64_warns(tmp_path):
    program = changing(lambda x, y: np.arctan(x) + y)
    with pytest.warns(RuntimeWarning, match=r"`arctan` at .*test_onnx.py:\d+ in float32"):
        run = onnx_runner(program, tmp_path)
    x, y = arrays(7)
    assert_close(run(x, y), [np.arctan(x) + y], 1e-6)


def test_numbers_that_change_are_inputs_and_their_guards_are_checked(tmp_path):
    def f(x, count, scale):
        return x * (scale / 2) + count if scale > 0.1 else x

    x = arrays()[0]
    run = onnx_runner(program_of(f, [x, 2, 0.5], [x, 3, 0.7]), tmp_path)
    assert_close(run(x, 7, 0.9), [f(x, 7, 0.9)])
    with pytest.raises(Exception, match="`gt` must give True"):
        run(x, 7, 0.01)


def test_sizes_that_would_take_another_branch_fail_the_run(tmp_path):
    run = onnx_runner(changing(lambda x, y: x + y if len(x) > 3 else x - y), tmp_path)
    with pytest.raises(Exception, match=r"the program assumes x.shape\[0\] - 4 >= 0"):
        run(*arrays(3))
    with pytest.raises(Exception, match=r"an input must have the sizes \[x.shape\[0\], 6\]"):
        run(arrays(7)[0], arrays(6)[0])


def test_sizes_that_agreed_by_chance_warn_until_another_call_parts_them(tmp_path):
    def f(x):
        halved = np.exp(x[:, ::2])
        return halved / halved.shape[1]

    calls = [np.ones((2, 10))], [np.ones((4, 8))], [np.ones((3, 14))]
    with pytest.warns(RuntimeWarning, match="only some sizes: the result of .* by chance"):
        run = onnx_runner(program_of(f, *calls[:2]), tmp_path)
    x = np.ones((5, 22))
    with pytest.raises(Exception, match=r"must have the size x.shape\[0\]"):
        run(x)
    assert_close(onnx_runner(program_of(f, *calls), tmp_path)(x), [f(x)])


def test_a_guard_on_what_is_no_input_is_refused(tmp_path):
    def f(x, least):
        return x * 2 if least < len(x) else x

    program = program_of(f, [np.ones(7), 2], [np.ones(8), 3])
    with pytest.raises(NotImplementedError, match=r"the guard `.*`: it reads least, which"):
        program.to_onnx(tmp_path / "model.onnx")


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x, y: np.linalg.svd(x)[1], "`svd` at LINE.*no counterpart"),
        (lambda x, y: np.cumprod(x + y, 0) + 1, "`cumprod` at LINE.*ONNX has no `cumprod`"),
        (lambda x, y: x[x > 0], "`getitem` at LINE.*a size that depends on the data"),
        (lambda x, y: np.bincount(x.argmax(1)), "`bincount` at LINE.*depends on the data"),
        (lambda x, y: x + np.random.rand(6), "`RandomState.rand` at LINE.*random"),
        (lambda x, y: abs(x + 1j * y), "`mul` at LINE.*complex numbers"),
        (lambda x, y: np.add(x, 1, out=y[:]), "`add` at LINE.*it writes to y"),
        (lambda x, y: (x + y, None)[1], "`add` at LINE.*returns nothing"),
        (lambda x, y: x * 2 if (x + y).any() else y, "a part of a function.*graph break at LINE"),
    ],
)
def test_a_refusal_names_the_line_and_keeps_the_old_file(function, message, tmp_path):
    translated, file = sot.symbolic_translate(function), tmp_path / "model.onnx"
    translated(*arrays())
    file.write_bytes(b"old")
    programs = sot.explain(translated).programs
    assert programs
    for program in programs:
        line = f".*test_onnx.py:{function.__code__.co_firstlineno}"
        with pytest.raises(NotImplementedError, match=message.replace("LINE", line)):
            program.to_onnx(file)
    assert (list(tmp_path.iterdir()), file.read_bytes()) == ([file], b"old")


def test_the_work_around_a_native_loop_is_refused(tmp_path):
    def f(x):
        y = np.exp(x)
        for i in range(1, len(y)):
            y[i] += y[i - 1]
        return y * 2

    translated = sot.symbolic_translate(f)
    for _ in range(3):
        translated(np.zeros(5000))
    programs = sot.explain(translated).programs
    assert programs
    for program in programs:
        with pytest.raises(NotImplementedError, match=r"native loop at .*test_onnx.py:\d+"):
            program.to_onnx(tmp_path / "model.onnx")


def test_a_backend_can_run_its_programs_in_onnx_runtime(tmp_path):
    def f(x, y):
        z = np.tanh(x) * y
        return z.sum(0) if z.any() else z

    backend = Counting(lambda program: onnx_runner(program, tmp_path))
    translated = sot.symbolic_translate(f, backend=backend)
    for rows in (4, 4, 5, 6):
        assert_close([translated(*arrays(rows))], [f(*arrays(rows))])
    assert backend.calls > 0


def test_paths(tmp_path, monkeypatch):
    program = changing(large_matmuls)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    model = program.to_onnx("~/new/folder/model.onnx").read_bytes()
    assert (tmp_path / "new/folder/model.onnx").read_bytes() == model
    # The format does not follow from the suffix, and a link stays a link.
    (tmp_path / "link").symlink_to("model.json")
    assert program.to_onnx("link") == tmp_path / "model.json"
    assert (tmp_path / "link").read_bytes() == model

    for folder in ("new", "missing/", ""):
        with pytest.raises(IsADirectoryError, match="names a folder"):
            program.to_onnx(folder)
    with pytest.raises(NotADirectoryError, match=r"model\.json/a/model\.onnx"):
        program.to_onnx("model.json/a/model.onnx")
    os.mkfifo("pipe")
    with pytest.raises(OSError, match="not a regular file"):
        program.to_onnx("pipe")


def test_a_failed_write_keeps_the_old_file(tmp_path, monkeypatch):
    def fill_disk(model, file, *args, **kwargs):
        file.write_bytes(b"half")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    file = tmp_path / "model.onnx"
    file.write_bytes(b"old")
    monkeypatch.setattr("onnx.save_model", fill_disk)
    with pytest.raises(OSError, match=r"No space left on device: .*model\.onnx"):
        changing(large_matmuls).to_onnx(file)
    assert (list(tmp_path.iterdir()), file.read_bytes()) == ([file], b"old")


def test_large_weights_go_into_a_file_of_their_own(tmp_path, monkeypatch):
    weights = np.random.default_rng(0).normal(size=(6, 400))
    program = changing(lambda x, y: (x + y) @ weights)
    monkeypatch.setattr("sot._program.onnx_model.MOST_INLINE_BYTES", 1000)
    x, y = arrays(3)
    for _ in range(2):
        assert_close(onnx_runner(program, tmp_path)(x, y), [(x + y) @ weights])
        assert {file.name for file in tmp_path.iterdir()} == {"model.onnx", "model.onnx.data"}
        assert (tmp_path / "model.onnx.data").stat().st_size == weights.nbytes


def test_a_missing_package_is_named(tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "sot._program.onnx_model", raising=False)
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ModuleNotFoundError, match="pip install onnx"):
        changing(large_matmuls).to_onnx(tmp_path / "model.onnx")
