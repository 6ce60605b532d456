"""The command line's grammar."""

import argparse
import re
from typing import NamedTuple, NoReturn

from sot._version import __version__

#: `xpu` is Kunlun's hardware to Paddle, and Intel's to PyTorch.
_VARIABLES = {"gpu": ("CUDA_VISIBLE_DEVICES",), "xpu": ("XPU_VISIBLE_DEVICES", "ZE_AFFINITY_MASK")}


class UsageError(Exception):
    """The command line asks for something that cannot be done."""


class Devices(NamedTuple):
    """A kind of device. Without ids, all of that kind that are visible now."""

    kind: str
    ids: tuple[int, ...]

    def variables(self) -> dict[str, str]:
        """Return the environment variables that leave only these devices visible."""
        if self.kind == "cpu":
            return {"CUDA_VISIBLE_DEVICES": "", "XPU_VISIBLE_DEVICES": ""}
        ids = ",".join(map(str, self.ids))
        return dict.fromkeys(_VARIABLES[self.kind], ids) if ids else {}


def _devices(text: str) -> Devices:
    """Read `cpu`, `gpu:0,1` or `xpu:0`."""
    kind, colon, rest = text.partition(":")
    if kind != "cpu" and kind not in _VARIABLES:
        raise UsageError(f"unknown device {kind!r}; choose from cpu, gpu:IDS and xpu:IDS")
    if kind == "cpu" and colon:
        raise UsageError(f"the device cpu takes no id, as in {text!r}; --nproc sets the ranks")
    words = [word.strip() for word in rest.split(",")] if colon else []
    for word in words:
        if not re.fullmatch("[0-9]{1,9}", word):
            raise UsageError(f"the device id {word!r} in {text!r} is not a number")
    ids = tuple(map(int, words))
    if len(set(ids)) < len(ids):
        raise UsageError(f"{text!r} names a device twice")
    return Devices(kind, ids)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(message)


def _positive(text: str) -> int:
    if not (text.isascii() and text.isdigit() and int(text) > 0):
        raise argparse.ArgumentTypeError(f"expected a number above 0, not {text!r}")
    return int(text)


def _hosts(text: str) -> list[str]:
    hosts = [host.strip() for host in text.split(",")]
    if not all(hosts) or len(set(hosts)) < len(hosts):
        raise argparse.ArgumentTypeError(f"expected different hosts between commas, not {text!r}")
    return hosts


def _file(text: str) -> str:
    if not text.strip():
        raise argparse.ArgumentTypeError("expected the name of a file")
    return text


def _add_run_options(run: argparse.ArgumentParser) -> set[str]:
    """Add them, and return those that take a value."""
    valued = [
        ("--report", "FILE.html", _file, "write a report of what was translated"),
        ("--log-file", "FILE", _file, "copy the output to a file, while showing it"),
        ("--device", "DEVICE", _devices, "the visible devices: cpu, gpu:0,1 or xpu:0"),
        ("--nproc", "N", _positive, "ranks on this machine; by default one for each device"),
        ("--ips", "HOST,HOST", _hosts, "the machines of a distributed run, the master first"),
    ]
    for name, metavar, parse_value, text in valued:
        run.add_argument(name, metavar=metavar, type=parse_value, help=text)
    run.add_argument(
        "--framework",
        choices=("torch", "paddle"),
        help="whose launcher starts the ranks; by default the one that the script imports",
    )
    for name, text in (
        ("--convert-fp64-to-fp32", "compute float64 arithmetic in static programs in float32"),
        ("--cuda-to-cpu", "run a PyTorch script written for CUDA on the CPU"),
        ("--verify", "compare native code with the framework, and name the first op that differs"),
        ("--dry-run", "print the environment and the command, and run nothing"),
    ):
        run.add_argument(name, action="store_true", help=text)
    return {"--framework", *(name for name, *_ in valued)}


def _split(arguments: list[str], valued: set[str]) -> tuple[list[str], list[str]]:
    """Part our arguments from Python's, which argparse would look into and change."""
    position = 1
    while position < len(arguments):
        argument = arguments[position]
        if argument == "--":
            return arguments[:position], arguments[position + 1 :]
        if argument.startswith("-m"):
            name = [argument[2:]] if argument[2:] else []
            return arguments[:position], ["-m", *name, *arguments[position + 1 :]]
        if argument == "-" or not argument.startswith("-"):
            break
        position += 2 if argument in valued else 1
    return arguments[:position], arguments[position:]


def parse(arguments: list[str]) -> argparse.Namespace:
    """Parse a command line. For `run`, the field `program` holds the arguments for Python."""
    parser = _Parser(
        prog="sot", description="A JIT for NumPy, PyTorch and Paddle code.", allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=f"sot {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    run = commands.add_parser(
        "run",
        help="run a program with its hot tensor functions translated",
        description="Run a Python program with its hot tensor functions translated.",
        usage="sot run [options] (script.py | -m module) [args ...]",
        allow_abbrev=False,
    )
    valued = _add_run_options(run)
    cache = commands.add_parser("cache", help="show or empty the cache of compiled kernels")
    cache.add_argument("action", choices=("info", "clear"))

    if not arguments:
        raise UsageError("expected a command, run or cache; see sot --help")
    ours, program = _split(arguments, valued) if arguments[0] == "run" else (arguments, [])
    options = parser.parse_args(ours)
    options.program = program
    return options
