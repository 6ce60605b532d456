"""Runs the reports that options ask for. One ends with its `config` block, or with the process."""

import atexit
import contextlib
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from sot import _config
from sot._errors import is_interruption
from sot._reports import output, steps
from sot._reports.collector import FINAL_REPORTS, Collector
from sot._reports.recording import Recording, make_step, step_table
from sot._reports.tally import Tally

_MOST_ROWS = 10


class _StepPrinter:
    """ENABLE_SOT_STEP_PROFILER."""

    def __init__(self, chosen: range) -> None:
        self.chosen = chosen
        self._seen = 0
        self._origin: int | None = None

    def add(self, raw: steps.RawStep) -> None:
        number, self._seen = self._seen, self._seen + 1
        self._origin = self._origin or raw.begin
        if number >= self.chosen.stop:
            steps.subscribe(self.add, None)
        if number not in self.chosen:
            return
        totals, parts = raw.unpack()
        step = make_step(number, raw.function.name, raw.begin - self._origin, *parts)
        tally = Tally()
        tally.add(totals, raw.find("device"))
        content: object
        if output.serialized:
            content = {**step._asdict(), **tally.data()}
        else:
            content = "\n".join([step_table([(str(number), step)]), *tally.tables(_MOST_ROWS)])
        output.show("step_profiler", f" of step {number} ({step.function})", content)


class _Session:
    """What the options of this process have asked for so far."""

    def __init__(self) -> None:
        self.collector = Collector()
        self.owed: set[str] = set()
        self.printer = _StepPrinter(range(0))
        #: By the value of `report`: where that was when it was asked for, and what goes there.
        self.pages: dict[str, tuple[Path, Recording]] = {}
        self.page = ""

    def update(self) -> None:
        # What an inner block only hides is still to come.
        self.finish(frozenset().union(*_config.layers("collect_info")), _config.layers("report"))
        output.serialized = _config.get("serialize_info")

        if not any(_config.layers("collect_info")):
            self.collector.steps = 0
        self.collector.names = _config.get("collect_info")
        steps.subscribe(self.collector.add, self.collector.detail)
        self.owed |= self.collector.names.intersection(FINAL_REPORTS)

        if (chosen := _config.get("step_profiler")) != self.printer.chosen:
            steps.subscribe(self.printer.add, None)
            self.printer = _StepPrinter(chosen)
            if chosen:
                steps.subscribe(self.printer.add)

        if (page := _config.get("report")) != self.page:
            if self.page in self.pages:
                self.pages[self.page][1].stop()
            self.page = page
            if page and page not in self.pages:
                self.pages[page] = _anchored(page), Recording(range(sys.maxsize))
            if page:
                self.pages[page][1].start()

    def finish(self, kept_reports: frozenset[str], kept_pages: list[str]) -> None:
        for name in FINAL_REPORTS:
            if name in self.owed - kept_reports:
                self.owed.remove(name)
                with _only_warning(name):
                    self.collector.finish(name)
        for key in [key for key in self.pages if key not in kept_pages]:
            path, recording = self.pages.pop(key)
            recording.stop()
            with _only_warning(key):
                _write_page(path, recording)

    def forget(self) -> None:
        """Leave what is printed or written at the end to the process that asked for it."""
        self.owed.clear()
        for _, recording in self.pages.values():
            recording.stop()
        self.pages.clear()


def _anchored(path: str) -> Path:
    """Make a path immune to later changes of the working folder."""
    try:
        return Path(path).absolute()
    except OSError:
        return Path(path)


def _write_page(path: Path, recording: Recording) -> None:
    from sot._reports import page

    # A process that only started the real program must not replace its page by an empty one.
    age = (time.perf_counter_ns() - recording.origin) / 1e9
    if recording.seen or not path.is_file() or path.stat().st_mtime < time.time() - age:
        output.save(path, page.render(recording))


@contextlib.contextmanager
def _only_warning(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The user's program must go on.
        if is_interruption(error):
            raise
        output.warn(f"sot could not make the report {name}: {error!r}")


_session = _Session()


def update() -> None:
    """Start and end reports as the options now say."""
    with steps.lock:
        _session.update()


def _is_worker() -> bool:
    """Tell whether `multiprocessing` started this process, which only inherited the variables."""
    multiprocessing = sys.modules.get("multiprocessing")
    return bool(multiprocessing and multiprocessing.parent_process()) or any(
        "from multiprocessing.forkserver import" in argument for argument in sys.orig_argv
    )


def _keep_interrupted_status() -> None:
    """Have a program that Ctrl-C has ended die of SIGINT, as it would with no report.

    CPython only remembers whether the latest string or file that it ran ended that way, and
    templates and named tuples run strings.
    """
    if type(getattr(sys, "last_value", None)) is KeyboardInterrupt and not hasattr(sys, "ps1"):
        with contextlib.suppress(KeyboardInterrupt):
            exec("raise KeyboardInterrupt")


@atexit.register
def _finish() -> None:
    if _is_worker():
        _session.forget()
    with steps.lock:
        _session.finish(frozenset(), [])
    _keep_interrupted_status()


os.register_at_fork(after_in_child=_session.forget)
