"""SOT_EXPORT, on NumPy."""

import os
import subprocess
import sys

import numpy as np
import pytest

import sot
from tests.export.samples import SAMPLES, WEIGHTS, arrays, assert_close, exported, products


@pytest.mark.parametrize("function", SAMPLES)
def test_each_file_computes_its_subgraph(function, tmp_path):
    fixed, changing = exported(tmp_path, function, arrays(4), arrays(5))
    weights = [WEIGHTS] * (function is products)
    assert_close(fixed["program"](*arrays(4), *weights), function(*arrays(4)))
    assert_close(changing["program"](*arrays(9), *weights), function(*arrays(9)))


def test_constants_scalars_and_generators_are_spelt(tmp_path):
    def f(x, rate, count, random):
        y = np.add.reduce(x[..., ::2], axis=0, dtype=np.dtype("float32")) * (rate / 2)
        y = np.clip(y, -np.inf, np.float32(2)) + (-1) ** np.arange(3) * 1j
        return y[: count // 2] + random.normal(size=1), np.linalg.inv(np.eye(count)).T

    calls = [(arrays()[0], n / 3, n, np.random.default_rng()) for n in (4, 5)]
    program = exported(tmp_path, f, *calls)[-1]["program"]
    ours, eager = ((arrays()[0], 0.75, 6, np.random.default_rng(0)) for _ in range(2))
    assert_close(program(*ours), f(*eager))


def test_complex_arrays_and_a_complex_number_that_changes(tmp_path):
    def f(x, c):
        z = np.exp(x * (c / 2)) * c.imag
        z.real = x
        return z.conj(), z.imag

    x = arrays()[0]
    program = exported(tmp_path, f, (x, 1j), (x, 2 + 3j))[-1]["program"]
    for ours, eager in zip(program(x, 0.5 - 1j), f(x, 0.5 - 1j), strict=True):
        np.testing.assert_array_equal(ours, eager)


def test_sizes_are_computed_with_their_precedence(tmp_path):
    def f(x, y):
        rows = x.shape[0]
        return (
            x[: (rows - 1) // 2] * (7 - 2 * (rows % 3)),
            y[: min(rows, 7)] * (rows * rows - rows),
        )

    changing = exported(tmp_path, f, arrays(4), arrays(5))[-1]["program"]
    assert_close(changing(*arrays(6)), f(*arrays(6)))


def test_a_tuple_inside_an_index_lists_positions(tmp_path):
    def f(x, y):
        z = x * y
        z[(0, 1), (2, 0)] = 0
        return z[:, (0, 2)], z[(1, 3), 1:]

    (script,) = exported(tmp_path, f, arrays())
    assert_close(script["program"](*arrays()), f(*arrays()))


def test_the_variable_gives_files_that_run_without_sot(tmp_path):
    code = """if True:
        import numpy as np, sot

        @sot.symbolic_translate
        def step(x, index):
            y = np.sqrt(x)[index]
            return y * 2 if y.sum() > 0 else y

        step(np.linspace(1, 2, 5000), np.array([4999]))
    """
    folder = tmp_path / "new" / "folder"
    subprocess.run(
        [sys.executable, "-c", code], env=os.environ | {"SOT_EXPORT": folder}, check=True
    )
    assert sorted(file.name for file in folder.iterdir()) == ["step_0.py", "step_1.py"]
    command = [sys.executable, "-I", "-W", "error", folder / "step_1.py"]
    assert subprocess.check_output(command, text=True) == "output 0: [2.82842712]\n"
    assert (folder / "step_0.py").stat().st_size < 2000


def test_older_files_are_kept(tmp_path):
    (tmp_path / "products_0.py").write_text("mine")
    with sot.config(export=tmp_path):
        sot.symbolic_translate(products)(*arrays())
    sot.symbolic_translate(products)(*arrays())
    assert sorted(file.name for file in tmp_path.iterdir()) == ["products_0.py", "products_1.py"]
    assert (tmp_path / "products_0.py").read_text() == "mine"


def test_a_folder_that_cannot_be_written_only_warns(tmp_path):
    (tmp_path / "file").touch()
    with sot.config(export=tmp_path / "file"), pytest.warns(RuntimeWarning, match="SOT_EXPORT"):
        assert sot.symbolic_translate(lambda x: x + 1)(np.ones(1)) == 2


@pytest.mark.filterwarnings("error")
def test_a_failure_is_one_line_where_warnings_are_errors(tmp_path, capsys):
    (tmp_path / "file").touch()
    with sot.config(export=tmp_path / "file"):
        assert sot.symbolic_translate(lambda x: x + 1)(np.ones(1)) == 2
    assert capsys.readouterr().err.startswith("RuntimeWarning: SOT_EXPORT")
