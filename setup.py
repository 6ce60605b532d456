"""Build the extension with CMake. The package's metadata is in pyproject.toml."""

from __future__ import annotations

import os
import platform
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.build_py import build_py
from setuptools.errors import PlatformError

ROOT = Path(__file__).resolve().parent
OLDEST_PYTHON, NEWEST_PYTHON = (3, 11), (3, 15)
LLVM_CONFIG = Path("/usr/lib/llvm-19/lib/cmake/llvm/LLVMConfig.cmake")
HEADERS = {"libfmt-dev": "fmt/core.h", "libzstd-dev": "zstd.h", "zlib1g-dev": "zlib.h"}


def check_python() -> None:
    """Stop unless this is an interpreter whose frames the engine knows."""
    found = f"{platform.python_implementation()} {platform.python_version()}"
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        sys.exit(f"sot needs a Python with the GIL; this is the free-threaded {found}")
    in_range = OLDEST_PYTHON <= sys.version_info[:2] <= NEWEST_PYTHON
    if sys.implementation.name != "cpython" or not in_range:
        oldest, newest = (f"{major}.{minor}" for major, minor in (OLDEST_PYTHON, NEWEST_PYTHON))
        sys.exit(f"sot needs CPython {oldest} to {newest}; this is {found}")


def can_include(compiler: list[str], header: str) -> bool:
    """Tell whether the compiler finds a header."""
    source = f"#include <{header}>\n".encode()
    command = [*compiler, "-std=c++20", "-E", "-x", "c++", "-"]
    return subprocess.run(command, input=source, capture_output=True, check=False).returncode == 0


def missing_packages() -> list[str]:
    """Name the absent system packages, as Debian and Ubuntu call them."""
    missing = []
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    has_compiler = shutil.which(compiler[0]) is not None and can_include(compiler, "span")
    if not has_compiler:
        missing.append("g++")
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        missing.append(f"python{sysconfig.get_python_version()}-dev")
    if os.environ.get("CMAKE_PREFIX_PATH"):
        return missing  # The libraries may be anywhere, and CMake reports what it cannot find.
    if not (os.environ.get("LLVM_DIR") or LLVM_CONFIG.exists()):
        missing.append("llvm-19-dev")
    if has_compiler:
        missing += [name for name, header in HEADERS.items() if not can_include(compiler, header)]
    return missing


class CMakeBuild(build_ext):
    """Builds the target `_core` straight into the package being assembled."""

    def build_extension(self, ext: Extension) -> None:
        if missing := " ".join(missing_packages()):
            raise PlatformError(
                f"sot cannot be built without these system packages: {missing}\n"
                f"On Debian or Ubuntu: sudo apt-get install {missing}"
            )
        folder = Path(self.build_temp).resolve()
        output = Path(self.get_ext_fullpath(ext.name)).resolve().parent
        # pip puts the build tools in a new place each time, which a kept cache would not follow.
        (folder / "CMakeCache.txt").unlink(missing_ok=True)
        options = [f"-DPython_EXECUTABLE={sys.executable}", f"-DSOT_OUTPUT_DIR={output}"]
        self.spawn(["cmake", "-G", "Ninja", "-S", str(ROOT), "-B", str(folder), *options])
        self.spawn(["cmake", "--build", str(folder), "--target", "_core"])


class BuildWithPathFile(build_py):
    """Puts `sot.pth` beside the package, where `site` runs it at every start."""

    def run(self) -> None:
        super().run()
        self.mkpath(self.build_lib)
        self.copy_file("sot.pth", self.build_lib)


check_python()
setup(
    ext_modules=[Extension("sot._core", sources=[])],
    cmdclass={"build_ext": CMakeBuild, "build_py": BuildWithPathFile},
)
