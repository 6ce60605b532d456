"""A program with a known break and a known retranslation, and ways to read reports."""

import base64
import inspect
import json
import os
import re
import subprocess
import sys

import numpy as np

import sot


def scale(x):
    y = np.tanh(x) * 2 + 1
    if y.sum() > 0:  # the break
        y = y - 1
    return y


def model(x, w):
    y = scale(x)
    z = np.sort(y)  # the framework's op
    return np.exp(z * w) + 3  # the last kernel


def line(function, text):
    lines, first = inspect.getsourcelines(function)
    return first + next(number for number, source in enumerate(lines) if text in source)


def place(function, text):
    return f"{inspect.getsourcefile(function)}:{line(function, text)}"


def arguments(rows=32):
    return np.linspace(0, 1, rows * 8).reshape(rows, 8), np.full(8, 0.5)


def run_model(*sizes):
    translated = sot.symbolic_translate(model)
    for rows in sizes or (32, 32, 32, 48, 48, 48):
        # `np.testing` would import pytest, and with it modules that only reports may load.
        actual, expected = translated(*arguments(rows)), model(*arguments(rows))
        assert np.allclose(actual, expected, rtol=1e-7, atol=0)
    return translated


def decode(printed, name):
    payloads = re.findall("<sot>(.*?)</sot>", printed)
    reports = [json.loads(base64.b64decode(payload)) for payload in payloads]
    assert all(report["version"] == 1 for report in reports)
    return [report[name] for report in reports if name in report]


def run_script(folder, source, stdin="", **variables):
    script = folder / "script.py"
    script.write_text(inspect.cleandoc(source) + "\n")
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), **variables}
    return subprocess.run(
        [sys.executable, script],
        input=stdin,
        env=environment,
        cwd=folder,
        capture_output=True,
        text=True,
        check=True,
    )
