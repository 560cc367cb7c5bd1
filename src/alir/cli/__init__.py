"""The command line: the only code that prints."""

import gc
import os
import signal
import sys
from contextlib import suppress


def main() -> None:
    # Until a command starts there is nothing to tidy up, and an exception could be lost in an import.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda _number, _frame: os._exit(1))
    # Collecting garbage during the imports and at exit would take a tenth of a routine run.
    gc.set_threshold(250_000)
    for stream in ("stdout", "stderr"):
        if getattr(sys, stream) is None:  # The caller closed it.
            setattr(sys, stream, open(os.devnull, "w"))  # noqa: SIM115
    try:
        from alir.cli.entry import execute

        status = execute(sys.argv[1:])
        if _is_stuck():
            with suppress(OSError, ValueError):
                sys.stdout.flush()
                sys.stderr.flush()
            os._exit(status)
        sys.exit(status)
    except KeyboardInterrupt:  # While the command was already stopping.
        sys.exit(1)
    finally:
        gc.freeze()


def _is_stuck() -> bool:
    """A thread that is still inside a source's or a target's driver can hang or abort Python's exit."""
    import threading

    return any(thread.name == "alir-task" for thread in threading.enumerate())
