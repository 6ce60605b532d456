"""Shortens errors and logs to fit a row of a table."""

import re


def one_line(text: str) -> str:
    """Drop terminal colours and line breaks."""
    return " ".join(re.sub(r"\x1b\[[0-9;]*m", "", text).split())


def describe_error(error: BaseException, width: int = 300) -> str:
    """Put an exception's type and message on one line."""
    return one_line(f"{type(error).__name__}: {error}")[:width]
