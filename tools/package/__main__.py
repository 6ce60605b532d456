"""Build a wheel and an sdist into dist/, and try them and a git install in clean environments."""

from __future__ import annotations

import argparse
import shutil
import sys
import tempfile
import time
from pathlib import Path

from tools.package import contents
from tools.package.environment import CheckError, Environment, run

ROOT = Path(__file__).resolve().parents[2]
KINDS = ("wheel", "sdist", "git")


def copy_checkout(folder: Path) -> list[str]:
    """Make a repository of the files as they are now, committed or not. Returns their names."""
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    names = [name for name in listed.split("\0") if (ROOT / name).is_file()]
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(ROOT / name, folder / name)
    author = ["-c", "user.name=sot", "-c", "user.email=sot@localhost", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "--all"], [*author, "commit", "--no-verify", "-m", "Copy"]):
        run("git", *command, cwd=folder)
    return names


def build(kind: str, source: Path, folder: Path) -> Path:
    """Build an sdist, or a wheel that auditwheel has repaired, and put it into dist/."""
    # The checkout's tools save time here. pip's own builds of the other two kinds are isolated.
    options = ["--no-isolation", "--skip-dependency-check", f"--{kind}", "--outdir", str(folder)]
    run(sys.executable, "-m", "build", *options, source)
    (built,) = folder.iterdir()
    if kind == "wheel":
        run(sys.executable, "-m", "auditwheel", "repair", "--strip", "-w", folder, built)
        built.unlink()
        (built,) = folder.iterdir()
    (ROOT / "dist").mkdir(exist_ok=True)
    return Path(shutil.copy(built, ROOT / "dist"))


def check(kind: str, source: Path, names: list[str], scratch: Path) -> str:
    """Build, install and try one kind of package. Returns what was installed."""
    environment = Environment(scratch / kind)
    if kind == "git":
        environment.install(f"git+{source.as_uri()}")
        shown = "git+file://..."
    else:
        package = build(kind, source, scratch / f"{kind}-built")
        environment.install(str(package), *(["numba"] if kind == "wheel" else []))
        shown = f"{package.relative_to(ROOT)} ({package.stat().st_size / 1e6:.1f} MB)"
    contents.check(environment.packages, names)
    environment.try_out(ROOT / "tools/examples/option_prices.py")
    if kind == "wheel":
        environment.try_beside_numba()
    return shown


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/dev package", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=KINDS, default=KINDS)
    kinds = parser.parse_args().only
    with tempfile.TemporaryDirectory(prefix="sot-package-") as scratch:
        source = Path(scratch, "source")
        try:
            names = copy_checkout(source)
            for kind in dict.fromkeys(kinds):
                start = time.monotonic()
                shown = check(kind, source, names, Path(scratch))
                print(f"{kind}: {shown} passed in {time.monotonic() - start:.0f} s", flush=True)
        except CheckError as error:
            print(f"tools/dev package: {error}", file=sys.stderr)
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
