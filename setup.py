"""Build the extension with CMake. The package's metadata is in pyproject.toml."""

from __future__ import annotations

import importlib.metadata
import os
import platform
import re
import sys
import sysconfig
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext
from setuptools.command.build_py import build_py

ROOT = Path(__file__).resolve().parent
OLDEST_PYTHON, NEWEST_PYTHON = (3, 11), (3, 15)
#: The system's libraries that the extension links, by the packages that hold their licences: those
#: of Debian and Ubuntu, and then those of Fedora and Arch.
LINKED = {
    "llvm": ("llvm-19-dev", "llvm19-libs", "llvm-libs"),
    "fmt": ("libfmt-dev", "fmt"),
    "zstd": ("libzstd-dev", "libzstd", "zstd"),
    "zlib": ("zlib1g-dev", "zlib-ng", "zlib"),
}


def check_python() -> None:
    """Stop unless this is an interpreter whose frames the engine knows."""
    found = f"{platform.python_implementation()} {platform.python_version()}"
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        sys.exit(f"sot needs a Python with the GIL; this is the free-threaded {found}")
    in_range = OLDEST_PYTHON <= sys.version_info[:2] <= NEWEST_PYTHON
    if sys.implementation.name != "cpython" or not in_range:
        oldest, newest = (f"{major}.{minor}" for major, minor in (OLDEST_PYTHON, NEWEST_PYTHON))
        sys.exit(f"sot needs CPython {oldest} to {newest}; this is {found}")


class CMakeBuild(build_ext):
    """Builds the target `_core` straight into the package being assembled."""

    def build_extension(self, ext: Extension) -> None:
        folder = Path(self.build_temp).resolve()
        output = Path(self.get_ext_fullpath(ext.name)).resolve().parent
        # pip puts the build tools in a new place each time, which a kept cache would not follow.
        (folder / "CMakeCache.txt").unlink(missing_ok=True)
        options = [f"-DPython_EXECUTABLE={sys.executable}", f"-DSOT_OUTPUT_DIR={output}"]
        # As in tools/dev. pip unpacks into a new folder each time, which ccache then overlooks.
        os.environ.update(CCACHE_BASEDIR=str(ROOT), CCACHE_NOHASHDIR="1")
        self.spawn(["cmake", "-G", "Ninja", "-S", str(ROOT), "-B", str(folder), *options])
        self.spawn(["cmake", "--build", str(folder), "--target", "_core"])


class BuildWithPathFile(build_py):
    """Puts `sot.pth` beside the package, where `site` runs it at every start."""

    def run(self) -> None:
        super().run()
        self.mkpath(self.build_lib)
        self.copy_file("sot.pth", self.build_lib)


def system_licence(packages: tuple[str, ...]) -> str:
    """Return the licence of the first installed package, with the common texts that it cites."""
    for package in packages:
        files = [Path("/usr/share/doc", package, "copyright")]
        files += sorted(Path("/usr/share/licenses", package).glob("*"))
        texts = [file.read_text("utf-8", "replace") for file in files if file.is_file()]
        cited = re.findall(r"/usr/share/common-licenses/[\w.+-]*\w", "".join(texts))
        texts += [
            Path(name).read_text("utf-8") for name in sorted(set(cited)) if Path(name).exists()
        ]
        if texts:
            return "\n\n".join(texts)
    return ""


def linked_licences() -> dict[str, str]:
    """Return those of the system's libraries, unless `SOT_LICENCES` names a folder of others."""
    if folder := os.environ.get("SOT_LICENCES"):
        return {file.stem: file.read_text("utf-8") for file in Path(folder).iterdir()}
    return {name: system_licence(packages) for name, packages in LINKED.items()}


def python_licence(distribution: str) -> str:
    """Return the licence of an installed distribution."""
    files = importlib.metadata.files(distribution) or []
    found = (file for file in files if file.name.startswith("LICENSE"))
    return next((file.read_text("utf-8") for file in found), "")


class WheelWithLicences(bdist_wheel):
    """Adds the licences of the code that is compiled or linked in, as this machine has them."""

    def egg2dist(self, egginfo_path: str, distinfo_path: str) -> None:
        super().egg2dist(egginfo_path, distinfo_path)
        folder = Path(distinfo_path, "licenses", "third-party")
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in {**linked_licences(), "pybind11": python_licence("pybind11")}.items():
            if text:
                (folder / f"{name}.txt").write_text(text, "utf-8")
            else:
                self.warn(f"found no licence of {name}; add it before you pass this wheel on")


check_python()
setup(
    ext_modules=[Extension("sot._core", sources=[])],
    cmdclass={
        "build_ext": CMakeBuild,
        "build_py": BuildWithPathFile,
        "bdist_wheel": WheelWithLicences,
    },
)
