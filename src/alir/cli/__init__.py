"""The command line: the only code that prints."""

import gc
import os
import sys
from typing import NoReturn


def main() -> NoReturn:
    # Collecting garbage during the imports and at exit would take a tenth of a routine run.
    gc.set_threshold(50_000)
    for stream in ("stdout", "stderr"):
        if getattr(sys, stream) is None:  # The caller closed it.
            setattr(sys, stream, open(os.devnull, "w"))  # noqa: SIM115
    try:
        from alir.cli.entry import execute

        sys.exit(execute(sys.argv[1:]))
    except KeyboardInterrupt:  # Before a command started, or while it was already stopping.
        sys.exit(1)
    finally:
        gc.freeze()
