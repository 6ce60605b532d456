"""Notices when a framework has been imported."""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType

FRAMEWORKS = ("numpy", "torch", "paddle")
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
