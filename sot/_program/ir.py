"""Reads the text of a graph."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from sot._program.records import Size

_NODE = re.compile(r"%\d+: (\w+)\[(.*?)\] = (\w+) ?((?:%\d+,? ?)*)(?:\{(.*)\})? ?(?:\[(.*)\])?(.*)")
_FAMILIES = {"f": "float", "i": "int", "u": "uint", "bf": "bfloat", "bool": "bool"}


class Node(NamedTuple):
    """A node of the IR. `graph/ir/graph.h` says what the fields hold."""

    op: str
    dtype: str
    shape: list[Size]
    operands: list[int]
    ints: list[int]
    dims: list[Size]
    literal: str


def literal_of(node: Node) -> Any:
    """Return the value of a constant."""
    if node.dtype == "bool":
        return bool(int(node.literal))
    return float(node.literal) if "float" in node.dtype else int(node.literal)


def _sizes(text: str | None) -> list[Size]:
    """Split a list at the commas that are in no bracket."""
    parts, depth = [""], 0
    for character in text or "":
        depth += (character == "(") - (character == ")")
        if character == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() if "s" in part else int(part) for part in parts if part]


def _as_product(node: Node, nodes: list[Node]) -> Node:
    """Recognise the sum that the IR has for a matrix product, whose terms must not be stored.

    The operands of the `product` have the axes [..., rows, depth, 1] and [..., 1, depth, columns].
    """
    if node.op != "reduce_sum" or node.ints != [len(node.shape) - 2] or len(node.shape) < 3:
        return node
    terms = nodes[node.operands[0]]
    sides = [nodes[operand] for operand in terms.operands]
    if terms.op != "mul" or "float" not in node.dtype or any(x.op != "broadcast" for x in sides):
        return node
    left, right = (nodes[side.operands[0]].shape for side in sides)
    if (left[-1], left[-2], right[-3], right[-2]) != (1, terms.shape[-2]) * 2:
        return node
    return node._replace(op="product", operands=[side.operands[0] for side in sides])


def parse(text: str) -> tuple[list[Node], list[int]]:
    """Return the nodes, and the numbers of those that are outputs."""
    nodes = []
    for found in _NODE.finditer(text):
        dtype, shape, op, operands, ints, dims, literal = found.groups()
        dtype = re.sub(r"^\D+", lambda family: _FAMILIES[family[0]], dtype)
        numbers = [[int(n) for n in re.findall(r"\d+", part or "")] for part in (operands, ints)]
        nodes.append(Node(op, dtype, _sizes(shape), numbers[0], numbers[1], _sizes(dims), literal))
    nodes = [_as_product(node, nodes) for node in nodes]
    return nodes, [int(number) for number in re.findall(r"^output %(\d+)", text, re.MULTILINE)]
