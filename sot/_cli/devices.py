"""`--device`: which accelerators a program sees."""

from __future__ import annotations

import re
from typing import NamedTuple

from sot._cli.errors import UsageError

#: `xpu` is Kunlun's hardware to Paddle, and Intel's to PyTorch.
_VARIABLES = {"gpu": ("CUDA_VISIBLE_DEVICES",), "xpu": ("XPU_VISIBLE_DEVICES", "ZE_AFFINITY_MASK")}


class Devices(NamedTuple):
    """A kind of device. Without ids, all of that kind that are visible now."""

    kind: str
    ids: tuple[int, ...]

    def variables(self) -> dict[str, str]:
        """Return the environment variables that leave only these devices visible."""
        if self.kind == "cpu":
            return {"CUDA_VISIBLE_DEVICES": "", "XPU_VISIBLE_DEVICES": ""}
        ids = ",".join(map(str, self.ids))
        return dict.fromkeys(_VARIABLES[self.kind], ids) if ids else {}


def parse(text: str) -> Devices:
    """Read `cpu`, `gpu:0,1` or `xpu:0`."""
    kind, colon, rest = text.partition(":")
    if kind != "cpu" and kind not in _VARIABLES:
        raise UsageError(f"unknown device {kind!r}; choose from cpu, gpu:IDS and xpu:IDS")
    if kind == "cpu" and colon:
        raise UsageError(f"the device cpu takes no id, as in {text!r}; --nproc sets the ranks")
    words = [word.strip() for word in rest.split(",")] if colon else []
    for word in words:
        if not re.fullmatch("[0-9]{1,9}", word):
            raise UsageError(f"the device id {word!r} in {text!r} is not a number")
    ids = tuple(map(int, words))
    if len(set(ids)) < len(ids):
        raise UsageError(f"{text!r} names a device twice")
    return Devices(kind, ids)
