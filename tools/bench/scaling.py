"""Times translation, compilation and guards as a model gets deeper. Runs as a process of its own.

The models are narrow, so that the engine's own work shows rather than the arithmetic.
"""

import gc
import importlib
import json
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tools.bench.measure import Row
from tools.bench.targets import Verdict
from tools.bench.workload import Fn

DEPTHS = (12, 30, 60, 120)
PHASES = {"translation_ms": "translation", "compile_ms": "compilation", "guards_ms": "guards"}
#: A deep model outgrows the processor's caches, so a layer may cost somewhat more there. Work that
#: grows with the square of the depth would cost 10 times as much.
MOST_GROWTH_PER_LAYER = 2
REPEATS = 3
GUARD_REPEATS = 50


def llama(depth: int) -> tuple[Fn, Any]:
    import torch
    from transformers import LlamaConfig, LlamaModel

    sizes = {"vocab_size": 64, "hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 4}
    model = LlamaModel(LlamaConfig(num_hidden_layers=depth, **sizes)).eval().requires_grad_(False)
    return lambda ids: model(ids).last_hidden_state, torch.arange(8)[None]


def numpy_mlp(depth: int) -> tuple[Fn, Any]:
    """All of this one is native, so it loads the graph passes."""
    rng = np.random.default_rng(0)
    layers = [(rng.normal(size=(16, 16)), rng.normal(size=16)) for _ in range(depth)]

    def forward(x: Any) -> Any:
        for weight, bias in layers:
            x = x + np.tanh(x @ weight + bias)
            x = (x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True)
        return x

    return forward, rng.normal(size=(4, 16))


MODELS = {"llama": llama, "numpy_mlp": numpy_mlp}


def _milliseconds(call: Callable[..., object], *args: Any) -> float:
    start = time.thread_time()
    call(*args)
    return (time.thread_time() - start) * 1e3


def measure(model: str, depth: int) -> Row:
    """Return the best of a few fresh translations, in this thread's processor time."""
    sot, core = importlib.import_module("sot"), importlib.import_module("sot._core")
    fn, argument = MODELS[model](depth)
    fn(argument)
    trials = []
    for _ in range(REPEATS):
        importlib.import_module("sot._owners").forget()
        translated = sot.symbolic_translate(fn)
        # That has freed the last trial's kernels, or will once their cycle is collected.
        gc.collect()
        first, second = (_milliseconds(translated, argument) for _ in range(2))
        if not core.guards_hold(translated, [argument]):
            raise RuntimeError(f"{model} is not one segment:\n{sot.explain(translated)}")
        checks = [
            _milliseconds(core.guards_hold, translated, [argument]) for _ in range(GUARD_REPEATS)
        ]
        trials.append((first, second, min(checks)))
    best = dict(zip(PHASES, map(min, zip(*trials, strict=True)), strict=True))
    return {"model": model, "layers": depth, **best, "ops": sot.stats(translated).ops}


def verdicts(rows: Sequence[Row]) -> list[Verdict]:
    """Compare the cost of a layer in the deepest model with that in the shallowest."""
    by_size = {(row["model"], row["layers"]): row for row in rows}
    low, high = DEPTHS[0], DEPTHS[-1]
    found = []
    for key, phase in PHASES.items():
        growth = {
            model: by_size[model, high][key] / row[key]
            for (model, layers), row in by_size.items()
            if layers == low and (model, high) in by_size
        }
        shown = ", ".join(f"{factor:.3g}x on {model}" for model, factor in growth.items())
        met = max(growth.values()) <= MOST_GROWTH_PER_LAYER * high / low if growth else None
        found.append(Verdict(f"{phase}, {low} to {high} layers", "linear", shown, met))
    return found


def main(output: str) -> None:
    rows = [measure(model, depth) for model in MODELS for depth in DEPTHS]
    Path(output).write_text(json.dumps(rows))


if __name__ == "__main__":
    main(sys.argv[1])
