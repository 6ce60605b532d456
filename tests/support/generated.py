"""Seeded programs of views, writes, reductions and branches, called on changing inputs."""

import random
import re
import warnings

import numpy as np

import sot
from tests.support.compare import assert_same

# `a` and `b` stand for matrices of `n` rows and `m` columns, `k` for an int and `r` for a float.
_EXPRESSIONS = """
    a + b; a * r - b; a - k; lib.tanh(a) * b; lib.where(a > b, a, b * r); lib.maximum(a, b); -a
    a + a.sum(0); a * b.mean(); a - b.sum(1)[:, None]; a[:1] + b; a + b[:, -1:]; a.T.T * 2; a + 0
    a.reshape(m, n).T + b; lib.concatenate([a[k:], b[:k]]); lib.cumsum(a, 0); a @ (b.T @ b) / 50
    lib.concatenate([a[:, :k], b[:, k:]], 1); a + lib.arange(m); a / (n + 1); a; a[:]; a.T.T
    a + a[k % n]; a + b[::2].sum() + a[1:-1].sum(); a.reshape(-1).reshape(a.shape); lib.exp(-a * a)
    a * (b > 0); a + b[index].sum(0); lib.abs(a)**0.5; a + state["kept"].sum(); a + len(b[k:])
"""
_STATEMENTS = """
    a += b * r; a *= 0.5; a[k % n] = r; a[:, :k] = b[:, :k] + 1; a[1:] -= b[:-1] * 1; a[::2] *= -1
    a[index] = 0.25; state["kept"] = a; state["count"] += 1; log.append(a[-1]); a[a > 1] = 1.0
    a = b if a.sum() > 0.01 else a; a = a + 1 if n > 4 else b; log.append((n * k, a.shape[1] // 2))
    a, b = b, a; a = a + noise(a); k = k + 1; r = r * 0.5
"""


def _choices(table):
    return [item.strip() for line in table.strip().splitlines() for item in line.split(";")]


def _source(rng):
    names, lines = ["x", "y"], []
    for number in range(rng.randint(3, 12)):
        is_statement = rng.random() < 0.4
        line = rng.choice(_choices(_STATEMENTS if is_statement else _EXPRESSIONS))
        chosen = {"a": rng.choice(names), "b": rng.choice(names)}
        line = re.sub(r"\b[ab]\b", lambda match, chosen=chosen: chosen[match[0]], line)
        if not is_statement:
            names.append(f"t{number}")
            line = f"{names[-1]} = {line}"
        lines.append(line)
    results = ", ".join(rng.sample(names, min(3, len(names))))
    body = "\n    ".join(["n, m = x.shape", *lines, f"return {results}"])
    return f"def program(x, y, index, k, r, state, log):\n    {body}\n"


def _observe(function, convert, seed, reseed):
    rng, seen = np.random.default_rng(seed), []
    reseed(seed)
    for call in range(12):
        n, m = (4, 3) if call < 2 else rng.integers(1 + (call < 6), 8, 2).tolist()
        memory = convert(rng.normal(size=(2 * n + 1, m)))
        layouts = [(memory[:n], memory[n + 1 :])] * 5 + [
            (memory[:n], memory[1 : n + 1]),
            (memory[:n],) * 2,
            (memory[:-1:2], convert(rng.normal(size=(m, n))).T),
        ]
        x, y = layouts[rng.integers(len(layouts)) if call > 3 else 0]
        index = convert(rng.integers(0, n + (call == 8), 2))
        state, log = {"kept": convert(np.ones(2)), "count": call}, []
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error")
                result = function(x, y, index, int(rng.integers(5)), rng.random(), state, log)
        except (IndexError, RuntimeError, ValueError) as error:
            result = error
        seen.append((result, x, y, memory, state, log))
    return seen


def check_program(seed, library, convert, noise, reseed):
    """Compare one program with eager execution, and return its counts."""
    source = _source(random.Random(seed))
    scope = {"lib": library, "noise": noise}
    exec(source, scope)
    translated = sot.symbolic_translate(scope["program"])
    expected = _observe(scope["program"], convert, seed, reseed)
    try:
        assert_same(_observe(translated, convert, seed, reseed), expected)
    except AssertionError as error:
        raise AssertionError(f"seed {seed}: {error}\n{source}") from None
    return sot.stats(translated)
