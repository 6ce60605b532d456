"""What an installation must hold, and what its extension may need and offer."""

from __future__ import annotations

import re
from pathlib import Path

from tools.package.environment import CheckError, run

#: Every Linux has these, apart from fmt and zstd, which auditwheel puts into the wheel.
_ALLOWED_LIBRARIES = (
    r"(lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|z|(fmt|zstd)(-\w+)?)|ld-linux[\w-]*)\.so.*"
)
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

    (folder,) = packages.glob("sot_jit-*.dist-info")
    for name, words in _LICENCES.items():
        file = folder / "licenses/third-party" / f"{name}.txt"
        if not file.is_file() or words not in " ".join(file.read_text("utf-8").split()):
            raise CheckError(f"the package lacks the licence of {name}")

    (extension,) = packages.glob("sot/_core*.so")
    symbols = run("nm", "--dynamic", "--defined-only", "--format=just-symbols", extension).split()
    if symbols != ["PyInit__core"]:
        raise CheckError(f"the extension exports {', '.join(symbols[:10])}")
    needed = re.findall(r"\(NEEDED\).*\[(.*)\]", run("readelf", "--dynamic", extension))
    if others := [name for name in needed if not re.fullmatch(_ALLOWED_LIBRARIES, name)]:
        raise CheckError(f"the extension needs {', '.join(others)}")
