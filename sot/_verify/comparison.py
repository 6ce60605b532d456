"""Runs some calls as machine code and on the framework, and compares what they give."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from sot import _core
from sot._errors import is_interruption
from sot._verify import tensors
from sot._verify.calls import BoundCall
from sot._verify.rounding import Differences, Noise
from sot._verify.tensors import Array, Layout, Tensor

_MOST_NOISY_RUNS = 16


class Subject(NamedTuple):
    """A tensor that both sides give: a new one, an input after the writes, or a gradient."""

    kind: Literal["result", "input", "gradient"]
    register: int


class Mismatch(NamedTuple):
    """How the two sides differ after `call`."""

    call: BoundCall
    #: By register, as the framework's calls gave them.
    layouts: dict[int, Layout]
    #: None if the framework raised.
    subject: Subject | None
    #: That exception, the layout that native code gave, or the elements that differ.
    found: str | Layout | Differences


def same_layout(first: Layout, second: Layout, *, strides: bool) -> bool:
    """The stride of an axis with one element is never used."""
    if (first.dtype, first.shape) != (second.dtype, second.shape):
        return False
    axes = zip(first.shape, first.strides, second.strides, strict=True)
    return not strides or all(size == 1 or one == other for size, one, other in axes)


class Comparison:
    """One run of one region."""

    def __init__(self, trial: object, framework: str, inputs: dict[int, Tensor]) -> None:
        self._trial, self._framework, self._inputs = trial, framework, inputs
        self._layouts = {key: tensors.layout_of(tensor) for key, tensor in inputs.items()}
        # Native code refuses to run where NumPy would warn, so a warning is a mismatch too.
        self._errors = {
            name: "ignore" if action == "ignore" else "raise"
            for name, action in np.geterr().items()
        }

    def _detached(self, *, copied: bool) -> dict[int, Tensor]:
        return {
            key: tensors.detached(tensor, self._framework, copied=copied)
            for key, tensor in self._inputs.items()
        }

    def _seeds(self, outputs: dict[int, Tensor]) -> dict[int, Tensor]:
        random, seeds = np.random.default_rng(0), {}
        for key, output in outputs.items():
            layout = tensors.layout_of(output)
            values = random.standard_normal(layout.shape) if layout.is_float else 0
            seeds[key] = tensors.filled_like(output, self._framework, values)
        return seeds

    def _run_native(
        self, calls: list[BoundCall], end: int
    ) -> tuple[dict[Subject, Tensor], dict[int, Tensor]] | None:
        """Return what it gives, and the gradients that its outputs got. None if it refuses."""
        writes = any(call.step.written for call in calls)
        inputs = self._detached(copied=True) if writes else self._inputs
        raw = _core.run_trial(self._trial, end, inputs)
        if raw is None:
            return None
        outputs, backward = raw
        given = {Subject("result", key): tensor for key, tensor in outputs.items()}
        if writes:
            given |= {Subject("input", key): tensor for key, tensor in inputs.items()}
        if backward is None:
            return given, {}
        run, saved, edges = backward
        seeds = self._seeds(outputs)
        gradients = _core.run_backward(run, saved, tuple(seeds.values()))
        if gradients is None:
            return given, {}
        given |= {Subject("gradient", key): g for key, g in zip(edges, gradients, strict=True)}
        return given, seeds

    def _run_framework(
        self,
        calls: list[BoundCall],
        seeds: dict[int, Tensor],
        run: Callable[[BoundCall, dict[int, Tensor]], dict[int, Tensor]],
    ) -> dict[Subject, Tensor | None]:
        inputs = self._detached(copied=any(call.step.written for call in calls))
        values = dict(inputs)
        # A view that outlives the region makes an output of its base.
        bases = {key for call in calls if call.views for key in call.reads}
        for call in calls:
            values |= run(call, values)
            for key in set(call.releases) - bases:
                values.pop(key, None)
        given = {Subject("result", key): tensor for key, tensor in values.items()}
        given |= {Subject("input", key): tensor for key, tensor in inputs.items()}
        if seeds:
            seeded = [(values[key], seed) for key, seed in seeds.items()]
            gradients = tensors.gradients(self._framework, seeded, inputs)
            given |= {Subject("gradient", key): g for key, g in gradients.items()}
        return given

    def _run_exactly(self, call: BoundCall, values: dict[int, Tensor]) -> dict[int, Tensor]:
        with np.errstate(**self._errors):  # type: ignore[arg-type]
            made = call.run(values)
        self._layouts |= {key: tensors.layout_of(tensor) for key, tensor in made.items()}
        return made

    def _values(self, given: dict[Subject, Tensor | None], subject: Subject) -> Array:
        """A missing gradient counts as zeros."""
        tensor = given.get(subject)
        if tensor is None:
            return np.zeros(self._layouts[subject.register].shape, np.float32)
        return tensors.read(tensor)

    def compare(self, calls: list[BoundCall], *, is_prefix: bool = True) -> Mismatch | None:
        """Compare the region's own code; or compile a prefix, and compare what later calls use."""

        def mismatch(subject: Subject | None, found: str | Layout | Differences) -> Mismatch:
            return Mismatch(calls[-1], self._layouts, subject, found)

        native = self._run_native(calls, calls[-1].end if is_prefix else 0)
        if native is None:
            return None
        actual, seeds = native
        with np.errstate(all="ignore"):
            try:
                expected = self._run_framework(calls, seeds, self._run_exactly)
            except Exception as error:
                if is_interruption(error) or isinstance(error, MemoryError):
                    raise
                return mismatch(None, repr(error))
            views = {key for call in calls for key in call.views}
            for subject, tensor in actual.items():
                layout = tensors.layout_of(tensor)
                has_strides = subject.kind == "result" and subject.register not in views
                if not same_layout(self._layouts[subject.register], layout, strides=has_strides):
                    return mismatch(subject, layout)
            differences = self._beyond_rounding(calls, seeds, expected, actual)
        return next((mismatch(*entry) for entry in differences.items()), None)

    def _beyond_rounding(
        self,
        calls: list[BoundCall],
        seeds: dict[int, Tensor],
        expected: dict[Subject, Tensor | None],
        actual: dict[Subject, Tensor | None],
    ) -> dict[Subject, Differences]:
        largest = max(math.prod(layout.shape) for layout in self._layouts.values())
        differences = {}
        missing = [s for s in expected if s.kind == "gradient" and s not in actual]
        for subject in [*actual, *missing]:
            layout = self._layouts[subject.register]
            # The gradient of a broadcast is a sum that no call shows.
            terms = largest / math.prod(layout.shape) if subject.kind == "gradient" else 1
            values = self._values(expected, subject), self._values(actual, subject)
            differences[subject] = Differences(*values, layout.dtype, terms)
        failures = 0
        for number in range(_MOST_NOISY_RUNS):
            if not any(differences.values()) or not any(call.roundings for call in calls):
                break
            noise = Noise(self._framework, number, self._layouts)
            try:
                noisy = self._run_framework(calls, seeds, noise.run)
            except Exception as error:  # The noise may move a computed index out of range.
                failures += 1
                if is_interruption(error) or failures == _MOST_NOISY_RUNS:
                    raise
                continue
            for subject, found in differences.items():
                found.explain(self._values(noisy, subject))
        return {subject: found for subject, found in differences.items() if found}
