import functools
import gc
import itertools
import json
import threading
import time
import warnings
import weakref

import numpy as np
import pytest

import sot
from tests.reports.programs import arguments, decode, line, model, place, run_model, scale

PARTS = ["translation", "compilation", "guards", "native", "framework", "python"]


@pytest.fixture(scope="module")
def profile():
    with sot.profile() as result:
        run_model()
    return result


def test_each_step_has_the_parts_that_it_went_through(profile):
    spent = [{part for part in PARTS if step.parts[part] > 0} for step in profile.steps]
    steady = {"guards", "native", "framework", "python"}
    first = {"translation", "guards", "framework", "python"}
    assert spent == [first, steady | {"compilation"}, steady] * 2
    assert [(step.number, step.function) for step in profile.steps] == [
        (number, "model") for number in range(6)
    ]
    for step in profile.steps:
        assert list(step.parts) == PARTS
        assert sum(step.parts.values()) == pytest.approx(step.time)


def test_kernels_have_their_lines_calls_bytes_and_flops(profile):
    (kernel,) = [kernel for kernel in profile.kernels if "exp" in kernel.name]
    elements = 2 * (32 + 48) * 8
    assert list(map(str, kernel.lines)) == [place(model, "the last kernel")]
    assert (kernel.calls, kernel.flops) == (4, 3 * elements)
    assert kernel.bytes == 8 * (2 * elements + 4 * 8)
    assert kernel.gb_per_second == pytest.approx(kernel.bytes / 2**30 / kernel.time)
    assert kernel.gflop_per_second == pytest.approx(kernel.flops / 1e9 / kernel.time)


def test_the_kernels_of_one_region_have_lines_of_their_own():
    def f(a, b):
        first = np.sin(a) + 1
        second = np.cos(b) * 2
        return first, second

    translated = sot.symbolic_translate(f)
    with sot.profile() as profile:
        for _ in range(2):
            translated(np.ones(100), np.ones(70))
    lines = {kernel.name: [at.line for at in kernel.lines] for kernel in profile.kernels}
    assert lines == {"sin+add": [line(f, "np.sin")], "cos+mul": [line(f, "np.cos")]}


def test_a_matmul_counts_its_multiplications_and_additions():
    translated = sot.symbolic_translate(lambda a, b: np.tanh(a @ b))
    with sot.profile() as profile:
        for _ in range(2):
            translated(np.ones((6, 5), np.float32), np.ones((5, 4), np.float32))
    assert sum(kernel.flops for kernel in profile.kernels) == 2 * 6 * 5 * 4 + 6 * 4
    assert any("matmul" in kernel.name for kernel in profile.kernels)


def test_a_kernel_that_computes_a_slice_counts_only_that():
    translated = sot.symbolic_translate(lambda x: np.exp(x)[:10] + 1)
    with sot.profile() as profile, np.errstate(all="ignore"):
        for _ in range(2):
            translated(np.ones(1000))
    assert min(kernel.flops for kernel in profile.kernels) < 100


def test_framework_ops_say_why_they_are_not_native(profile):
    (op,) = [op for op in profile.ops if op.name == "sort" and "native" in op.reason]
    assert (list(map(str, op.lines)), op.calls) == ([place(model, "np.sort")], 4)


def test_every_form_gives_the_reason_of_the_op_that_is_declined(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    translated = sot.symbolic_translate(lambda x: np.exp((x * 2 + 1).sum(0, initial=1)) + 3)
    with sot.profile() as profile:
        for _ in range(3):
            translated(np.ones((4, 5)))
    reason = "the argument 'initial'"
    assert [(op.name, op.reason) for op in profile.ops if op.declined] == [("ndarray.sum", reason)]
    (row,) = [row for row in str(profile).splitlines() if reason in row]
    assert "sum" in row

    profile.save_html(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "<td>the argument &#39;initial&#39;</td>" in page
    assert reason not in page

    profile.save_json(tmp_path / "profile.json")
    data = json.loads((tmp_path / "profile.json").read_text())
    (op,) = [op for op in data["ops"] if op["declined"]]
    assert (data["version"], op["reason"]) == (1, reason)
    assert list(op) == ["name", "lines", "calls", "time", "reason", "declined"]


def test_a_profile_keeps_no_model_alive():
    def make():
        weights = np.ones(4)

        class Model:
            def __call__(self, x):
                return np.sort(x * weights + 1)

        return Model(), weakref.ref(weights)

    translated = sot.symbolic_translate(lambda model, x: model(x))
    instance, weights = make()
    with sot.profile() as profile:
        for _ in range(3):
            translated(instance, np.ones(4))
    del instance, translated
    gc.collect()
    assert weights() is None
    assert "sort" in str(profile)


def test_the_summary_names_kernels_ops_and_events(profile):
    for text in [*PARTS, "GB/s", "GFLOP/s", "sort", place(scale, "the break"), "32 -> 48"]:
        assert text in str(profile)


def test_a_range_keeps_only_its_steps():
    with sot.profile() as outer, sot.profile(steps=range(2, 4)) as inner:
        translated = run_model()
    translated(*arguments(7))
    assert [step.number for step in inner.steps] == [2, 3]
    assert len(outer.steps) == 6


def test_earlier_breaks_are_known_and_later_ones_are_not():
    translated = run_model(32, 32)
    with sot.profile() as profile:
        translated(*arguments())
    translated(*arguments(48))
    assert [event.kind for event in profile.events] == ["break"]
    assert profile.steps[0].parts["translation"] == profile.steps[0].parts["compilation"] == 0


@pytest.mark.parametrize("steps", [3, "all", range(0), range(-2, 2)])
def test_a_bad_range_is_named(steps):
    with pytest.raises((TypeError, ValueError), match="steps must"):
        sot.profile(steps)


def test_waiting_in_python_counts_as_python():
    def f(x):
        y = x * 2 + 1
        time.sleep(0.01)
        return y

    def gives_up(x):
        sot.psdb.fallback()
        return f(x)

    with sot.profile() as profile:
        for function in f, gives_up, sot.skip(lambda x: f(x) + 1):
            translated = sot.symbolic_translate(function)
            for _ in range(2):
                translated(np.ones(4))
    assert [step.parts["python"] >= 0.01 for step in profile.steps] == [True] * 6


def test_a_step_that_raises_is_kept_and_its_exception_is_untouched():
    def f(x):
        raise KeyError((x + 1).shape)

    with sot.profile() as profile, pytest.raises(KeyError) as caught:
        sot.symbolic_translate(f)(np.ones(3))
    assert (caught.traceback[-1].name, caught.value.__context__) == ("f", None)
    assert len(profile.steps) == 1


def test_an_inner_call_is_part_of_the_outer_step():
    inner = sot.symbolic_translate(lambda x: np.exp(x) + 1, training=False)
    outer = sot.symbolic_translate(lambda x: inner(np.sin(x) * 2))
    with sot.profile() as profile:
        for _ in range(3):
            outer(np.ones(4))
    assert len(profile.steps) == 3
    assert sorted((kernel.name, kernel.calls) for kernel in profile.kernels) == [
        ("exp+add", 2),
        ("sin+mul", 2),
    ]


def test_a_step_is_named_after_the_user_s_function():
    with sot.profile() as profile:
        sot.symbolic_translate(functools.partial(model, w=np.ones(8)))(arguments()[0])
    assert [step.function for step in profile.steps] == ["model"]


def test_all_threads_are_profiled(tmp_path):
    translated = run_model(32, 32)

    def work():
        for _ in range(20):
            translated(*arguments())

    threads = [threading.Thread(target=work) for _ in range(3)]
    with sot.profile() as profile:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert [step.number for step in profile.steps] == list(range(60))
    assert {kernel.calls for kernel in profile.kernels} == {60}
    profile.save_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert {event["tid"] for event in events if event["ph"] == "X"} == {
        thread.native_id for thread in threads
    }


def test_the_global_switch_makes_steps():
    def hot(x):
        return np.tanh(x * 2 + 1) * np.exp(-x) + x * x

    x = np.ones(1000)
    with sot.profile() as profile, sot.config(enable=True):
        for _ in range(1000):
            hot(x)
    with sot.profile() as afterwards:
        for _ in range(1000):
            hot(x)
    assert afterwards.steps == []
    assert any(step.function.endswith("hot") for step in profile.steps)
    assert place(hot, "np.tanh") in {str(at) for kernel in profile.kernels for at in kernel.lines}


def test_the_trace_has_slices_that_nest(profile, tmp_path):
    profile.save_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    slices = [event for event in events if event["ph"] == "X"]
    steps = [event for event in slices if event["cat"] == "step"]
    inner = [event for event in slices if event["cat"] != "step"]
    assert [step["name"] for step in steps] == [f"step {number}: model" for number in range(6)]
    assert {event["cat"] for event in inner} == set(PARTS)
    assert all(a["ts"] + a["dur"] <= b["ts"] for a, b in itertools.pairwise(inner))
    for event in inner:
        end = event["ts"] + event["dur"]
        assert any(s["ts"] <= event["ts"] and end <= s["ts"] + s["dur"] for s in steps)
    marks = {event["name"] for event in events if event["ph"] == "i"}
    assert marks == {"graph break", "retranslation"}


def test_the_time_between_steps_is_shown():
    translated = sot.symbolic_translate(lambda x: np.sin(x) * 2)
    with sot.profile() as profile:
        translated(np.ones(4))
        assert profile.outside == 0
        time.sleep(0.02)
        translated(np.ones(4))
    first, second = profile.steps
    assert 0.02 <= profile.outside <= second.start - first.start - first.time
    assert "outside the steps: " in str(profile)


@pytest.mark.parametrize(("folder", "is_advice"), [("site-packages", False), ("project", True)])
def test_a_hint_asks_to_change_only_the_users_own_code(folder, is_advice):
    source = "lambda x: x * 2 if x.sum() > 0 else x"
    translated = sot.symbolic_translate(eval(compile(source, f"/{folder}/model.py", "eval")))
    with sot.profile() as profile:
        for dtype in (np.float32, np.float64):
            translated(np.ones(4, dtype))
    assert {event.kind for event in profile.events} == {"break", "retranslation"}
    assert {event.hint.startswith("Nothing") for event in profile.events} == {not is_advice}


def test_the_json_has_a_version_and_all_the_facts(profile, tmp_path):
    profile.save_json(tmp_path / "profile.json")
    data = json.loads((tmp_path / "profile.json").read_text())
    assert (data["format"], data["version"], data["step_count"]) == ("sot-profile", 1, 6)
    assert data["steps"] == [step._asdict() for step in profile.steps]
    assert [kernel["bytes"] for kernel in data["kernels"]] == [k.bytes for k in profile.kernels]
    assert data["events"][0]["place"] == place(scale, "the break")
    assert [frame["function"] for frame in data["events"][0]["stack"]] == ["model", "scale"]


@pytest.mark.parametrize("method", ["save_json", "save_trace", "save_html"])
def test_a_file_that_cannot_be_written_only_warns(profile, tmp_path, capsys, monkeypatch, method):
    monkeypatch.setenv("PATH", "")
    with pytest.warns(RuntimeWarning, match="could not write.*missing") as caught:
        getattr(profile, method)(tmp_path / "missing" / "file")
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        getattr(profile, method)(tmp_path)
    assert "could not write" in capsys.readouterr().err


def test_the_switch_prints_the_chosen_steps(capsys):
    with sot.config(ENABLE_SOT_STEP_PROFILER="2:3"):
        run_model()
    printed = capsys.readouterr().out
    assert printed.count("[sot]") == 1
    for text in "step 2 (model)", "(static) kernels: 3 calls", "(eager) ops: 1 call,", *PARTS:
        assert text in printed
    with sot.config(step_profiler=True, serialize_info=True):
        run_model(32, 32)
    first, second = decode(capsys.readouterr().out, "step_profiler")
    assert (first["kernels"], sum(op["calls"] for op in first["ops"])) == ([], 10)
    assert (len(second["kernels"]), len(second["ops"])) == (3, 1)
