"""Finds the program that is to run, and what it imports, without running any of it."""

import ast
import importlib.util
import os
import sys
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from sot._cli.parser import UsageError

_DISTRIBUTED = ("torch", "paddle")


def check(program: list[str]) -> None:
    """Raise unless Python can start with these arguments."""
    if program in ([], ["-m"]):
        raise UsageError("expected a script, or -m and a module; see sot run --help")
    # Finding a module imports its packages, so Python itself reports one that is missing.
    if program[0] not in ("-", "-m") and not os.access(program[0], os.R_OK):
        reason = "permission denied" if os.access(program[0], os.F_OK) else "no such file"
        raise UsageError(f"cannot open the script {program[0]!r}: {reason}")


def _sources(folder: Path, module: str) -> Iterator[Path]:
    """List the files beneath a folder that importing a module may run."""
    for part in filter(None, module.split(".")):
        yield folder / f"{part}.py"
        folder /= part
        yield folder / "__init__.py"


def _imports(source: Path) -> Iterator[tuple[int, str]]:
    """List the level and the name of each module that a file may import."""
    try:
        tree = ast.parse(source.read_bytes())
    except (OSError, SyntaxError, ValueError):
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((0, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ((node.level, f"{node.module or ''}.{alias.name}") for alias in node.names)


def _imported_frameworks(program: list[str]) -> set[str]:
    """Name those that the script imports, or else the nearest of its own modules that has any."""
    if program[0] == "-m":
        roots = [Path.cwd(), *map(Path, sys.path)]
        starts = [file for root in roots for file in _sources(root, f"{program[1]}.__main__")]
        root = roots[0]
    else:
        script = Path(program[0]).resolve()
        starts = [script / "__main__.py" if script.is_dir() else script]
        root = starts[0].parent
    waiting, seen = deque(starts), set()
    while waiting:
        source = waiting.popleft()
        if source in seen or not source.is_file():
            continue
        seen.add(source)
        imports = list(_imports(source))
        packages = {name.partition(".")[0] for level, name in imports if level == 0}
        if found := packages.intersection(_DISTRIBUTED):
            return found
        for level, name in imports:
            base = source.joinpath(*[".."] * level).resolve() if level else root
            waiting += _sources(base, name)
    return set()


def framework_of(program: list[str]) -> str:
    """Tell whose launcher suits a program: the one that it imports, or the only one installed."""
    found = _imported_frameworks(program) or set(filter(importlib.util.find_spec, _DISTRIBUTED))
    if not found:
        raise UsageError("a distributed run needs PyTorch or Paddle, and neither is installed")
    if len(found) > 1:
        raise UsageError("cannot tell whether the program uses torch or paddle; pass --framework")
    return found.pop()
