"""The objects of `sot.explain(g).programs`, and the memory that they move."""

import gc
import weakref

import numpy as np
import pytest

import sot
from tests.export.samples import program_of

GB = 2**30
BIAS = np.arange(5.0)


def moved(function, *args):
    program = program_of(function, args)
    return sot.analysis_io(program) * GB, sot.analysis_io(program, fused=False) * GB


def test_a_program_lists_its_parts():
    def f(x, y):
        z = y * 2 + BIAS
        return np.sort(z), z + x

    program = program_of(f, [np.ones((3, 5), np.float32), np.ones((3, 5))])
    assert [repr(value) for value in program.inputs] == [
        "x: float32[3, 5]",
        "y: float64[3, 5]",
        "BIAS: float64[5]",
    ]
    assert [value.weight is BIAS for value in program.inputs] == [False, False, True]
    first = f.__code__.co_firstlineno
    assert [(op.name, op.place.line - first, op.native) for op in program.ops] == [
        ("mul", 1, True),
        ("add", 1, True),
        ("sort", 2, False),
        ("add", 2, True),
    ]
    assert program.ops[0].place.source == "z = y * 2 + BIAS"
    assert program.ops[2].inputs == program.ops[1].outputs
    assert program.outputs == program.ops[2].outputs + program.ops[3].outputs
    assert program.values == program.inputs + tuple(op.outputs[0] for op in program.ops)
    assert [kernel.ops for kernel in program.kernels] == [program.ops[:2], program.ops[3:]]
    assert "native, 1 kernel(s):" in str(program)


def test_only_the_op_that_is_declined_has_the_reason():
    program = program_of(lambda x: np.exp((x * 2 + 1).sum(0, initial=1)) + 3, [np.ones((4, 5))])
    reasons = [(op.name, op.reason) for op in program.ops if op.reason or not op.native]
    assert reasons == [("sum", "the argument 'initial'")]
    (line,) = [line for line in str(program).splitlines() if "not native" in line]
    assert line.endswith("initial=1)  # not native: the argument 'initial'")


def test_a_program_that_is_not_compiled_says_so():
    g = sot.symbolic_translate(lambda x: x * 2 + 1, backend="replay")
    g(BIAS)
    assert {op.reason for op in sot.explain(g).programs[0].ops} == {"the backend is not native"}


def test_inputs_are_named_by_the_way_to_them():
    scale = np.ones(2)

    class Model:
        def __init__(self):
            self.layers = [{"w": np.ones(2)}]

        def __call__(self, pair):
            return pair[1] * self.layers[0]["w"] * scale + pair[0]

    model = Model()
    program = program_of(model, [[np.ones(2), np.ones(2)]])
    weights = {value.name: value.weight for value in program.inputs}
    assert list(weights) == ["self.layers[0]['w']", "pair[0]", "pair[1]", "scale"]
    assert weights["scale"] is scale
    assert weights["self.layers[0]['w']"] is model.layers[0]["w"]
    assert weights["pair[0]"] is None


def test_symbolic_sizes_stand_at_their_latest_values():
    g = sot.symbolic_translate(lambda x, rate: np.concatenate([x, x]) * (rate / 2))
    for rows in (4, 6, 10):
        g(np.ones((rows, 3)), rows / 7)
    program = sot.explain(g).programs[1]
    assert [repr(value) for value in program.inputs] == ["x: float64[s0, 3]", "rate: float"]
    assert program.inputs[0].symbolic_shape == ("s0", 3)
    assert program.outputs[0].shape == (20, 3)
    assert [sot.get_memory(value) for value in program.inputs] == [240, 0]
    assert sot.analysis_io(program) * GB == 240 + 480


def test_fusion_saves_the_traffic_of_intermediates():
    x = np.ones((64, 32), np.float32)
    size = x.nbytes
    assert moved(lambda x, y: np.tanh(x * 2 + y), x, x + 1) == (3 * size, 7 * size)
    assert moved(lambda x, b: (x + b).sum(1), x, x[0]) == (size + 128 + 256, 3 * size + 128 + 256)
    assert moved(lambda x: np.sort(x * 2 + 1), x) == (4 * size, 6 * size)


def test_views_move_nothing_and_a_slice_only_its_part():
    x = np.ones((64, 32))
    assert moved(lambda x: x.T[:, :8] * 2 + 1, x) == (2 * 2048, 4 * 2048)


def test_a_write_in_place_counts_once():
    def update(x, y):
        x += y * 2

    def assign(x, y):
        x[:8] = y[:8] * 2

    x = np.ones((64, 32))
    assert moved(update, x, x + 1) == (3 * x.nbytes, 5 * x.nbytes)
    assert moved(assign, x, x + 1) == (2 * 2048, 4 * 2048)


@pytest.mark.parametrize("code", "?bhilBHILefdFD")
def test_every_dtype_has_its_size(code):
    x = np.ones((6, 7), code)
    program = program_of(lambda x: x * x, [x])
    assert program.inputs[0].dtype == x.dtype.name
    assert sot.get_memory(program.outputs[0]) == sot.get_memory(x) == x.nbytes
    assert sot.analysis_io(program) * GB == 2 * x.nbytes


def local_class():
    """A segment holds such a class, its descriptors and a tuple that names it only weakly."""

    class Scaler:
        __slots__ = ("factor",)

        def apply(self, x):
            return x * self.factor if isinstance(self, (Scaler, int)) else x

    scaler = Scaler()
    scaler.factor = np.full(3, 2.0)
    return scaler


def test_a_program_outlives_its_segment():
    g = sot.symbolic_translate(lambda scaler, x: np.tanh(scaler.apply(x)[1:]))
    scaler = local_class()
    kind = weakref.ref(type(scaler))
    g(scaler, np.ones(3))
    (program,) = sot.explain(g).programs
    text = str(program)
    del g, scaler
    gc.collect()
    assert [value.name for value in program.inputs] == ["scaler.factor", "x"]
    assert str(program) == text
    np.testing.assert_allclose(program(np.full(3, 2.0), np.ones(3))[0], np.tanh([2, 2]))
    del program
    gc.collect()
    assert kind() is None


def test_a_program_that_its_own_constant_holds_is_collected():
    g = sot.symbolic_translate(lambda scaler, x: scaler.apply(x) + 1)
    scaler = local_class()
    g(scaler, np.ones(3))
    type(scaler).program = sot.explain(g).programs[0]
    kind = weakref.ref(type(scaler))
    del scaler
    gc.collect()
    assert kind() is None


def test_the_records_behind_a_program_are_read_only():
    segment = program_of(lambda x: x + 1, [BIAS])._body.segment
    step = segment.steps[0]
    for record, field in (segment, "steps"), (step, "function"), (step.result, "target"):
        with pytest.raises(AttributeError):
            setattr(record, field, getattr(record, field))


def test_bad_arguments_are_named():
    with pytest.raises(TypeError, match=r"sot\.explain\(g\)\.programs, not 'function'"):
        sot.analysis_io(program_of)
    with pytest.raises(TypeError, match="or a tensor, not 'str'"):
        sot.get_memory("x")
    with pytest.raises(TypeError, match="fused must be True or False"):
        sot.analysis_io(program_of(lambda x: x + 1, [BIAS]), "no")
