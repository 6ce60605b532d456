import io
import re
import shutil
import sys

import numpy as np
import pytest

import sot
from tests.reports.programs import decode, line, model, place, run_model, run_script, scale


def collect(capsys, names, *sizes, **options):
    with sot.config(collect_info=names, **options):
        run_model(*sizes)
    return capsys.readouterr().out


def test_subgraph_info_counts_each_step(capsys):
    printed = collect(capsys, "subgraph_info", 32, 32, 32)
    assert re.findall(r"step (\d) \(model\):\n  subgraphs: 3, ops: 10\n", printed) == list("012")
    assert "tanh" not in printed


def test_subgraph_details_list_each_graph(capsys):
    printed = collect(capsys, " Subgraph_Info [ DETAILS ] ", 32, 32)
    assert printed.count(f"at {place(scale, 'np.tanh')}, ops: 5") == 2
    assert printed.count("= tanh(") == 2


@pytest.mark.parametrize("has_dot", [True, False])
def test_the_relation_is_drawn_for_steps_with_a_new_subgraph(
    capsys, monkeypatch, tmp_path, has_dot
):
    if has_dot and not shutil.which("dot"):
        pytest.skip("Graphviz is not installed")
    monkeypatch.chdir(tmp_path)
    if not has_dot:
        monkeypatch.setenv("PATH", "")
    printed = collect(capsys, "subgraph_relation", 32, 32, 48)
    files = sorted((tmp_path / "subgraph_relation").iterdir())
    suffix = "svg" if has_dot else "dot"
    assert [file.name for file in files] == [f"subgraph_relation_{n}.{suffix}" for n in (0, 2)]
    assert all(file.name in printed for file in files)
    assert ("install Graphviz" in printed) is not has_dot
    picture = files[0].read_text().replace("&#45;&gt;", "->").replace(" -> ", "->")
    (between,) = set(re.findall(r"(tensor\d+)->subgraph1", picture))
    assert f"subgraph0->{between}" in picture


def test_the_hit_rate_is_the_share_of_inputs_that_subgraphs_made(capsys):
    # The second subgraph reads `y`; the third reads the new `y`, and `w`.
    printed = collect(capsys, "new_symbol_hit_rate", 32, 32)
    assert printed.count("hit rate: 0.67 (earlier subgraphs made 2 of later ones' 3 inputs)") == 2


def test_a_tensor_at_a_reused_address_is_no_hit(capsys):
    @sot.skip
    def replace(box):
        box.pop()
        box.append(np.ones(4))

    def f(x):
        box = [x + 1]
        replace(box)
        return box[0] * 2

    translated = sot.symbolic_translate(f)
    with sot.config(collect_info="new_symbol_hit_rate", serialize_info=True):
        for _ in range(3):
            translated(np.ones(4))
    rates = decode(capsys.readouterr().out, "new_symbol_hit_rate")
    assert rates == [{"subgraphs": 2, "inputs": 1, "hits": 0, "rate": 0}] * 3


def test_breaks_are_grouped_with_the_most_frequent_first(capsys):
    def f(x):
        print(end="")
        x = x + x.sum().item()
        return x + x.max().item()

    with sot.config(collect_info=["breakgraph_reason"]):
        sot.symbolic_translate(f)(np.ones(3))
        assert capsys.readouterr().out == ""
    printed = capsys.readouterr().out
    assert re.findall(r"^  (\w.*) \((\d)\):$", printed, re.MULTILINE) == [
        ("tensor data", "2"),
        ("unknown call", "1"),
    ]
    assert f"1 x graph break at {place(f, 'print')}" in printed


def test_an_inner_block_does_not_end_the_outer_report(capsys):
    with sot.config(collect_info="guard_failures"):
        run_model()
        with sot.config(collect_info=""):
            run_model(32, 64)
        assert capsys.readouterr().out == ""
    printed = capsys.readouterr().out
    assert "x.shape[0]: 32 -> 48" in printed
    assert "64" not in re.findall(r"-> (\d+)", printed)


def test_all_reports_can_be_serialised(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    names = (
        "subgraph_info[details],subgraph_relation,compile_count,breakgraph_reason,guard_failures"
    )
    printed = collect(capsys, names, 32, 32, 48, serialize_info="yes")
    assert re.fullmatch(r"(<sot>\S+</sot>\n)+", printed)
    info = decode(printed, "subgraph_info")
    assert [[graph["OpNum"] for graph in step] for step in info] == [[5, 1, 4]] * 3
    assert "tanh" in info[0][0]["Graph"]
    assert [picture["subgraphs"] for picture in decode(printed, "subgraph_relation")] == [3, 3]
    (counts,) = decode(printed, "compile_count")
    assert {(row["function"], row["line"]): row["count"] for row in counts} == {
        ("model", line(model, "def")): 4,
        ("scale", line(scale, "def")): 2,
    }
    (breaks,) = decode(printed, "breakgraph_reason")
    assert breaks["count"] == {"tensor data": 2}
    (failures,) = decode(printed, "guard_failures")
    assert failures[0]["detail"] == "x.shape[0]: 32 -> 48"
    assert "input_spec" in failures[0]["hint"]


def test_the_environment_gets_final_reports_at_exit_and_only_from_its_process(tmp_path):
    result = run_script(
        tmp_path,
        """
        import multiprocessing, os, sys, warnings
        from tests.reports.programs import run_model

        if __name__ == "__main__":
            warnings.simplefilter("ignore", DeprecationWarning)
            run_model()
            if os.fork() == 0:
                sys.exit()
            os.wait()
            del os.environ["SOT_COLLECT_INFO"]
            worker = multiprocessing.get_context("spawn").Process(target=run_model, args=(8,))
            worker.start()
            worker.join()
            assert worker.exitcode == 0 and not os.path.exists("page.html")
            os.chdir("..")
            print("the end")
        """,
        SOT_COLLECT_INFO="compile_count, breakgraph_reason, guard_failures",
        SOT_REPORT="page.html",
    )
    assert result.stderr == ""
    assert re.findall(r"^the end|(?<=^\[sot\] )\w+", result.stdout, re.MULTILINE) == [
        "the end",
        "compile_count",
        "breakgraph_reason",
        "guard_failures",
    ]
    assert re.search(rf"model +{re.escape(place(model, 'def'))} +4\n", result.stdout)
    assert f"graph break at {place(scale, 'the break')}" in result.stdout
    assert "x.shape[0]: 32 -> 48" in result.stdout
    assert 'data-kind="python"' in (tmp_path / "page.html").read_text()


def test_a_report_that_cannot_be_delivered_only_warns(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "subgraph_relation").write_text("in the way")
    closed = io.StringIO()
    closed.close()
    monkeypatch.setattr(sys, "stdout", closed)
    options = sot.config(collect_info="subgraph_info,subgraph_relation")
    with pytest.warns(RuntimeWarning) as caught, options:
        run_model(32)
    assert [str(warning.message).split()[3] for warning in caught] == ["print", "write"]


@pytest.mark.parametrize("level", range(5))
def test_each_log_level_adds_to_the_one_below(capsys, level):
    with sot.config(log_level=level):
        run_model(32, 32, 48)
    printed = capsys.readouterr()
    least_levels = {
        f"graph break at {place(scale, 'the break')}": 1,
        "x.shape[0]: 32 -> 48": 1,
        "cache miss: model": 2,
        "cache hit: segment": 2,
        "x is float64[32, 8]": 2,
        "opcode LOAD_GLOBAL 'np' in scale": 3,
        "= tanh(": 4,
        "kernel0(": 4,
    }
    assert {text: text in printed.err for text in least_levels} == {
        text: level >= least for text, least in least_levels.items()
    }
    assert printed.out == ""
    assert (printed.err == "") == (level == 0)


def test_a_retranslation_of_a_decorated_function_shows_its_def():
    @sot.symbolic_translate(
        backend="replay",
    )
    def decorated(x):
        return x + 1

    decorated(np.ones(2))
    decorated(np.ones(3))
    assert [event.place.source for event in sot.explain(decorated).events] == ["def decorated(x):"]
