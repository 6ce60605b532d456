"""`--log-file`: runs a command as a child, and copies its output as it comes."""

import contextlib
import ctypes
import os
import resource
import select
import signal
import sys
import termios
import threading
import tty
from collections.abc import Mapping
from pathlib import Path
from typing import NoReturn

from sot._cli.parser import UsageError

_FORWARDED = {
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGALRM,
    signal.SIGWINCH,
}
_PR_SET_PDEATHSIG = 1
#: The `si_code` of a signal from the terminal, which has reached the child as well.
_SI_KERNEL = 0x80
_CHUNK = 1 << 16
#: More than a pipe holds. What comes after that is not the ended child's.
_CHUNKS_AFTER_END = 64


def _channel(stream: int) -> tuple[int, int]:
    """Return the ends to read and to write. A program that had a terminal still has one."""
    if not os.isatty(stream):
        return os.pipe()
    ours, theirs = os.openpty()
    tty.setraw(theirs)  # The real terminal translates line ends, and the log is spared that.
    termios.tcsetwinsize(theirs, termios.tcgetwinsize(stream))
    return ours, theirs


def _write(descriptor: int, data: bytes) -> None:
    while data:
        try:
            data = data[os.write(descriptor, data) :]
        except BlockingIOError:
            select.select([], [descriptor], [])


class _Copier:
    """Copies from each source to its stream and to the log."""

    def __init__(self, streams: dict[int, int], log: int) -> None:
        self.streams = streams
        self._log: int | None = log

    def copy(self, source: int) -> None:
        try:
            data = os.read(source, _CHUNK)
        except OSError:  # This is how a terminal ends.
            data = b""
        try:
            if self._log is not None:
                _write(self._log, data)
        except OSError as error:
            self._log = None
            print(f"sot: the log file ends here: {error.strerror}", file=sys.stderr)
        try:
            _write(self.streams[source], data)
        except OSError:  # The program then finds its pipe broken, as it would have.
            data = b""
        if not data:
            del self.streams[source]
            os.close(source)

    def copy_until(self, ended: int) -> None:
        """Copy until `ended` can be read, and then what is waiting."""
        while ended not in (ready := select.select([*self.streams, ended], [], [])[0]):
            for source in ready:
                self.copy(source)
        for _ in range(_CHUNKS_AFTER_END):
            for source in select.select([*self.streams], [], [], 0)[0]:
                self.copy(source)

    def copy_all(self) -> None:
        while self.streams:
            for source in select.select([*self.streams], [], [])[0]:
                self.copy(source)


def _become(command: list[str], environment: Mapping[str, str], parent: int) -> NoReturn:
    try:
        # SIGKILL cannot be forwarded.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        if os.getppid() == parent:
            os.execve(command[0], command, environment)
    except OSError as error:
        print(f"sot: error: cannot start {command[0]}: {error.strerror}", file=sys.stderr)
    finally:
        os._exit(127)


def _wait(child: int, streams: dict[int, int]) -> int:
    """Forward signals until the child ends. Returns its status, or the negated signal."""
    while True:
        received = signal.sigwaitinfo({*_FORWARDED, signal.SIGCHLD})
        if received.si_signo == signal.SIGCHLD:
            ended, status = os.waitpid(child, os.WNOHANG)
            if ended:
                return os.waitstatus_to_exitcode(status)
        elif received.si_signo == signal.SIGWINCH:
            for source, stream in list(streams.items()):
                with contextlib.suppress(termios.error):
                    termios.tcsetwinsize(source, termios.tcgetwinsize(stream))
            os.kill(child, signal.SIGWINCH)
        elif received.si_code != _SI_KERNEL or received.si_signo == signal.SIGHUP:
            os.kill(child, received.si_signo)


def _die_of(number: int) -> int:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # The child's core is the one that matters.
    if number != signal.SIGKILL:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {number})
    signal.raise_signal(number)
    return 128 + number


def run(command: list[str], environment: Mapping[str, str], file: Path) -> int:
    """Run the command, and end as it ends."""
    try:
        log = os.open(file, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o666)
    except OSError as error:
        raise UsageError(f"--log-file cannot write {str(file)!r}: {error.strerror}") from None
    # Streams that go to one place share a channel, which keeps their order.
    output = _channel(1)
    channels = {1: output, 2: output if os.path.sameopenfile(1, 2) else _channel(2)}
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {*_FORWARDED, signal.SIGCHLD})
    parent = os.getpid()
    if (child := os.fork()) == 0:
        for stream, (_, theirs) in channels.items():
            os.dup2(theirs, stream)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        _become(command, environment, parent)
    for _, theirs in set(channels.values()):
        os.close(theirs)

    copier = _Copier({ours: stream for stream, (ours, _) in channels.items()}, log)
    ended, end = os.pipe()
    copying = threading.Thread(target=copier.copy_until, args=(ended,))
    copying.start()
    status = _wait(child, copier.streams)
    os.close(end)
    copying.join()
    # A process that the program has left running may go on writing.
    if copier.streams and os.fork() == 0:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        try:
            copier.copy_all()
        finally:
            os._exit(0)
    return status if status >= 0 else _die_of(-status)
