"""What `alir run --follow` prints, and how it stops."""

import time
from contextlib import ExitStack, closing, suppress
from itertools import chain

import click
from msgspec.structs import replace

from alir.cli.console import Console
from alir.cli.progress import progress_display
from alir.cli.text import node_lines, warnings_of
from alir.core.errors import AlirError
from alir.core.results import RunResult
from alir.run.options import RunOptions

_GRACE = 3
"""Seconds for the cycle under way to finish. After that it is interrupted, which loses nothing."""

_REPEAT_AFTER = 300.0


def follow_command(console: Console, options: RunOptions, interval: float) -> int:
    console.repeat_after, console.stop.grace = _REPEAT_AFTER, _GRACE
    with suppress(KeyboardInterrupt):
        from alir.run.follow import follow

        with ExitStack() as stack:
            with progress_display(console) as progress:  # The first cycle may be a long load.
                options = replace(options, progress=progress)
                cycles = follow(
                    console.folder, options, interval, lambda: console.stop.asked or console.reader_left, console.env
                )
                first = next(stack.enter_context(closing(cycles)))
            shown: object = None
            for number, outcome in enumerate(chain([first], cycles)):
                if isinstance(outcome, AlirError):
                    console.fail(str(outcome))
                    continue
                if number == 0 or outcome.changed or not outcome.ok:
                    repeated = not outcome.changed and outcome.errors == shown
                    _show(console, outcome, first=number == 0, repeated=repeated)
                    shown = outcome.errors
                if number == 0 and not console.json:
                    console.note("following", f"a cycle every {interval:g} s; Ctrl-C stops", "cyan")
    return 0


def _show(console: Console, result: RunResult, *, first: bool, repeated: bool) -> None:
    if console.json:
        if result.changed or not result.ok:
            console.document(result.to_dict())
    elif not repeated:
        clock = click.style(time.strftime("%H:%M:%S"), dim=True)
        console.say(*(f"{clock}  {line}" for line in node_lines(result, idle=first)))
    for message in warnings_of(result):
        console.note("warning", message, "yellow")
    for message in result.errors:
        console.error(message)
