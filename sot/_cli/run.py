"""`sot run`: works out a command and its environment, and becomes that process."""

import argparse
import os
import shlex
import sys
from pathlib import Path

from _sot_startup import REPORT_CLAIM
from sot import _config
from sot._cli import distributed, program, tee
from sot._cli.parser import UsageError
from sot._site import child_variables


def _check_output(option: str, file: str | None, script: str) -> None:
    """Fail now, rather than when a long run has ended."""
    if file is None:
        return
    path = Path(file)
    if os.path.realpath(file) == os.path.realpath(script):
        raise UsageError(f"{option} would overwrite the script {script!r}")
    # With the file's name forgotten, the script is taken for it, and its first argument is run.
    if path.suffix == ".py" and os.access(path, os.F_OK):
        raise UsageError(f"{option} would overwrite the Python file {file!r}")
    if path.is_dir():
        raise UsageError(f"{option} needs a file, and {file!r} is a folder")
    nearest = next(place for place in (path, *path.absolute().parents) if os.access(place, os.F_OK))
    if not os.access(nearest, os.W_OK) or (nearest != path and not nearest.is_dir()):
        raise UsageError(f"{option} cannot write {file!r}")


def _check(options: argparse.Namespace) -> None:
    program.check(options.program)
    _check_output("--report", options.report, options.program[0])
    _check_output("--log-file", options.log_file, options.program[0])
    report, log = options.report, options.log_file or ""
    if report and os.path.realpath(report) == os.path.realpath(log):
        raise UsageError("--report and --log-file name the same file")
    if options.cuda_to_cpu and options.device and options.device.kind != "cpu":
        raise UsageError(f"--cuda-to-cpu contradicts --device {options.device.kind}")
    try:
        _config.check()
    except ValueError as error:
        raise UsageError(error) from None


def _variables(options: argparse.Namespace) -> dict[str, str]:
    variables = child_variables()
    if options.device:
        variables |= options.device.variables()
    if options.convert_fp64_to_fp32:
        variables["SOT_CONVERT_FP64_TO_FP32"] = "1"
    if options.verify:
        variables["SOT_VERIFY"] = "1"
    if options.cuda_to_cpu:
        variables |= {"SOT_CUDA_TO_CPU": "1", "CUDA_VISIBLE_DEVICES": ""}
    return variables


def _python() -> list[str]:
    """Return the interpreter, with the options of `python -X dev -m sot`."""
    before = sys.orig_argv[1 : 1 - len(sys.argv)]
    return [sys.executable, *(before[:-2] if before[-2:] == ["-m", "sot"] else [])]


def run(options: argparse.Namespace) -> int:
    """Run the program. This returns only from a dry run, or with a log file."""
    inherited = os.environ.pop("SOT_REPORT", "").strip()
    options.report = options.report or inherited or None
    _check(options)
    variables = _variables(options)
    report = log = None
    if options.nproc or options.ips or (options.device and len(options.device.ids) > 1):
        launcher = distributed.launcher(options, variables)
        files = {"--report": options.report, "--log-file": options.log_file}
        named = [f"{option}={file}" for option, file in files.items() if file]
        # Only a rank knows its number, so it names its own files.
        again = ["-m", "sot", "run", *named] if named else []
        command = [*launcher, *_python(), *again, *options.program]
        variables["PYTHONUNBUFFERED"] = "1"
    else:
        command = [*_python(), *options.program]
        if options.report:
            # The program may change its folder.
            report = Path(distributed.for_this_rank(options.report)).absolute()
            variables |= {"SOT_REPORT": str(report), REPORT_CLAIM: ""}
        if options.log_file:
            log = Path(distributed.for_this_rank(options.log_file))
            variables["PYTHONUNBUFFERED"] = "1"

    if options.dry_run:
        for name, value in variables.items():
            print(f"{name}={shlex.quote(value)} \\")
        print(shlex.join(command) + (f"  # output copied to {log}" if log else ""))
        return 0
    for file in filter(None, (report, log)):
        file.parent.mkdir(parents=True, exist_ok=True)
    if not log:
        os.execve(command[0], command, os.environ | variables)
    return tee.run(command, os.environ | variables, log)
