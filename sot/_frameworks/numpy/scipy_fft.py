"""What the transforms of `scipy.fft` read and write. They stay calls of SciPy."""

import importlib

from sot._frameworks import tables
from sot._frameworks.specs import Extension, OpSpec
from sot._frameworks.tables import entries

#: By the position of `overwrite_x`.
_TRANSFORMS = {
    4: """fft fft2 fftn hfft hfft2 hfftn ifft ifft2 ifftn ihfft ihfft2 ihfftn irfft irfft2 irfftn
          rfft rfft2 rfftn""",
    5: "dct dctn dst dstn idct idctn idst idstn",
}


def describe() -> Extension:
    """Describe `scipy.fft`."""
    module = importlib.import_module("scipy.fft")
    overwriting = OpSpec(writes=(0, "x"))
    rows = [
        entry
        for position, names in _TRANSFORMS.items()
        for entry in entries(module, names, tables.switched(position, "overwrite_x", overwriting))
    ]
    return Extension(rows)
