"""The Python functions that the engine calls."""

from sot._errors import GraphBreakError
from sot._events import Event, RawEvent


def pass_time() -> None:
    """Do nothing. Entering a frame lets CPython switch threads and run pending calls."""


def strict_error(raw: RawEvent) -> GraphBreakError:
    """Make the exception that `strict=True` raises."""
    event = Event.from_engine(raw)
    error = GraphBreakError(str(event))
    error.event = event
    return error


def describe_event(raw: RawEvent) -> str:
    """Word an event for the log."""
    return str(Event.from_engine(raw))
