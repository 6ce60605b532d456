"""Runs one test module in one mode, in as many processes as its crashes and hangs take."""

import contextlib
import dataclasses
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parents[2]
LOG_VARIABLE = "LIBRARY_TESTS_LOG"
#: Stands for a test where collecting or shutting down goes wrong.
WHOLE_MODULE = "(module)"
MODES = ("switch", "all")
#: After a mode: native code is checked against the framework, whose bits the program then gets.
VERIFIED = "+verify"

_SKIPPED_MARKS = "not (slow or xslow or network or db or single_cpu)"
#: pytest's statuses: all passed, some failed, and none was selected; and Ctrl-C.
_ORDERLY_STATUSES, _INTERRUPTED = (0, 1, 5), 2


class Outcome(NamedTuple):
    """How a test ended, and what it recorded as the property `compared`."""

    status: str
    detail: str = ""
    value: Any = None


@dataclasses.dataclass
class Run:
    """What a log says."""

    outcomes: dict[str, Outcome] = dataclasses.field(default_factory=dict)
    running: str | None = None
    #: The functions that the switch took.
    translated: int = 0


def read_log(log: Path) -> Run:
    """Replay a log. A test's later records, such as a failed teardown, replace its earlier ones."""
    run = Run()
    for record in map(json.loads, log.read_text().splitlines()):
        if "test" in record:
            name = record.pop("test")
            run.outcomes[name] = Outcome(**record)
        elif "running" in record:
            run.running = record["running"]
        else:
            run.translated += record["translated"]
    return run


def _environment(mode: str, log: Path) -> dict[str, str]:
    variables = {name: text for name, text in os.environ.items() if not name.startswith("SOT_")}
    if mode != "plain":
        from sot._site import child_variables

        variables |= child_variables() | {"SOT_CACHE_DIR": ""}
        variables["SOT_TRANSLATE_ALL"] = str(int(mode.startswith("all")))
        variables["SOT_VERIFY"] = str(int(mode.endswith(VERIFIED)))
    path = filter(None, (variables.get("PYTHONPATH"), str(ROOT)))
    return variables | {
        "PYTHONPATH": os.pathsep.join(path),
        "PYTHONHASHSEED": "0",
        "OMP_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
        LOG_VARIABLE: str(log),
    }


def _wait(process: subprocess.Popen[bytes], log: Path, timeout: float) -> int | None:
    """Return the exit status, or None once the log has not grown for `timeout` seconds."""
    size = -1
    while size < (size := log.stat().st_size):
        with contextlib.suppress(subprocess.TimeoutExpired):
            return process.wait(timeout)
    # This makes faulthandler print where it hangs.
    process.send_signal(signal.SIGABRT)
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(5)
    return None


def _run_pytest(arguments: list[str], mode: str, log: Path, timeout: float) -> Outcome | None:
    """Return what became of the process, unless it ended in order."""
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "--assert=plain"]
    command += ["-p", "tools.libraries.plugin", "-p", "no:cacheprovider", "--hypothesis-seed=0"]
    # Temporary files stay in this folder, and no project's settings apply.
    command += ["--basetemp=temporary", "-c", os.devnull, "--rootdir=.", "-m", _SKIPPED_MARKS]
    command += ["--continue-on-collection-errors"]
    command += ["-o", "filterwarnings=error:sot. native code disagrees"]
    printed = log.with_suffix(".txt")
    with printed.open("wb") as output:
        process = subprocess.Popen(
            [*command, *arguments],
            cwd=log.parent,
            env=_environment(mode, log),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
        )
    try:
        status = _wait(process, log, timeout)
    finally:
        process.kill()
        process.wait()
    if status in _ORDERLY_STATUSES and read_log(log).running is None:
        return None
    if status in (-signal.SIGINT, _INTERRUPTED):
        raise KeyboardInterrupt
    text = printed.read_text(errors="replace")
    return Outcome("hung" if status is None else "crashed", text)


def run_module(module: str, mode: str, keywords: str, timeout: float) -> Run:
    """Run a module's tests in the mode `plain`, or in one of MODES."""
    with tempfile.TemporaryDirectory(prefix="sot-") as folder:
        log = Path(folder, "log.jsonl")
        log.touch()
        while ending := _run_pytest(["-k", keywords, "--pyargs", module], mode, log, timeout):
            culprit = read_log(log).running
            with log.open("a") as file:
                print(json.dumps({"test": culprit or WHOLE_MODULE} | ending._asdict()), file=file)
                print(json.dumps({"running": None}), file=file)
            if culprit is None:
                break
        return read_log(log)
