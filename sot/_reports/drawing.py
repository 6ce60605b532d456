"""Pictures of graphs, laid out by Graphviz."""

import collections
from typing import Any

import graphviz

from sot._core import Segment, Step
from sot._places import plain_names
from sot._program.segments import native_ops, new_tensors
from sot._reports import catalog, output
from sot._reports.catalog import Subgraph
from sot._reports.steps import Run

#: Beyond these a picture is slow to lay out, and too big to read.
_MOST_CALLS, _MOST_BOXES, _MOST_INPUTS = 40, 120, 12

_NATIVE = {"fillcolor": "#d7f0e2", "color": "#1f9d5f"}
_FRAMEWORK = {"fillcolor": "#dde8fc", "color": "#3d74db"}
_TENSOR = {"fillcolor": "#f3f4f6", "color": "#c3c8d0"}


def to_svg(picture: Any) -> str | None:
    """Lay a picture out, if Graphviz's `dot` is installed and works."""
    try:
        return str(picture.pipe(format="svg", encoding="utf-8", quiet=True))
    except (graphviz.ExecutableNotFound, graphviz.CalledProcessError, OSError, UnicodeError):
        return None


def _blank() -> Any:
    font = {"fontname": "Helvetica", "fontsize": "10"}
    return graphviz.Digraph(
        graph_attr={**font, "bgcolor": "transparent", "nodesep": "0.2", "ranksep": "0.25"},
        node_attr={**font, "shape": "box", "style": "filled,rounded", "height": "0.3"},
        edge_attr={**font, "color": "#8a919c", "arrowsize": "0.6"},
    )


def _label(*lines: str) -> Any:
    return graphviz.nohtml("\\n".join(graphviz.escape(line) for line in lines if line))


def _lines(ops: list[Step]) -> str:
    return output.short(filter(None, (catalog.place_of(op.path) for op in ops)))[:60]


def _layout(segment: Segment, tensor: int) -> str:
    return segment.layouts[tensor].text if tensor in segment.layouts else ""


def _boxes(subgraph: Subgraph) -> list[tuple[list[Step], bool]]:
    """Give each call a box; in a long program, each native region. True marks what is native."""
    ops, native, boxes = subgraph.ops, native_ops(subgraph.segment), collections.defaultdict(list)
    for op in ops:
        boxes[native.get(op, op) if len(ops) > _MOST_CALLS else op].append(op)
    return [(box, box[0] in native) for box in boxes.values()]


def draw_subgraph(subgraph: Subgraph) -> Any:
    """Draw the calls of a program, and the tensors that go in and out."""
    picture, boxes, segment = _blank(), _boxes(subgraph), subgraph.segment
    makers: dict[object, str] = {}
    inputs = sorted(subgraph.inputs.items(), key=lambda item: item[1].startswith("self."))
    read = {tensor for box, _ in boxes[:_MOST_BOXES] for op in box for tensor in op.reads}
    for tensor, name in [item for item in inputs if item[0] in read][:_MOST_INPUTS]:
        makers[tensor] = f"in{tensor}"
        label = _label(plain_names(name)[-48:], _layout(segment, tensor))
        picture.node(makers[tensor], label, **_TENSOR)
    for number, (box, is_native) in enumerate(boxes[:_MOST_BOXES]):
        names = [name for name, _ in collections.Counter(n.name for n in box).most_common(3)]
        title = box[0].name if len(box) == 1 else f"{len(box)} calls: {', '.join(names)}"
        layout = "".join(_layout(segment, tensor) for tensor in new_tensors(box[-1])[:1])
        colours = _NATIVE if is_native else _FRAMEWORK
        picture.node(f"op{number}", _label(title, f"{layout}  {_lines(box)}".strip()), **colours)
        for source in dict.fromkeys(makers.get(tensor) for op in box for tensor in op.reads):
            if source:
                picture.edge(source, f"op{number}")
        makers.update((tensor, f"op{number}") for op in box for tensor in new_tensors(op))
    outputs = [x for x, last in enumerate(segment.last_use) if last == len(segment.steps)]
    for tensor in outputs[:_MOST_INPUTS]:
        if tensor in makers and tensor not in subgraph.inputs:
            picture.node(f"out{tensor}", _label("output", _layout(segment, tensor)), **_TENSOR)
            picture.edge(makers[tensor], f"out{tensor}")
    if len(boxes) > _MOST_BOXES:
        picture.attr(label=f"The first {_MOST_BOXES} of {len(boxes)} boxes", labelloc="t")
    return picture


def draw_relation(runs: list[Run]) -> Any:
    """Draw the subgraphs of a step, and the tensors between them. New subgraphs are green."""
    picture = _blank()
    drawn = set()
    for number, run in enumerate(runs[:_MOST_BOXES]):
        subgraph, box = catalog.subgraph(run.program), f"subgraph{number}"
        label = _label(f"{subgraph.name}: {len(subgraph.ops)} ops", _lines(subgraph.ops))
        picture.node(box, label, **(_NATIVE if run.is_new else _FRAMEWORK))
        shared = [pair for pair in run.inputs if pair[1] in drawn]
        others = [pair for pair in run.inputs if pair[1] not in drawn]
        for tensor, identity in [*others[:_MOST_INPUTS], *run.outputs]:
            name = plain_names(subgraph.inputs.get(tensor, f"tensor {identity}"))
            label = _label(name, _layout(subgraph.segment, tensor))
            picture.node(f"tensor{identity}", label, **_TENSOR)
            drawn.add(identity)
        for _, identity in [*shared, *others[:_MOST_INPUTS]]:
            picture.edge(f"tensor{identity}", box)
        for _, identity in run.outputs:
            picture.edge(box, f"tensor{identity}")
    if len(runs) > _MOST_BOXES:
        picture.attr(label=f"The first {_MOST_BOXES} of {len(runs)} subgraphs", labelloc="t")
    return picture
