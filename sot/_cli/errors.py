"""The error that the command reports in one line."""


class UsageError(Exception):
    """The command line asks for something that cannot be done."""
