"""The benchmark's verdicts, and what it keeps of a run."""

import pytest

from tools.bench import markdown
from tools.bench.report import Report


def row(workload, group, engine, speedup, warmup=1.0, rss=300, **more):
    figures = {"speedup": speedup, "steady_us": 1500, "warmup_s": warmup, "peak_rss_mb": rss}
    return {
        "workload": workload,
        "group": group,
        "engine": engine,
        "status": "ok",
        **figures,
        **more,
    }


def depths(guards):
    return [
        {
            "model": "m",
            "layers": n,
            "ops": n,
            "translation_ms": n,
            "compile_ms": 5 + n,
            "guards_ms": ms,
        }
        for n, ms in zip((12, 120), guards)
    ]


REPORT = Report(
    {"cpus": 2},
    [
        row("a", "fusion", "eager", 1),
        row("a", "fusion", "sot", 16, warmup=0.1, rss=420),
        row("a", "fusion", "inductor", 2, warmup=20),
        row("a", "fusion", "numba", 20),
        row("b", "fusion", "sot", 2, warmup=0.4),
        row("b", "fusion", "inductor", 2, warmup=20),
        row("c", "fusion", "sot", 0.5),
        {"workload": "c", "group": "fusion", "engine": "inductor", "status": "failed"},
        row("d", "decode", "sot", 3, cached_warmup_s=1),
        row("d", "decode", "inductor", 2, warmup=30, cached_warmup_s=4),
    ],
    depths((1, 100)),
)


@pytest.mark.parametrize(
    ("subject", "target", "measured", "met"),
    [
        ("fusion", "2x Inductor", "2.83x (mean of 2)", True),
        ("decode", "1.7x Inductor", "1.5x (mean of 1)", False),
        ("overhead", "5x eager", "", None),
        ("each workload", "never below eager", "0.5x on c", False),
        ("each workload", "0.9x its best peer", "0.8x on a", False),
        ("warm-up of functions, empty cache", "50x sooner than Inductor", "100x (mean of 2)", True),
        ("warm-up of models, warm cache", "5x sooner than Inductor", "4x (mean of 1)", False),
        ("peak memory", "eager's plus 100 MB", "+120 MB on a", False),
        ("translation, 12 to 120 layers", "linear", "10x on m", True),
        ("guards, 12 to 120 layers", "linear", "100x on m", False),
    ],
)
def test_verdicts(subject, target, measured, met):
    assert (subject, target, measured, met) in REPORT.verdicts()


def test_a_saved_run_gives_the_same_tables_and_takes_new_rows(tmp_path):
    REPORT.save(tmp_path / "run.json")
    loaded = Report()
    loaded.load(tmp_path / "run.json")
    assert markdown.render(loaded) == markdown.render(REPORT)
    assert "| `c` | 1.5 ms | 0.5 | failed |  |" in markdown.render(loaded)
    loaded.add([row("c", "fusion", "sot", 4)])
    assert ("each workload", "never below eager", "at least 2x on b", True) in loaded.verdicts()


@pytest.mark.parametrize("text", ["[]", "{", '{"version": 2, "machine": {}, "results": []}'])
def test_other_files_are_refused(tmp_path, text):
    (tmp_path / "run.json").write_text(text)
    with pytest.raises(ValueError, match=r"no benchmark results|Expecting|version 2"):
        Report().load(tmp_path / "run.json")


def test_a_speedup_is_against_the_fastest_eager_of_the_run():
    report = Report()
    report.add(
        [row("a", "fusion", "sot", 8, eager_us=12000), row("b", "fusion", "sot", 6, eager_us=9000)]
    )
    assert [each["speedup"] for each in report.results] == [8, 6]
    report.add([row("a", "fusion", "inductor", 2, eager_us=3000)])
    assert [each["speedup"] for each in report.results] == [2, 6, 2]
    report.add([row("a", "fusion", "eager", 3, eager_us=4500)])
    assert [each["speedup"] for each in report.results] == [1, 6, 1, 1]
