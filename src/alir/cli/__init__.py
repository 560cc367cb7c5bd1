"""The command line: the only code that prints."""

import sys
from typing import NoReturn


def main() -> NoReturn:
    try:
        from alir.cli.entry import execute

        sys.exit(execute(sys.argv[1:]))
    except KeyboardInterrupt:  # Before a command started, or while it was already stopping.
        sys.exit(1)
