"""`sot cache`."""

import contextlib
import re
from pathlib import Path

from sot import _config
from sot._cli.parser import UsageError

#: As in `graph/codegen/disk_cache.cpp`. The folder may hold other files, which are left alone.
_ENTRY = re.compile(r"[0-9a-f]{32}\.kernels(\.[0-9]+\.[0-9]+)?")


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


def run(action: str) -> int:
    """Print where the cache is and how much it holds, or remove its entries."""
    if not (folder := _config.cache_folder(_config.get("cache_dir"))):
        print("the kernel cache is off: SOT_CACHE_DIR is empty, or there is no home folder")
        return 0
    sizes = _entries(folder)
    total = sum(sizes.values())
    size = f"{total / 2**20:.1f} MiB" if total >= 2**20 else f"{total / 2**10:.1f} KiB"
    if action == "info":
        print(f"folder:  {folder}\nentries: {len(sizes)}\nsize:    {size}")
        return 0
    for path in sizes:
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            raise UsageError(f"cannot remove {path}: {error.strerror}") from None
    print(f"removed {len(sizes)} entries ({size}) from {folder}")
    return 0
