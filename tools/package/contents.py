"""What an installation must hold, and what its extension may need and offer."""

from __future__ import annotations

import re
from pathlib import Path

from tools.package.environment import CheckError, run

#: The parts of glibc, apart from libmvec, which older releases have with few functions.
_GLIBC = r"lib(c|m|dl|rt|pthread)|ld-linux[\w-]*"
#: A build from source also links the system's copies of these.
_SYSTEM = r"lib(gcc_s|stdc\+\+|z|zstd|fmt)"
#: Words from each licence's own text, as opposed to a mere mention of it.
_LICENCES = {
    "llvm": "LLVM Exceptions to the Apache 2.0 License",
    "fmt": "Permission is hereby granted",
    "zstd": "Redistribution and use in source and binary forms",
    "zlib": "Permission is granted to anyone",
    "pybind11": "Redistribution and use in source and binary forms",
}


def check(packages: Path, sources: list[str]) -> None:
    """Check the `site-packages` that sot was installed into, given the checkout's files."""
    wanted = [name for name in sources if re.match(r"_sot_startup/|sot/(?!csrc/)", name)]
    if missing := [name for name in wanted if not (packages / name).is_file()]:
        raise CheckError(f"the package lacks {', '.join(missing)}")

    _check_licences(packages, _LICENCES)
    (extension,) = packages.glob("sot/_core*.so")
    symbols = run("nm", "--dynamic", "--defined-only", "--format=just-symbols", extension).split()
    if symbols != ["PyInit__core"]:
        raise CheckError(f"the extension exports {', '.join(symbols[:10])}")
    _check_libraries(extension, f"{_GLIBC}|{_SYSTEM}")


def check_portable(packages: Path, glibc: tuple[int, int]) -> None:
    """Check that an installed wheel needs nothing but Python and that release of glibc."""
    _check_licences(packages, {"gcc": "GCC RUNTIME LIBRARY EXCEPTION"})
    (extension,) = packages.glob("sot/_core*.so")
    _check_libraries(extension, _GLIBC)
    if re.search(r"\(R(UN)?PATH\)", run("readelf", "--dynamic", extension)):
        raise CheckError("the extension searches a folder of this machine for libraries")
    if missing := unavailable(run("nm", "--dynamic", "--undefined-only", extension), glibc):
        raise CheckError(f"the extension needs {', '.join(missing[:10])}")


def unavailable(listing: str, glibc: tuple[int, int]) -> list[str]:
    """Return the symbols in `nm`'s listing that are needed, and come from neither Python nor glibc.

    auditwheel goes by versions, and a function that the sysroot lacks is left without one.
    """

    def is_available(kind: str, symbol: str) -> bool:
        if version := re.search(r"@GLIBC_(\d+)\.(\d+)", symbol):
            return tuple(map(int, version.groups())) <= glibc
        return kind == "w" or symbol.startswith(("Py", "_Py"))

    rows = (line.split() for line in listing.splitlines())
    return [symbol for kind, symbol in rows if not is_available(kind, symbol)]


def _check_licences(packages: Path, licences: dict[str, str]) -> None:
    (folder,) = packages.glob("sot_jit-*.dist-info")
    for name, words in licences.items():
        file = folder / "licenses/third-party" / f"{name}.txt"
        if not file.is_file() or words not in " ".join(file.read_text("utf-8").split()):
            raise CheckError(f"the package lacks the licence of {name}")


def _check_libraries(extension: Path, allowed: str) -> None:
    needed = re.findall(r"\(NEEDED\).*\[(.*)\]", run("readelf", "--dynamic", extension))
    if others := [name for name in needed if not re.fullmatch(rf"({allowed})\.so.*", name)]:
        raise CheckError(f"the extension needs {', '.join(others)}")
