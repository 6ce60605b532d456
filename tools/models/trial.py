"""Runs one architecture eagerly and translated, and compares the two."""

import functools
import gc
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import sot
from tools.models.architectures import ARCHITECTURES, Inputs
from tools.models.frameworks import Framework, load_framework
from tools.snapshot import MismatchError, Snapshot, compare, snapshot

# The first call records, the second compiles, the third replays.
CALLS = 3


class Trial(NamedTuple):
    #: How the results differed from eager's; empty if they matched.
    mismatch: str
    fallbacks: int
    graph_breaks: int
    #: Those of the breaks at which the model itself reads a tensor's value.
    data_breaks: int
    graphs: int
    ops: int
    native_ops: int
    #: Seconds for each call.
    eager_times: list[float]
    times: list[float]
    explanation: str

    @property
    def first_call_ratio(self) -> float:
        return self.times[0] / self.eager_times[0]


@functools.cache
def _start(name: str) -> Framework:
    """Load the framework and sot's tables for it, which a process pays for only once."""
    framework = load_framework(name)
    sot.symbolic_translate(lambda x: x + x)(framework.tensor(np.ones(2, np.float32)))
    return framework


def _run(
    framework: Framework, model: Callable[..., Any], inputs: list[Inputs]
) -> tuple[list[Snapshot], list[float]]:
    results, times = [], []
    # A full collection takes longer than a small model's call, so none may be due.
    gc.collect()
    for call in [framework.bind(model, one) for one in inputs]:
        with framework.no_grad():
            start = time.perf_counter()
            result = call()
            times.append(time.perf_counter() - start)
        results.append(snapshot(result))
    return results, times


def run_trial(name: str) -> Trial:
    """Call a fresh instance of the architecture each way, with new inputs on every call."""
    (architecture,) = (one for one in ARCHITECTURES if one.name == name)
    framework = _start(architecture.framework)
    weights = framework.make_weights(architecture)
    rng = np.random.default_rng(1)
    inputs = [architecture.make_inputs(rng) for _ in range(CALLS)]

    def fresh() -> Any:
        return framework.instantiate(architecture, weights)

    # Lazy imports and the framework's kernel caches would otherwise count against eager alone.
    _run(framework, fresh(), inputs[:1])
    expected, eager_times = _run(framework, fresh(), inputs)
    translated = sot.symbolic_translate(fresh())
    actual, times = _run(framework, translated, inputs)

    mismatch = ""
    try:
        for call, (got, want) in enumerate(zip(actual, expected, strict=True), start=1):
            compare(got, want, f"call {call}")
    except MismatchError as error:
        mismatch = str(error)
    explanation = sot.explain(translated)
    stats = explanation.stats
    return Trial(
        mismatch=mismatch,
        fallbacks=stats.fallbacks,
        graph_breaks=stats.graph_breaks,
        data_breaks=sum(event.category == "tensor data" for event in explanation.events),
        graphs=stats.graphs,
        ops=stats.ops,
        native_ops=stats.native_ops,
        eager_times=eager_times,
        times=times,
        explanation=str(explanation),
    )
