"""Does the job of `sot.pth` where that is not installed, as in a source tree.

`sot run` and `sot.enable` then put this folder on PYTHONPATH.
"""

import os
import sys

_folder = os.path.dirname(__file__)  # noqa: PTH120 - pathlib would slow every start.
_root = __file__.rsplit(os.sep, 3)[0]
sys.path[:] = [entry for entry in sys.path if entry != _folder]
if _root not in sys.path:
    sys.path.append(_root)
__import__("_sot_startup").start()

# The module that this one hides must still run. If there is none, `site` expects the error.
del sys.modules["sitecustomize"]
__import__("sitecustomize")
