"""Check that dependencies point down: C++ includes follow `LAYERS`, and nothing forms a cycle."""

from __future__ import annotations

import argparse
import ast
import graphlib
import importlib.util
import itertools
import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

#: What each layer may include, together with all that those may. A subfolder belongs to its parent.
LAYERS = {
    "graph/runtime": (),
    "graph/ir": ("graph/runtime", "LLVM's containers", "fmt"),
    "graph/ops": ("graph/ir",),
    "graph/passes": ("graph/ops",),
    "graph/autodiff": ("graph/passes",),
    "graph/module": ("graph/ir",),
    "graph/fusion": ("graph/passes", "graph/module"),
    "graph/codegen": ("graph/module", "LLVM"),
    "graph/cpu": ("graph/codegen",),
    "graph/cuda": ("graph/codegen",),
    "graph/compile": ("graph/autodiff", "graph/fusion", "graph/cpu", "graph/cuda"),
    "opcode/cpython": ("graph/ir", "Python"),
    "opcode/tensors": ("opcode/cpython", "DLPack"),
    "opcode/segment": ("opcode/tensors",),
    "opcode/record": ("opcode/segment",),
    "opcode/simulate": ("opcode/record",),
    "opcode/native": ("opcode/segment", "graph/compile"),
    "opcode/loops": ("opcode/record", "graph/compile"),
    "opcode/replay": ("opcode/simulate", "opcode/native", "opcode/loops"),
    "opcode/global": ("opcode/replay",),
    "opcode/report": ("opcode/replay",),
    "opcode/export": ("opcode/replay",),
    "sot/csrc": ("opcode/global", "opcode/report", "opcode/export"),
}

#: The first match counts. Any layer may include the remaining headers, which are C's and C++'s.
LIBRARIES = {
    "LLVM's containers": r"llvm/(ADT|Support)/",
    "LLVM": r"llvm(-c)?/",
    "fmt": r"fmt/",
    "DLPack": r"dlpack/",
    "Python": r"(Python|frameobject|opcode|structmember)\.h|(cpython|internal|numpy|pybind11)/",
}

_INCLUDE = re.compile(r'\s*#\s*include\s*([<"])(.+?)[>"]')

#: For each file or module, the ones that it uses, with the line that says so.
Uses = dict[str, dict[str, int]]


def layer_of(path: str) -> str | None:
    """Name the layer of a file or library. Only `graph/compile` is not a folder."""
    if path in ("graph/compile.h", "graph/compile.cpp"):
        return "graph/compile"
    folder = "/".join(path.split("/")[:2])
    if folder in LAYERS:
        return folder
    return next((name for name, pattern in LIBRARIES.items() if re.match(pattern, path)), None)


def usable_by(layer: str) -> set[str]:
    """Return a layer and all that lies below it."""
    return {layer}.union(*map(usable_by, LAYERS.get(layer, ())))


def cycles(uses: Uses) -> Iterator[str]:
    """Describe cycles, until leaving out one use of each has left none."""
    rest = {user: dict(used) for user, used in uses.items()}
    while True:
        try:
            graphlib.TopologicalSorter(rest).prepare()
        except graphlib.CycleError as error:
            steps = list(itertools.pairwise(reversed(error.args[1])))
            chain = " -> ".join(f"{user}:{uses[user][used]}" for user, used in steps)
            yield f"{chain} -> {steps[0][0]}: a cycle"
            del rest[steps[-1][0]][steps[-1][1]]
        else:
            return


def check_includes(root: Path) -> Iterator[str]:
    """Describe the C++ files that are in no layer, include upwards or form a cycle."""
    uses: Uses = {}
    files = [file for top in ("graph", "opcode", "sot/csrc") for file in (root / top).rglob("*")]
    for file in sorted(filter(Path.is_file, files)):
        name = file.relative_to(root).as_posix()
        if file.name == "CMakeLists.txt" or file.name.startswith("."):
            continue
        if (layer := layer_of(name)) is None:
            yield f"{name}: is in no layer"
            continue
        uses[name] = {}
        for number, line in enumerate(file.read_text("utf-8").splitlines(), 1):
            if not (found := _INCLUDE.match(line)):
                continue
            quote, header = found.groups()
            uses[name][header] = number
            used = layer_of(header)
            if ".." in header.split("/") or (quote == '"' and used is None):
                yield f"{name}:{number}: {header} is not the path of a layer's file from the root"
            elif used is not None and used not in usable_by(layer):
                yield f"{name}:{number}: {layer} may not use {used}, but includes {header}"
    yield from cycles(uses)


def _imports(file: Path, package: str) -> Iterator[tuple[str, int]]:
    """List the dotted names that a module imports, in functions and for type checkers too."""
    for node in ast.walk(ast.parse(file.read_bytes(), file)):
        if isinstance(node, ast.Import):
            yield from ((alias.name, node.lineno) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from ((f"{source}.{alias.name}", node.lineno) for alias in node.names)


def check_imports(root: Path) -> Iterator[str]:
    """Describe the cycles among the package's Python modules."""
    files = {
        ".".join(file.relative_to(root).with_suffix("").parts).removesuffix(".__init__"): file
        for pattern in ("_sot_startup/*.py", "sot/**/*.pyi", "sot/**/*.py")
        for file in sorted(root.glob(pattern))
    }
    uses: Uses = {}
    for file in files.values():
        used = uses[file.relative_to(root).as_posix()] = {}
        # A stub stands for the extension, which imports nothing as it loads.
        if file.suffix == ".pyi":
            continue
        for name, line in _imports(file, ".".join(file.relative_to(root).parent.parts)):
            # `from a import b` uses the module `a.b` if there is one, and otherwise `a`.
            if target := files.get(name) or files.get(name.rpartition(".")[0]):
                used[target.relative_to(root).as_posix()] = line
    yield from cycles(uses)


def main() -> int:
    """Print each violation."""
    parser = argparse.ArgumentParser(prog="python -m tools.layers", description=__doc__)
    parser.add_argument("root", nargs="?", type=Path, default=ROOT, help="the checkout")
    root = parser.parse_args().root
    if not (root / "sot").is_dir():
        parser.error(f"{root} is not a checkout")
    violations = [*check_includes(root), *check_imports(root)]
    print("\n".join(violations) or "All dependencies point down")
    return bool(violations)


if __name__ == "__main__":
    sys.exit(main())
