"""The outcomes without sot, which are kept until a library or the tests change."""

import hashlib
import importlib.metadata
import json
import sys
from pathlib import Path

from tools.libraries.runner import WHOLE_MODULE, Outcome, run_module

_LIBRARIES = ("numpy", "scipy", "scikit-learn", "pandas", "torch", "transformers", "pytest")


def _version(library: str) -> str | None:
    try:
        return importlib.metadata.version(library)
    except importlib.metadata.PackageNotFoundError:
        return None


def plain_outcomes(
    module: str, source: Path, keywords: str, timeout: float, folder: Path
) -> dict[str, Outcome]:
    """Return them from the cache in `folder`, or else run the module."""
    sources = [source, *(Path(__file__).with_name(name) for name in ("plugin.py", "runner.py"))]
    facts = [sys.version, keywords, *map(_version, _LIBRARIES), *map(Path.read_bytes, sources)]
    file = folder / f"{module}-{hashlib.sha256(repr(facts).encode()).hexdigest()[:16]}.json"
    if file.is_file():
        return {name: Outcome(*fields) for name, fields in json.loads(file.read_text()).items()}
    outcomes = run_module(module, "plain", keywords, timeout).outcomes
    # A busy machine or a missing package may be the cause of these.
    if WHOLE_MODULE not in outcomes and all(o.status != "hung" for o in outcomes.values()):
        folder.mkdir(parents=True, exist_ok=True)
        unfinished = file.with_suffix(".part")
        unfinished.write_text(json.dumps(outcomes))
        unfinished.replace(file)
    return outcomes
