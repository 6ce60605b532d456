"""Loads the profiler, the reports and the exporter when they are first asked for."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sot import _config, _parsers

if TYPE_CHECKING:
    from sot._reports.profile import Profile


def profile(steps: range | None = None) -> Profile:
    """Return a context manager that times the calls of translated functions, in all threads.

    Args:
        steps: Which of those calls to keep, counted from 0. None keeps all.
    """
    if steps is not None and not isinstance(steps, range):
        raise TypeError(f"steps must be None or a range, such as range(2, 5), not {steps!r}")
    if steps is not None and (not steps or min(steps[0], steps[-1]) < 0):
        raise ValueError(f"steps must hold at least one step, counted from 0, not {steps!r}")
    from sot._reports.profile import Profile

    return Profile(_parsers.ALL_STEPS if steps is None else steps)


def _update_reports(_: object) -> None:
    from sot._reports import switches

    switches.update()


def _export_programs(folder: str) -> None:
    from sot._program.script import export_to

    export_to(folder)


_config.subscribe(_update_reports, "collect_info", "serialize_info", "step_profiler", "report")
_config.subscribe(_export_programs, "export")
