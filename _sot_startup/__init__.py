"""What `sot.pth` runs when SOT_ENABLE is set.

This lies outside the package, so that a program that imports no framework never loads the engine.
Of the standard library, it imports only what the interpreter has loaded already.
"""

import os
import sys

from _sot_startup.watcher import FRAMEWORKS, imports

#: An environment variable: empty for the process that is to write the report, and then its name.
REPORT_CLAIM = "_SOT_REPORT_CLAIM"

_started = False


def _load(imported: str = "") -> None:
    imports.watch(None)
    try:
        from sot import _switch

        _switch.follow_environment(imported)
    except (ImportError, ValueError) as error:
        print(f"sot: running without translation: {error}", file=sys.stderr)


def _claim_report() -> bool:
    """Keep the page of `sot run --report` to the program. Its helpers may well end after it."""
    claim, report = os.environ.get(REPORT_CLAIM), os.environ.get("SOT_REPORT")
    if report and claim == "":
        os.environ[REPORT_CLAIM] = report
        return True
    if report and claim == report:
        del os.environ["SOT_REPORT"]
    return False


def start() -> None:
    """Turn the switch on as soon as a framework has been imported."""
    global _started  # noqa: PLW0603 - `site` may read a `.pth` file twice.
    value = os.environ.get("SOT_ENABLE", "")
    if _started or value in {"", "0"}:
        return
    _started = True
    # A report is written even if it is empty, and any other spelling needs the parser.
    if _claim_report() or value != "1" or any(map(sys.modules.get, FRAMEWORKS)):
        _load()
    else:
        imports.watch(_load)
