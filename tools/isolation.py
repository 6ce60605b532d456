"""Runs work in a child process, so that a crash or a hang costs only the item at hand."""

import contextlib
import faulthandler
import multiprocessing
import os
import signal
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import NamedTuple, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class Crash(NamedTuple):
    """How the child ended while working on an item, and what it printed for that item."""

    reason: str
    log: str


def run_isolated(
    work: Callable[[Item], Result], items: Iterable[Item], timeout: float
) -> Iterator[tuple[Item, Result | Crash]]:
    """Yield each item with `work(item)`. One child serves them all until it crashes.

    The child is a new interpreter in a scratch folder, so `work` must be picklable.
    """
    pending = deque(items)
    while pending:
        with tempfile.TemporaryDirectory(prefix="sot-") as folder:
            yield from _run_child(work, pending, timeout, Path(folder))


def _run_child(
    work: Callable[[Item], Result], pending: deque[Item], timeout: float, folder: Path
) -> Iterator[tuple[Item, Result | Crash]]:
    log = folder / "log.txt"
    log.touch()
    context = multiprocessing.get_context("spawn")
    reader, writer = context.Pipe(duplex=False)
    child = context.Process(target=_serve, args=(work, list(pending), writer, log))
    child.start()
    writer.close()
    try:
        while pending:
            item = pending.popleft()
            try:
                if reader.poll(timeout):
                    yield item, reader.recv()
                    continue
                reason = f"no answer in {timeout:g} s"
                _dump_stack(child)
            except EOFError:
                child.join(timeout)
                reason = _describe_exit(child.exitcode)
            yield item, Crash(reason, log.read_text(errors="replace"))
            return
    finally:
        reader.close()
        child.kill()
        child.join()


def _serve(
    work: Callable[[Item], Result], items: list[Item], results: Connection, log: Path
) -> None:
    os.chdir(log.parent)
    with Path(os.devnull).open("rb") as nothing, log.open("ab") as output:
        os.dup2(nothing.fileno(), 0)
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
    faulthandler.enable()
    for item in items:
        log.write_bytes(b"")
        results.send(work(item))


def _dump_stack(child: BaseProcess) -> None:
    """End a hung child in a way that makes faulthandler log where it was."""
    assert child.pid is not None
    with contextlib.suppress(ProcessLookupError):
        os.kill(child.pid, signal.SIGABRT)
    child.join(5)


def _describe_exit(status: int | None) -> str:
    if status is not None and status < 0:
        return f"killed by {signal.Signals(-status).name}"
    return f"exited with status {status}"
