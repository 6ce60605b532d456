"""How a child process comes to read SOT_ENABLE."""

import os
import site
from pathlib import Path


def child_variables() -> dict[str, str]:
    """Return the environment variables that turn the switch on in a new interpreter."""
    folders = site.getsitepackages()
    if site.ENABLE_USER_SITE:
        folders.append(site.getusersitepackages())
    if any(Path(folder, "sot.pth").is_file() for folder in folders):
        return {"SOT_ENABLE": "1"}
    here = str(Path(__file__).resolve().parent)
    rest = os.environ.get("PYTHONPATH")
    others = [entry for entry in rest.split(os.pathsep) if entry != here] if rest else []
    return {"SOT_ENABLE": "1", "PYTHONPATH": os.pathsep.join([here, *others])}
