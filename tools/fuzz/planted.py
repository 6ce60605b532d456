"""Check the generators: plant faults in a copy of the engine, and see that each is found."""

import argparse
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from tabulate import tabulate

ROOT = Path(__file__).resolve().parents[2]


class Fault(NamedTuple):
    name: str
    #: The programs that should find it.
    kind: str
    file: str
    #: Two expressions. The first occurs once in the file.
    right: str
    wrong: str

    def plant(self, source: str) -> str:
        """One build holds all faults, and a variable of the environment turns each on."""
        if source.count(self.right) != 1:
            raise ValueError(f"{self.file} must hold `{self.right}` once")
        choice = f'(std::getenv("{self.switch}") ? ({self.wrong}) : ({self.right}))'
        return "#include <cstdlib>\n" + source.replace(self.right, choice)

    @property
    def switch(self) -> str:
        return "PLANTED_" + re.sub(r"\W+", "_", self.name).upper()


FAULTS = (
    Fault(
        "guard: strides are not compared",
        "tensors/numpy",
        "opcode/tensors/layout.cpp",
        "strides[axis].accepts(view.strides[axis], symbols)",
        "strides[axis].accepts(view.strides[axis], symbols) || true",
    ),
    Fault(
        "guard: a dict's keys are only counted",
        "python/numpy",
        "opcode/segment/guard.cpp",
        "sameConstant(share(key), expected)",
        "true",
    ),
    Fault(
        "fusion: a read may follow a write to its input",
        "tensors/numpy",
        "graph/fusion/fuse.cpp",
        "read.mayOverlap(write)",
        "false",
    ),
    Fault(
        "fusion: a loop over part of a value stores it",
        "tensors/numpy",
        "graph/fusion/form_nests.cpp",
        "visitEachOnce(id, first)",
        "true",
    ),
    Fault(
        "gradient: tanh's derivative lacks a factor",
        "gradients/torch",
        "graph/autodiff/rules.cpp",
        "g * (1 - y * y)",
        "g * (1 - y)",
    ),
    Fault(
        "gradient: both sides of a tie get all of it",
        "gradients/torch",
        "graph/autodiff/rules.cpp",
        "g * 0.5",
        "g",
    ),
)


def _copy_with_faults(tree: Path) -> None:
    listing = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True)
    shutil.rmtree(tree, ignore_errors=True)
    for name in filter(None, listing.split("\0")):
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(ROOT / name, tree / name)
    (tree / ".venv").symlink_to(sys.prefix)
    for fault in FAULTS:
        path = tree / fault.file
        path.write_text(fault.plant(path.read_text()))


def _first_failure(tree: Path, fault: Fault, programs: int) -> int | None:
    """Return the seed of the first program that fails."""
    command = [sys.executable, "-m", "tools.fuzz", "--stop", "--jobs=1", "--only", fault.kind]
    run = subprocess.run(
        [*command, f"--programs={programs}"],
        cwd=tree,
        env=os.environ | {fault.switch: "1", "PYTHONPATH": str(tree)},
        stdout=subprocess.PIPE,
        text=True,
        check=False,
    )
    print(f"==> {fault.name}\n{run.stdout}", flush=True)
    found = re.search(r"^FAILED: .* --seed (\d+)$", run.stdout, re.MULTILINE)
    return int(found[1]) if found else None


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/dev fuzz-planted", description=__doc__)
    parser.add_argument("--programs", type=int, default=3000, help="the most for each fault")
    options = parser.parse_args()
    tree = ROOT / "build" / "planted"
    _copy_with_faults(tree)
    subprocess.run([tree / "tools" / "dev", "build"], check=True)
    seeds = [_first_failure(tree, fault, options.programs) for fault in FAULTS]
    rows = [(fault.name, fault.kind, seed) for fault, seed in zip(FAULTS, seeds, strict=True)]
    print(tabulate(rows, ["fault", "programs", "first failing seed"], missingval="not found"))
    return int(None in seeds)


if __name__ == "__main__":
    sys.exit(main())
