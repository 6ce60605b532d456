"""NumPy functions that every exporter must reproduce, and the helpers of these tests."""

import runpy

import numpy as np

import sot

WEIGHTS = np.linspace(-1, 1, 6 * 5).reshape(6, 5)


def arithmetic(x, y):
    z = np.tanh(y * 2 + x) / (1 + np.exp(-y)) - np.sqrt(np.abs(x)) ** 3
    return np.where(z > 0, z, np.maximum(x, y)), np.floor(x) % 3 + y // 0.5, np.sign(x) * (x < y)


def reductions(x, y):
    return x.sum(0), (x * y).mean(), y.max(1, keepdims=True), x.argmin(1), (x > 0).any(0), y.prod()


def views(x, y):
    return x.T[::-1, 1:] + 1, np.concatenate([x, y]).reshape(-1, 3)[::2] * 2, x[:, None] * y[0]


def integers(x, y):
    i = (x * 10).astype(np.int64)
    return (i % 7 & 3) << 1, y[0][i % 6], np.arange(x.shape[0]) + i[:, 0], i // 3


def products(x, y):
    return np.maximum(x @ WEIGHTS, 0) / x.shape[0], np.dot(x, y.T), np.einsum("ij,ij->j", x, y)


def writes(x, y):
    z = x * 2
    row = z[1]
    z[1:] += z[:-1]
    y[:, 2] = z[:, 0]
    return row + 1, y.sum()


SAMPLES = [arithmetic, reductions, views, integers, products, writes]


def arrays(rows=4):
    return list(np.random.default_rng(rows).normal(size=(2, rows, 6)))


def program_of(function, *calls):
    """Return the last program that the calls record."""
    translated = sot.symbolic_translate(function)
    for args in calls:
        translated(*args)
    assert sot.stats(translated).graph_breaks == 0, sot.explain(translated)
    return sot.explain(translated).programs[-1]


def assert_close(actual, expected, tolerance=1e-9):
    """Compare the values and dtypes of two lists of tensors, of any frameworks."""
    assert len(actual) == len(expected)
    for pair in zip(actual, expected):
        got, want = (np.asarray(x.detach().numpy() if hasattr(x, "detach") else x) for x in pair)
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance)


def exported(folder, function, *calls):
    """Run the files that SOT_EXPORT writes for some calls, and return their globals."""
    with sot.config(export=folder):
        translated = sot.symbolic_translate(function)
        for args in calls:
            translated(*args)
    files = sorted(folder.iterdir())
    assert len(files) == sot.stats(translated).graphs
    return [runpy.run_path(str(file), run_name="__main__") for file in files]


def run_paddle(built, program, *args):
    """Execute what `program.to_paddle()` has built."""
    import paddle

    names = [value.name for value in program.inputs if value.weight is None]
    feed = {name: np.array(value) for name, value in zip(names, args, strict=True)}
    with paddle.pir_utils.IrGuard():
        return paddle.static.Executor("cpu").run(built, feed=feed)


def onnx_runner(program, folder):
    """Export a program, check the file, and return a function that runs it in ONNX Runtime."""
    import onnx
    import onnxruntime

    file = program.to_onnx(folder / "model.onnx")
    onnx.checker.check_model(file, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(file, options)
    names = [value.name for value in program.inputs if value.weight is None]
    assert [item.name for item in session.get_inputs()] == names

    def run(*args, **kwargs):
        feed = dict(zip(names, args)) | kwargs
        return session.run(None, {name: np.asarray(value) for name, value in feed.items()})

    return run


class Counting:
    """A backend that counts the programs that it is given, and the calls of its code."""

    def __init__(self, compile_program=lambda program: program):
        self.compile_program, self.programs, self.calls = compile_program, [], 0

    def __call__(self, program):
        self.programs.append(program)
        compiled = self.compile_program(program)

        def run(*inputs):
            self.calls += 1
            return compiled(*inputs)

        return run
