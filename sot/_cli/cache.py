"""`sot cache`."""

from __future__ import annotations

import contextlib
import re
from pathlib import Path

from sot import _config
from sot._cli.errors import UsageError

#: As in `graph/cpu/disk_cache.cpp`. The folder may hold other files, which are left alone.
_ENTRY = re.compile(r"[0-9a-f]{32}\.kernels(\.[0-9]+\.[0-9]+)?")
_OFF = "the kernel cache is off: SOT_CACHE_DIR is empty, or there is no home folder"


def _folder() -> str:
    return _config.cache_folder(_config.get("cache_dir"))


def _entries(folder: str) -> dict[Path, int]:
    sizes = {}
    try:
        for path in Path(folder).iterdir():
            # A running program may trim the cache meanwhile.
            with contextlib.suppress(FileNotFoundError):
                if _ENTRY.fullmatch(path.name):
                    sizes[path] = path.lstat().st_size
    except FileNotFoundError:
        pass
    except OSError as error:
        raise UsageError(f"cannot read the kernel cache {folder}: {error.strerror}") from None
    return sizes


def _size(sizes: dict[Path, int]) -> str:
    total = sum(sizes.values())
    return f"{total / 2**20:.1f} MiB" if total >= 2**20 else f"{total / 2**10:.1f} KiB"


def info() -> int:
    """Print where the cache is, and how much it holds."""
    if folder := _folder():
        sizes = _entries(folder)
        print(f"folder:  {folder}\nentries: {len(sizes)}\nsize:    {_size(sizes)}")
    else:
        print(_OFF)
    return 0


def clear() -> int:
    """Remove the cache's entries."""
    if not (folder := _folder()):
        print(_OFF)
        return 0
    sizes = _entries(folder)
    for path in sizes:
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            raise UsageError(f"cannot remove {path}: {error.strerror}") from None
    print(f"removed {len(sizes)} entries ({_size(sizes)}) from {folder}")
    return 0
