"""What `sot.pth` runs when SOT_ENABLE is set.

This lies outside the package, so that a program that imports no framework never loads the engine.
It imports only what the interpreter has loaded already.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType

FRAMEWORKS = ("numpy", "torch", "paddle")
#: An environment variable: empty for the process that is to write the report, and then its name.
REPORT_CLAIM = "_SOT_REPORT_CLAIM"
_IMPORT_MACHINERY = "<frozen importlib._bootstrap, watched by sot>"


class ImportWatcher:
    """Calls `notify` with the name of each framework whose import ends. It finds nothing itself."""

    def __init__(self) -> None:
        self._notify: Callable[[str], None] | None = None

    def watch(self, notify: "Callable[[str], None] | None") -> None:
        """Replace the function that is called. None leaves the import system as it was."""
        self._notify = notify
        if (notify is None) == (self in sys.meta_path):
            # A new list, since an import may be going through the old one.
            others = [finder for finder in sys.meta_path if finder is not self]
            sys.meta_path = others if notify is None else [self, *others]

    def find_spec(
        self, name: str, path: "Sequence[str] | None", target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        """Give what the later finders give, with a loader that tells when it is done."""
        if name not in FRAMEWORKS or self not in sys.meta_path:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                self._follow(spec.loader, name)
                return spec
        return None

    def _follow(self, loader: object, name: str) -> None:
        execute = getattr(loader, "exec_module", None)
        attributes = getattr(loader, "__dict__", None)
        if execute is None or not isinstance(attributes, dict) or "exec_module" in attributes:
            return

        def exec_module(module: "ModuleType") -> None:
            attributes.pop("exec_module", None)
            execute(module)
            if self._notify is not None:
                self._notify(name)

        # A warning's `stacklevel` skips the frames of files with such names, to reach the importer.
        exec_module.__code__ = exec_module.__code__.replace(co_filename=_IMPORT_MACHINERY)
        attributes["exec_module"] = exec_module


imports = ImportWatcher()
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
