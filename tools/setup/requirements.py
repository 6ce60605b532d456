"""Print one group of pyproject.toml's requirements: `build`, or the name of an extra."""

import sys
import tomllib
from pathlib import Path

# A checkout builds with the system's own copies of these.
SYSTEM_TOOLS = ("cmake", "ninja")


def requirements(group: str) -> list[str]:
    """Return what a checkout needs for the group."""
    with (Path(__file__).resolve().parents[2] / "pyproject.toml").open("rb") as file:
        metadata = tomllib.load(file)
    if group != "build":
        return list(metadata["project"]["optional-dependencies"][group])
    wanted = {*metadata["build-system"]["requires"], *metadata["project"]["dependencies"]}
    return sorted(name for name in wanted if not name.startswith(SYSTEM_TOOLS))


if __name__ == "__main__":
    print(*requirements(sys.argv[1]), sep="\n")
