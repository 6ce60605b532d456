"""conda-forge's compiler, libraries and Pythons, which build wheels for an old glibc."""

from __future__ import annotations

import json
import platform
import shutil
from pathlib import Path

from tools.package.environment import CheckError, run

GLIBC = (2, 28)
_PACKAGES = (
    "sysroot_linux-64={}.{}".format(*GLIBC),
    *("gxx_impl_linux-64=14", "llvmdev=19.1", "fmt=12", "zlib", "zstd-static"),
)
#: The libraries that are linked in, and their packages.
_LINKED = {"llvm": "llvmdev", "fmt": "fmt", "zlib": "zlib", "zstd": "zstd-static"}


def _create(prefix: Path, *packages: str) -> None:
    if platform.machine() != "x86_64" or not shutil.which("micromamba"):
        raise CheckError("wheels are built on x86-64, with micromamba on PATH")
    print(f"Installing {' '.join(packages)} into {prefix}", flush=True)
    channel = "--override-channels", "--channel", "conda-forge"
    run("micromamba", "create", "--yes", "--prefix", prefix, *channel, *packages)


def python(cache: Path, version: str) -> Path:
    """Return an interpreter. A distribution's headers and binary would need its own glibc."""
    prefix = cache / f"python-{version}"
    if not (prefix / "bin/python").exists():
        _create(prefix, f"python={version}")
    return prefix / "bin/python"


class Toolchain:
    """Installed on first use, and again when the list of packages changes."""

    def __init__(self, cache: Path) -> None:
        self._prefix = cache / "manylinux"
        self._licences = self._prefix / "licences"
        stamp, wanted = self._prefix / "packages.txt", " ".join(_PACKAGES)
        if not stamp.exists() or stamp.read_text() != wanted:
            shutil.rmtree(self._prefix, ignore_errors=True)
            _create(self._prefix, *_PACKAGES)
            self._keep_licences()
            # The compiler would make all that it links search this folder at run time.
            (specs,) = self._prefix.glob("lib/gcc/*/*/specs")
            specs.write_text(specs.read_text().replace(f"-rpath {self._prefix}/lib", ""))
            stamp.write_text(wanted)

    def _keep_licences(self) -> None:
        """Most are only in micromamba's cache of packages, which may be cleaned later."""
        records = (json.loads(file.read_bytes()) for file in self._prefix.glob("conda-meta/*.json"))
        unpacked = {record["name"]: record["extracted_package_dir"] for record in records}
        folders = {name: Path(unpacked[each], "info/licenses") for name, each in _LINKED.items()}
        folders["gcc"] = self._prefix / "share/licenses/gcc"
        self._licences.mkdir()
        for name, folder in folders.items():
            texts = [file.read_bytes() for file in sorted(folder.rglob("*")) if file.is_file()]
            (self._licences / f"{name}.txt").write_bytes(b"\n\n".join(texts))

    def variables(self) -> dict[str, str]:
        """Return what makes `setup.py` build with it."""
        return {
            "CMAKE_TOOLCHAIN_FILE": str(Path(__file__).parents[1] / "setup/manylinux.cmake"),
            "SOT_TOOLCHAIN": str(self._prefix),
            "SOT_LICENCES": str(self._licences),
        }

    def loader(self, interpreter: Path) -> list[str]:
        """Return the command that runs one of these Pythons on the sysroot's own glibc."""
        libraries = self._prefix / "x86_64-conda-linux-gnu/sysroot/lib64"
        # NumPy needs a libstdc++, and the system's is too new.
        path = f"{libraries}:{interpreter.parents[1] / 'lib'}:{self._prefix / 'lib'}"
        return [str(libraries / "ld-linux-x86-64.so.2"), "--library-path", path]
