"""Lowerings, by name."""

from sot._frameworks.tables import Lower

LOWERINGS: dict[str, Lower] = {}
METHOD_LOWERINGS: dict[str, Lower] = {}
FUNCTION_LOWERINGS: dict[str, Lower] = {}
