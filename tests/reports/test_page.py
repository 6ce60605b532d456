import base64
import html
import os
import re
import runpy
import shutil
import subprocess
import time

import numpy as np
import pytest

import sot
from tests.reports.programs import line, model, run_model, scale

HOSTILE = """\
import numpy as np
def f(x):
    y = x * 2 + 1  # </td><script>document.title = "broken"</script>
    print(end="<img src=x onerror=alert(1)>"[:0])
    return y
f.__code__ = f.__code__.replace(co_qualname="<b id=injected>")
"""


def kinds(page):
    return {int(n): kind for n, kind in re.findall(r'data-line="(\d+)" data-kind="(\w+)"', page)}


def page_of(tmp_path, function, *arguments):
    translated = sot.symbolic_translate(function)
    with sot.config(report=tmp_path / "page.html"):
        for _ in range(3):
            translated(*arguments)
    return (tmp_path / "page.html").read_text()


@pytest.fixture
def without_graphviz(monkeypatch):
    monkeypatch.setenv("PATH", "")


@pytest.mark.usefixtures("without_graphviz")
def test_lines_are_marked_and_the_page_needs_nothing_else(tmp_path):
    with sot.config(report=tmp_path / "page.html"):
        run_model()
    page = (tmp_path / "page.html").read_text()
    expected = {
        line(scale, "np.tanh"): "native",
        line(scale, "the break"): "python",
        line(model, "np.sort"): "framework",
        line(model, "the last kernel"): "native",
    }
    assert expected.items() <= kinds(page).items()
    for text in "x.shape[0]: 32 -> 48", "Keep the value in a tensor", "= tanh(", "Install Graphviz":
        assert text in html.unescape(page)
    assert not re.search(r"""<script|<link|@import|url\(|(src|href)=["'](?!#|data:)""", page)


@pytest.mark.usefixtures("without_graphviz")
def test_a_long_function_of_a_library_shows_only_the_lines_that_matter(tmp_path):
    (tmp_path / "site-packages").mkdir()
    script = tmp_path / "site-packages" / "library.py"
    script.write_text("def f(x):\n" + "    pass\n" * 40 + "    return x * 2 + 1\n")
    page = page_of(tmp_path, runpy.run_path(str(script))["f"], np.ones(4))
    assert re.findall(r'data-line="(\d+)"', page) == ["40", "41", "42"]


@pytest.mark.usefixtures("without_graphviz")
def test_what_follows_a_fallback_is_python(tmp_path):
    def f(x):
        y = x * 2 + 1
        sot.psdb.fallback()
        return np.exp(y)

    assert list(kinds(page_of(tmp_path, f, np.ones(4))).values()) == ["native", "python", "python"]


@pytest.mark.usefixtures("without_graphviz")
def test_a_function_without_source_and_an_empty_profile_have_pages(tmp_path):
    page = page_of(tmp_path, eval("lambda x: x * 2 + 1"), np.ones(4))
    assert (kinds(page), "source cannot be read" in page) == ({1: "native"}, True)
    sot.profile().save_html(tmp_path / "page.html")
    assert "No step was recorded" in (tmp_path / "page.html").read_text()


@pytest.mark.usefixtures("without_graphviz")
def test_an_inner_report_does_not_cut_the_outer_one_short(tmp_path):
    with sot.config(report=tmp_path / "outer.html"):
        run_model(32)
        with sot.config(report=tmp_path / "inner.html"):
            run_model(32, 32, 32)
        assert [path.name for path in tmp_path.iterdir()] == ["inner.html"]
        run_model(32)
    assert re.findall(r"<tr><td>(\d)</td>", (tmp_path / "outer.html").read_text()) == ["0", "1"]


@pytest.mark.usefixtures("without_graphviz")
def test_an_empty_page_replaces_a_stale_one_but_not_a_child_s(tmp_path):
    path = tmp_path / "page.html"
    with sot.config(report=path):
        path.write_text("the child's")
        os.utime(path, (time.time() + 1,) * 2)
    assert path.read_text() == "the child's"
    os.utime(path, (0, 0))
    with sot.config(report=path):
        pass
    assert "No step was recorded" in path.read_text()


@pytest.mark.browser
def test_chromium_shows_the_page_with_source_and_names_escaped(tmp_path):
    script = tmp_path / '<i id=injected>"a\\N&.py'
    script.write_text(HOSTILE)
    page = page_of(tmp_path, runpy.run_path(str(script))["f"], np.ones(4))
    (picture,) = re.findall(r'svg\+xml;base64,([^"]+)', page)
    assert script.name in html.unescape(base64.b64decode(picture).decode())

    # The page runs no script, so one around it asks the browser what it has made of it.
    (tmp_path / "probe.html").write_text("""<iframe src="page.html" width=1200 height=900 onload="
        const page = this.contentDocument, size = node => node.getBoundingClientRect();
        const colour = kind => this.contentWindow.getComputedStyle(
            page.querySelector(`[data-kind=${kind}] .kind`)).color;
        document.body.textContent = [
            'injected ' + page.querySelectorAll('#injected, script, [onerror]').length,
            'title ' + page.title,
            'picture ' + (page.querySelector('figure img').naturalWidth > 0),
            'bar ' + (size(page.querySelector('#timeline .bar i')).height > 0),
            'colours ' + (colour('native') != colour('python')),
            'fits ' + (page.documentElement.scrollWidth <= 1200),
            page.querySelector('[data-kind=native] .code').textContent,
        ].join('|')"></iframe>""")
    command = [
        shutil.which("chromium") or "chromium",
        *("--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"),
        *("--allow-file-access-from-files", f"--user-data-dir={tmp_path / 'browser'}"),
        *("--dump-dom", (tmp_path / "probe.html").as_uri()),
    ]
    environment = {**os.environ, "HOME": str(tmp_path)}
    dom = subprocess.run(
        command, env=environment, capture_output=True, text=True, check=True
    ).stdout
    assert html.unescape(re.search("<body>(.*)</body>", dom, re.DOTALL)[1]).split("|") == [
        "injected 0",
        "title sot profile: <b id=injected>",
        "picture true",
        "bar true",
        "colours true",
        "fits true",
        HOSTILE.splitlines()[2],
    ]
