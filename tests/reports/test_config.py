import contextlib
import threading

import numpy as np
import pytest

import sot
from sot import _config
from tests.reports.programs import arguments, model, place, run_model, run_script, scale


def fused(x):
    return np.tanh(x) * 2 + 1


def test_options_are_restored_when_nested_and_after_an_exception():
    with sot.config(min_graph_size=3, strict_mode=True):
        with contextlib.suppress(KeyError), sot.config(MIN_GRAPH_SIZE=" 7 ", strict_mode=None):
            assert (_config.get("min_graph_size"), _config.get("strict_mode")) == (7, False)
            raise KeyError
        assert (_config.get("min_graph_size"), _config.get("strict_mode")) == (3, True)
    assert (_config.get("min_graph_size"), _config.get("strict_mode")) == (0, False)


def test_blocks_may_end_out_of_order():
    first, second = sot.config(min_graph_size=1), sot.config(min_graph_size=2)
    first.__enter__()
    thread = threading.Thread(target=second.__enter__)
    thread.start()
    thread.join()
    first.__exit__()
    assert _config.get("min_graph_size") == 2
    second.__exit__()
    assert _config.get("min_graph_size") == 0


@pytest.mark.parametrize("text", ["1", " TRUE", "t", "On", "yes ", "Y", "0", "False", "oFF", "n"])
def test_flags_ignore_case_and_spaces(monkeypatch, text):
    monkeypatch.setenv("SOT_SERIALIZE_INFO", text)
    assert _config.get("serialize_info") is (text not in {"0", "False", "oFF", "n"})


@pytest.mark.parametrize(
    ("variable", "text", "valid"),
    [
        ("SOT_COLLECT_INFO", "compile_count,breaks", "subgraph_info.*guard_failures"),
        ("SOT_COLLECT_INFO", "subgraph_info[all]", r"subgraph_info\[details\]"),
        ("SOT_COLLECT_INFO", "subgraph_info[details", r"subgraph_info\[details\]"),
        ("SOT_LOG_LEVEL", "loud", "0, 1, 2, 3, 4"),
        ("SOT_VERIFY", "2", "true, false, on, off"),
        ("ENABLE_SOT_STEP_PROFILER", "5:2", "true.*2:5"),
        ("SOT_MAX_ISA", "sse", "avx512, avx2, baseline"),
    ],
)
def test_a_malformed_value_lists_the_valid_ones(monkeypatch, variable, text, valid):
    with pytest.raises(ValueError, match=f"{variable} must be .*{valid}"):
        sot.config(**{variable: text})
    monkeypatch.setenv(variable, text)
    with pytest.raises(ValueError, match=f"{variable} must be .*{valid}"):
        sot.symbolic_translate(fused)


@pytest.mark.parametrize(
    ("variable", "text", "name", "default"),
    [
        ("STRICT_MODE", "production", "strict_mode", False),
        ("MIN_GRAPH_SIZE", "1MB", "min_graph_size", 0),
    ],
)
def test_a_variable_of_other_software_is_ignored(monkeypatch, variable, text, name, default):
    with pytest.raises(ValueError, match=f"{name} must be"):
        sot.config(**{name: text})
    monkeypatch.setenv(variable, text)
    _config.check()
    assert _config.get(name) == default
    assert sot.stats(run_model()).native_ops > 0


@pytest.mark.parametrize(
    ("variable", "text", "name", "value"),
    [
        ("MIN_GRAPH_SIZE", "-1", "min_graph_size", 0),
        ("MIN_GRAPH_SIZE", "+1_000", "min_graph_size", 1000),
        ("MIN_GRAPH_SIZE", "9" * 30, "min_graph_size", 2**63 - 1),
        ("SOT_LOG_LEVEL", "-1", "log_level", 0),
        (
            "SOT_COLLECT_INFO",
            "compile_count[details], subgraph_info [details,], breakgraph_reason[ ],",
            "collect_info",
            {"compile_count", "subgraph_info[details]", "breakgraph_reason"},
        ),
    ],
)
def test_values_mean_what_they_do_to_paddle(monkeypatch, variable, text, name, value):
    with sot.config(**{name: text}):
        assert _config.get(name) == value
    monkeypatch.setenv(variable, text)
    assert _config.get(name) == value


def test_an_unknown_option_lists_the_known_ones():
    with pytest.raises(TypeError, match=r"'colour'.*log_level.*report"):
        sot.config(colour=1)


def test_without_dynamic_shapes_each_size_is_translated():
    for allowed, translations in (False, 4), (True, 2):
        with sot.config(allow_dynamic_shape=allowed):
            translated = sot.symbolic_translate(fused)
            for size in 4, 5, 6, 7, 7:
                np.testing.assert_allclose(translated(np.ones(size)), fused(np.ones(size)))
        assert sot.stats(translated).translations == translations


def test_a_graph_below_the_least_size_runs_on_the_framework():
    translated, x = sot.symbolic_translate(fused), np.ones(8)
    for least, native_ops in (4, 0), (3, 3):
        with sot.config(min_graph_size=least), sot.profile() as profile:
            for _ in range(3):
                np.testing.assert_allclose(translated(x), fused(x))
            assert sot.stats(translated).native_ops == native_ops
        assert any("MIN_GRAPH_SIZE" in op.reason for op in profile.ops) == (native_ops == 0)


def test_strict_mode_raises_on_a_fallback_and_not_on_a_break():
    def falls_back(x):
        sot.psdb.fallback()
        return x + 1

    translated = sot.symbolic_translate(falls_back)
    assert translated(1) == 2
    with sot.config(strict_mode=True):
        assert sot.stats(run_model()).graph_breaks == 1
        for function in translated, sot.symbolic_translate(falls_back):
            with pytest.raises(sot.GraphBreakError, match=r"fallback at .* \(requested\)"):
                function(1)
    assert translated(1) == 2


def test_strict_raises_the_facts_that_explain_gives():
    expected = sot.explain(run_model(32)).events[0]
    with pytest.raises(sot.GraphBreakError) as caught:
        sot.symbolic_translate(model, strict=True)(*arguments())
    assert caught.value.event == expected
    assert str(caught.value).splitlines() == [
        f"graph break at {place(scale, 'the break')} (tensor data): {expected.detail}",
        "    if y.sum() > 0:  # the break",
        f"  called from {place(model, 'scale(x)')} in model",
        f"  hint: {expected.hint}",
    ]


def test_giving_up_has_a_place_and_translate_all_prevents_it():
    def idle(x):
        return x

    translated = sot.symbolic_translate(idle)
    with sot.config(translate_all=True):
        assert [translated(1) for _ in range(1100)] == [1] * 1100
    assert sot.stats(translated).fallbacks == 0
    translated(1)
    (event,) = sot.explain(translated).events
    assert (event.category, str(event.place)) == ("no gain", place(idle, "def idle"))


def test_the_cache_folder_changes_within_a_process(tmp_path):
    def compile_new(constant):
        translated = sot.symbolic_translate(eval(f"lambda x: x * {constant} + x"))
        translated(np.ones(5))
        assert sot.stats(translated).kernels == 1

    with sot.config(cache_dir=tmp_path / "kernels"):
        compile_new(1.2345)
    compile_new(2.3456)
    assert len(list((tmp_path / "kernels").iterdir())) == 1


def test_nothing_is_printed_or_imported_unless_asked_for(tmp_path):
    result = run_script(
        tmp_path,
        """
        import sys
        import sot
        from tests.reports.programs import run_model
        with sot.config(max_isa="Baseline"):
            str(sot.explain(run_model()))
        try:
            sot.config(max_isa="avx2").__enter__()
        except ValueError as error:
            assert "once a kernel has been compiled" in str(error)
        else:
            raise AssertionError
        loaded = {"sot._reports", "jinja2", "tabulate", "graphviz", "pygments"} & set(sys.modules)
        assert not loaded, loaded
        """,
    )
    assert (result.stdout, result.stderr) == ("", "")
    assert {path.name for path in tmp_path.iterdir()} == {"script.py"}


def test_a_tilde_in_a_path_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    with sot.config(export="~/graphs", report="~/page.html"), sot.profile() as profile:
        sot.symbolic_translate(fused)(np.ones(2))
    profile.save_json("~/profile.json")
    assert {"graphs", "page.html", "profile.json"} == {path.name for path in tmp_path.iterdir()}
