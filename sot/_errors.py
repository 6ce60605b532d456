"""The exceptions of the public interface."""


class GraphBreakError(RuntimeError):
    """Under `strict=True`, some of the code could not be translated."""

    __module__ = "sot"
