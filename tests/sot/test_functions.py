"""A translated function is a function to other libraries, and owns its translations."""

import asyncio
import copy
import functools
import gc
import inspect
import os
import pickle
import subprocess
import sys
import textwrap
import types
import typing
import weakref
from multiprocessing.reduction import ForkingPickler
from unittest import mock

import cloudpickle
import numpy as np
import pytest

import sot
from tests.support.harness import assert_compiled

X = np.arange(4.0)


def affine(x: np.ndarray, gain: float = 2.0, *, shift: float = 1.0) -> np.ndarray:
    return x * gain + shift


class Service:
    def __init__(self, gain=2.0):
        self.gain = gain

    def __call__(self, x):
        return x * self.gain + 1

    def plain(self, x):
        return x * self.gain + 1

    @sot.symbolic_translate
    def scale(self, x, gain=2.0):
        return x * gain

    @classmethod
    def of_class(cls, x):
        return x * 2 + 1


def run_script(folder, source, **variables):
    script = folder / "script.py"
    script.write_text(textwrap.dedent(source))
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), **variables}
    subprocess.run([sys.executable, script], env=environment, cwd=folder, check=True, timeout=120)


def test_inspect_sees_the_function():
    g = sot.symbolic_translate(affine)
    assert inspect.isfunction(g)
    for ask in (
        inspect.getfullargspec,
        inspect.getsource,
        inspect.getclosurevars,
        inspect.getfile,
        inspect.getmodule,
        typing.get_type_hints,
    ):
        assert ask(g) == ask(affine)

    @sot.symbolic_translate
    async def later():
        return 1

    assert inspect.iscoroutinefunction(later)
    assert asyncio.run(later()) == 1
    assert inspect.isgeneratorfunction(sot.symbolic_translate(lambda: (yield)))


def test_wraps_works_in_both_directions():
    def marked(x):
        return x * 2 + 1

    marked.mark = "kept"
    outer = functools.wraps(sot.symbolic_translate(marked))(lambda x: x)
    assert (outer.__name__, set(vars(outer))) == ("marked", {"mark", "__wrapped__"})
    g = functools.wraps(affine)(sot.symbolic_translate(marked))
    assert (g.__name__, marked.__name__) == ("affine", "marked")
    np.testing.assert_array_equal(g(X), marked(X))


def test_autospec_checks_signatures():
    with mock.patch.object(Service, "scale", autospec=True) as scale:
        service = Service()
        service.scale(X)
        scale.assert_called_once_with(service, X)
    for spec in (mock.create_autospec(Service)().scale, mock.create_autospec(Service()).scale):
        spec(X, gain=3)
        with pytest.raises(TypeError):
            spec(X, 3, 4)
    with pytest.raises(TypeError):
        mock.create_autospec(sot.symbolic_translate(affine))()


@pytest.mark.parametrize(
    "call",
    [
        lambda f: f(X, X),
        lambda f: f(X, b=X),
        lambda f: f(X, X, 5.0, X, X, d=X, a=X, other=X),
        lambda f: f(X, **{"".join(["b", ""]): X, "".join(["la", "st"]): 7.0}),
        lambda f: f(X),
        lambda f: f(X, X, b=X),
        lambda f: f(a=X, b=X),
    ],
)
def test_arguments_are_bound_as_python_binds_them(call):
    def f(a, /, b, c=2.0, *rest, d=3.0, last=4.0, **more):
        more.setdefault("seen", len(more))
        return (a * b + c * d + sum(rest) - last).tolist(), sorted(more)

    def outcome(function):
        try:
            return call(function)
        except TypeError as error:
            return str(error)

    g = sot.symbolic_translate(f)
    for defaults in [(2.0,)] * 3 + [(9.0,)] * 2:
        g.__defaults__ = defaults
        assert outcome(g) == outcome(f)
    assert isinstance(outcome(f), str) or sot.stats(g).cache_hits >= 3


@pytest.mark.parametrize("mode", ["2", "2 --full"])
def test_autoreload_updates_functions_and_methods(tmp_path, mode):
    run_script(
        tmp_path,
        f"""
        import os, pathlib, time
        from IPython.core.interactiveshell import InteractiveShell

        SOURCE = '''
        import sot
        @sot.symbolic_translate
        def scale(x, shift=%d):
            return x * %d + shift
        class Model:
            @sot.symbolic_translate
            def method(self, x):
                return x * %d + 1
            def __call__(self, x):
                return x * %d + 1
        '''
        def write(gain, age):
            path = pathlib.Path("edited.py")
            path.write_text(SOURCE % (gain, gain, gain, gain))
            os.utime(path, (time.time() + age,) * 2)

        shell = InteractiveShell.instance()
        def cell(text):
            shell.run_cell(text).raise_error()

        write(2, -10)
        cell("%load_ext autoreload")
        cell("%autoreload {mode}")
        cell("import numpy as np, sot; from edited import scale, Model")
        cell("x, model = np.ones(4), sot.symbolic_translate(Model())")
        check = "for _ in range(3): assert (scale(x)[0], model.method(x)[0], model(x)[0]) == "
        cell(check + "(4, 3, 3)")
        write(10, 10)
        cell(check + "(20, 11, 11)")
        cell("assert sot.stats(scale).native_ops > 0 and sot.stats(model).cache_hits > 2")
        """,
        IPYTHONDIR=str(tmp_path),
    )


def test_functions_of_the_main_script_reach_workers_translated(tmp_path):
    run_script(
        tmp_path,
        """
        import pickle
        import cloudpickle, joblib, numpy as np, sot

        GAIN = 2

        @sot.symbolic_translate(input_spec=[sot.InputSpec([None])])
        def power(x, n):
            return x if n == 0 else power(x * GAIN + 1, n - 1)

        class Model:
            @sot.symbolic_translate
            def method(self, x):
                return x * 2 + 1

        def task(x):
            results = power(x, 2)[0], Model().method(x)[0]
            return *results, sot.stats(power).native_ops > 0, sot.is_translated(Model.method)

        if __name__ == "__main__":
            assert pickle.loads(pickle.dumps(power)) is power
            assert cloudpickle.loads(cloudpickle.dumps(power)) is not power
            results = joblib.Parallel(n_jobs=2)(joblib.delayed(task)(np.ones(8)) for _ in "ab")
            assert results == [(7, 3, True, True)] * 2, results
        """,
    )


def test_cloudpickle_sends_a_local_function_by_value_and_an_importable_one_by_name():
    gain = 3
    local = cloudpickle.loads(cloudpickle.dumps(sot.symbolic_translate(lambda x: x * gain + 1)))
    for _ in range(3):
        np.testing.assert_array_equal(local(X), X * 3 + 1)
    assert_compiled(local)
    assert cloudpickle.loads(cloudpickle.dumps(Service.scale)) is Service.scale
    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    try:
        sent = cloudpickle.loads(cloudpickle.dumps(Service.scale))
    finally:
        cloudpickle.unregister_pickle_by_value(sys.modules[__name__])
    assert sot.is_translated(sent)
    assert sent is not Service.scale


@pytest.mark.parametrize("dumps", [pickle.dumps, cloudpickle.dumps, ForkingPickler.dumps, None])
def test_a_method_stored_in_its_object_follows_a_copy(dumps):
    service = Service()
    service.plain = sot.symbolic_translate(service.plain)
    other = pickle.loads(dumps(service)) if dumps else copy.deepcopy(service)
    other.gain = 5.0
    for _ in range(3):
        np.testing.assert_array_equal(other.plain(X), X * 5 + 1)
    assert_compiled(other.plain)
    assert sot.stats(service.plain).calls == 0


def test_a_translated_method_is_a_method():
    service = Service()
    method = sot.symbolic_translate(service.plain)
    assert inspect.ismethod(method)
    assert method.__self__ is service
    assert method == sot.symbolic_translate(service.plain)
    assert inspect.signature(method) == inspect.signature(service.plain)
    np.testing.assert_array_equal(method.__func__(service, X), X * 2 + 1)
    np.testing.assert_array_equal(method.__call__(X), X * 2 + 1)
    assert sot.stats(method).cache_hits == 1
    np.testing.assert_array_equal(weakref.WeakMethod(method)()(X), X * 2 + 1)


def test_a_class_is_refused():
    with pytest.raises(TypeError, match=r"class 'Service': decorate its `forward` or `__call__`"):
        sot.symbolic_translate(Service)


def local_function():
    scope = {}
    exec("def f(x):\n    return x * GAIN + 1\nGAIN = 2", scope)
    return scope["f"]


OWNERS = {
    "function": (local_function, lambda owner: owner),
    "method": (Service, lambda owner: owner.plain),
    "object": (Service, lambda owner: owner),
    "partial": (lambda: functools.partial(affine, gain=2.0), lambda owner: owner),
}


@pytest.mark.parametrize("kind", OWNERS)
def test_translations_belong_to_what_is_wrapped_and_die_with_it(kind):
    make, pick = OWNERS[kind]
    owner = make()
    before = dict(vars(owner))
    for _ in range(10):
        result = sot.symbolic_translate(pick(owner), build_strategy=object())(X)
        np.testing.assert_array_equal(result, X * 2 + 1)
        gc.collect(0)
    stats = sot.stats(sot.symbolic_translate(pick(owner)))
    assert (stats.translations, stats.native_ops) == (1, 2)
    assert stats.cache_hits >= 8
    assert sot.stats(sot.symbolic_translate(pick(owner), backend="replay")).calls == 0
    assert vars(owner) == before
    assert type(pickle.loads(pickle.dumps(vars(owner)))) is dict

    gone = weakref.ref(owner)
    del owner
    gc.collect()
    assert gone() is None


def test_an_object_that_keeps_its_translations_is_still_recorded_whole():
    class Counter(Service):
        def __call__(self, x):
            self.gain += 1
            return x * self.gain + len(vars(self))

    counter = Counter()
    for gain in range(3, 9):
        np.testing.assert_array_equal(sot.symbolic_translate(counter, strict=True)(X), X * gain + 1)
    assert_compiled(sot.symbolic_translate(counter, strict=True))


def test_a_class_method_owns_translations_too():
    for _ in range(3):
        sot.symbolic_translate(Service.of_class)(X)
    assert_compiled(sot.symbolic_translate(Service.of_class))


def test_a_dict_that_others_refer_to_stays_the_objects_own():
    service = Service()
    attributes = vars(service)
    for gain in (2.0, 3.0, 4.0):
        attributes["gain"] = gain
        np.testing.assert_array_equal(sot.symbolic_translate(service.plain)(X), X * gain + 1)


def test_a_closure_dies_without_the_collector():
    def closure(data):
        return lambda x: x * data + 1

    data = X.copy()
    g, gone = sot.symbolic_translate(closure(data)), weakref.ref(data)
    g(X), g(X)
    del g, data
    assert gone() is None


def test_other_settings_get_another_cache():
    sot.symbolic_translate(affine)(X)
    with sot.config(min_graph_size=10):
        g = sot.symbolic_translate(affine)
        g(X), g(X)
        assert sot.stats(g).native_ops == 0


def test_wrapping_a_wrapper_adds_options():
    checked = sot.symbolic_translate(affine, input_spec=[sot.InputSpec([4])])
    assert sot.symbolic_translate(checked) is checked
    replayed = sot.symbolic_translate(checked, backend="replay")
    replayed(X), replayed(X)
    assert (sot.stats(replayed).cache_hits, sot.stats(replayed).native_ops) == (1, 0)
    with pytest.raises(ValueError, match="must match"):
        replayed(np.ones(3))


def test_is_translated_and_original():
    service = Service()
    for plain in (affine, service, service.plain, np.add, functools.partial(affine)):
        translated = sot.symbolic_translate(plain)
        assert sot.is_translated(translated)
        assert not sot.is_translated(plain)
        assert sot.original(translated) is sot.original(plain) is plain
    assert sot.is_translated(service.scale)
    assert sot.original(sot.symbolic_translate(service).plain) == service.plain
    assert type(sot.original(service.scale).__func__) is types.FunctionType


def test_disabled_it_returns_what_it_is_given(monkeypatch):
    with sot.config(disable=True):
        assert sot.is_translated(sot.symbolic_translate(affine))
    with monkeypatch.context() as patch:
        patch.setenv("SOT_DISABLE", "1")
        for plain in (affine, Service()):
            assert sot.symbolic_translate(plain) is plain
            assert str(sot.explain(plain)).startswith("calls 0")
        with pytest.raises(ValueError, match="must match"):
            sot.symbolic_translate(affine, input_spec=[sot.InputSpec([3])])(X)
    assert sot.is_translated(sot.symbolic_translate(affine))


def test_a_function_sent_by_value_keeps_its_attributes():
    @sot.symbolic_translate
    def counted(x):
        counted.calls += 1
        return x * 2 + 1

    counted.calls, counted.__name__ = 0, "renamed"
    sent = cloudpickle.loads(cloudpickle.dumps(counted))
    sent(X)
    assert (sent.calls, sent.__name__, counted.calls) == (1, "renamed", 0)


def test_a_decorated_function_with_more_options_pickles():
    loaded = pickle.loads(pickle.dumps(sot.symbolic_translate(Service.scale, backend="replay")))
    for _ in range(2):
        np.testing.assert_array_equal(loaded(None, X), X * 2)
    assert (sot.stats(loaded).ops, sot.stats(loaded).native_ops) == (1, 0)


def test_wrapping_a_method_of_a_wrapped_object_again_is_free():
    g = sot.symbolic_translate(Service())
    for _ in range(8):
        sot.symbolic_translate(g.plain, training=False)(X)
    assert sot.stats(sot.symbolic_translate(g.plain, training=False)).cache_hits >= 6


def test_wrapping_again_inside_translated_code_settles():
    @sot.symbolic_translate
    def outer(x):
        return sot.symbolic_translate(affine)(x) * 2

    for _ in range(10):
        np.testing.assert_array_equal(outer(X), affine(X) * 2)
    translations = sot.stats(outer).translations
    for _ in range(10):
        outer(X)
    assert sot.stats(outer).translations == translations
    assert sot.stats(outer).native_ops > 0
