"""Lowerings, by name."""

from sot._frameworks.tables import Lower

LOWERINGS: dict[str, Lower] = {}
