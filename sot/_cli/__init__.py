"""The `sot` command."""

import sys

from sot._cli import cache, parser, run


def main() -> int:
    """Run the command line, and return the exit status."""
    try:
        options = parser.parse(sys.argv[1:])
        return run.run(options) if options.command == "run" else cache.run(options.action)
    except parser.UsageError as error:
        print(f"sot: error: {error}", file=sys.stderr)
        return 2
