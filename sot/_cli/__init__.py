"""The `sot` command."""

from __future__ import annotations

import sys

from sot._cli import cache, parser, run
from sot._cli.errors import UsageError


def main() -> int:
    """Run the command line, and return the exit status."""
    try:
        options = parser.parse(sys.argv[1:])
        if options.command == "run":
            return run.run(options)
        return cache.info() if options.action == "info" else cache.clear()
    except UsageError as error:
        print(f"sot: error: {error}", file=sys.stderr)
        return 2
