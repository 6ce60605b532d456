"""The reports of SOT_COLLECT_INFO."""

import collections
import contextlib
import textwrap
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from sot._events import Event
from sot._places import Place, is_internal
from sot._reports import catalog, output
from sot._reports.recording import event_data
from sot._reports.steps import Detail, RawStep, Run

_PICTURES = Path("subgraph_relation")


def _subgraph_info(runs: list[Run], details: bool) -> object:
    subgraphs = [catalog.subgraph(run.program) for run in runs]
    if output.serialized:
        # PaddleSOT's keys, which its users' scripts read.
        return [
            {"SIR_name": each.name, "OpNum": len(each.ops), "Graph": each.text if details else ""}
            for each in subgraphs
        ]
    lines = [f"subgraphs: {len(subgraphs)}, ops: {sum(len(each.ops) for each in subgraphs)}"]
    for each in subgraphs if details else ():
        lines.append(f"{each.name} at {each.place}, ops: {len(each.ops)}")
        lines.append(textwrap.indent(each.text.rstrip(), "  "))
    return "\n".join(lines)


def _subgraph_relation(heading: str, runs: list[Run], step: int) -> None:
    from sot._reports import drawing

    picture = drawing.draw_relation(runs)
    svg = drawing.to_svg(picture)
    path = _PICTURES / f"subgraph_relation_{step}.{'svg' if svg else 'dot'}"
    with contextlib.suppress(OSError):  # Saving says what is wrong.
        _PICTURES.mkdir(exist_ok=True)
    if not output.save(path, svg or picture.source):
        return
    message = f"see {path}" + ("" if svg else "; install Graphviz (the `dot` program) to draw it")
    data = {"file": str(path), "drawn": svg is not None, "subgraphs": len(runs)}
    output.show("subgraph_relation", heading, data if output.serialized else message)


def _new_symbol_hit_rate(runs: list[Run]) -> object:
    made: set[int] = set()
    inputs = hits = 0
    for number, run in enumerate(runs):
        if number > 0:
            inputs += len(run.inputs)
            hits += sum(identity in made for _, identity in run.inputs)
        made.update(identity for _, identity in run.outputs)
    rate = hits / inputs if inputs else None
    if output.serialized:
        return {"subgraphs": len(runs), "inputs": inputs, "hits": hits, "rate": rate}
    if rate is None:
        return f"no hit rate: {len(runs)} subgraph(s), and no input after the first"
    return f"hit rate: {rate:.2f} (earlier subgraphs made {hits} of later ones' {inputs} inputs)"


def _translated_function(step: RawStep, path: int) -> Place:
    """Name the user's function that a segment starts in, or that called the one it starts in."""
    code = catalog.own_frames(path)[-1][0]
    if is_internal(code.co_filename):
        code = step.function.code or code
    return Place.of(code, code.co_firstlineno)


def _counted(events: Iterable[tuple[Event, int]]) -> str:
    return "\n".join(f"{count} x {event}" for event, count in events)


def _compile_count(counts: list[tuple[Place, int]]) -> object:
    if output.serialized:
        return [{**place._asdict(), "count": count} for place, count in counts]
    rows = [(place.function, str(place), count) for place, count in counts]
    return output.table(["function", "at", "translations"], rows, "llr")


def _breakgraph_reason(counts: list[tuple[Event, int]]) -> object:
    totals: collections.Counter[str] = collections.Counter()
    for event, count in counts:
        totals[event.category] += count
    groups = {
        category: [pair for pair in counts if pair[0].category == category]
        for category, _ in totals.most_common()
    }
    if output.serialized:
        # As PaddleSOT lays it out.
        texts = {
            category: [str(event) for event, count in pairs for _ in range(count)]
            for category, pairs in groups.items()
        }
        return {**texts, "count": dict(totals.most_common())}
    return "\n".join(
        f"{category} ({totals[category]}):\n{textwrap.indent(_counted(pairs), '  ')}"
        for category, pairs in groups.items()
    )


def _guard_failures(counts: list[tuple[Event, int]]) -> object:
    if output.serialized:
        return [{**event_data(event), "count": count} for event, count in counts]
    return _counted(counts)


#: These count over all steps, and are printed at the end.
FINAL_REPORTS: dict[str, Callable[[list[Any]], object]] = {
    "compile_count": _compile_count,
    "breakgraph_reason": _breakgraph_reason,
    "guard_failures": _guard_failures,
}


class Collector:
    """Prints the reports of each step, and keeps what the final ones need."""

    def __init__(self) -> None:
        self.names: frozenset[str] = frozenset()
        self.steps = 0
        self._counts = {name: collections.Counter[Any]() for name in FINAL_REPORTS}

    @property
    def detail(self) -> Detail | None:
        """What the reports need of the engine; None if there are none."""
        if self.names & {"subgraph_relation", "new_symbol_hit_rate"}:
            return Detail.TENSORS
        if self.names.difference(FINAL_REPORTS):
            return Detail.ALL_SUBGRAPHS
        return Detail.NEW_SUBGRAPHS if self.names else None

    def add(self, step: RawStep) -> None:
        """Take in a step."""
        names, number = self.names, self.steps
        self.steps += 1
        if "compile_count" in names:
            paths = [path for (path,) in step.find("translation")]
            self._counts["compile_count"].update(_translated_function(step, path) for path in paths)
        for _, raw in step.find("event"):
            event = Event.from_engine(raw)
            name = "guard_failures" if event.kind == "retranslation" else "breakgraph_reason"
            if name in names:
                self._counts[name][event] += 1

        heading = f" of step {number} ({step.function.name})"
        runs = [Run(*fields) for fields in step.find("subgraph")]
        if names & {"subgraph_info", "subgraph_info[details]"}:
            details = "subgraph_info[details]" in names
            output.show("subgraph_info", heading, _subgraph_info(runs, details))
        if "subgraph_relation" in names and any(run.is_new for run in runs):
            _subgraph_relation(heading, runs, number)
        if "new_symbol_hit_rate" in names:
            output.show("new_symbol_hit_rate", heading, _new_symbol_hit_rate(runs))

    def finish(self, name: str) -> None:
        """Print one of the final reports, and start it afresh."""
        counts = self._counts[name].most_common()
        content = FINAL_REPORTS[name](counts) if counts or output.serialized else "none"
        output.show(name, "", content)
        self._counts[name].clear()
