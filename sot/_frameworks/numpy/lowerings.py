"""Lowerings, by name."""

from sot._frameworks.tables import Lower

LOWERINGS: dict[str, Lower] = {}
METHOD_LOWERINGS: dict[str, Lower] = {}
UFUNC_LOWERINGS: dict[str, Lower] = {}
