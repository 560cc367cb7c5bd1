"""Time window calls written out as ordinary SQL. This is the definition that `verify` recomputes."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from alir.core import sql
from alir.core.change import ARRIVAL
from alir.core.errors import ProjectError
from alir.core.plan import EVENT_WATERMARK, EVENTS
from alir.engine.binder import Binder
from alir.planner.tokens import line_of, tokenize
from alir.planner.windows.assign import Clock, assign
from alir.planner.windows.calls import Window, WindowError, find_calls

TIME = "_alir_time"


@dataclass
class Expansion:
    """Rewrites one query. Every line keeps its number, so the engine's errors point into the user's file."""

    binder: Binder
    final: bool = False
    """Read EVENTS, leave late rows out, and keep only closed windows."""
    windows: dict[str, Window] = field(default_factory=dict)
    """By the alias that marks each call in the result."""

    def expand(self, text: str) -> str:
        parts, done = [], 0
        for call in find_calls(self.binder, text, tokenize(text)):
            window = replace(call.window, table=self.expand(f"FROM {call.window.table}").removeprefix("FROM "))
            marker = f"_alir_window_{len(self.windows)}"
            self.windows[marker] = window
            query = f"(SELECT * FROM ({self._rows(window)}) AS {marker})" + (f" AS {call.name}" if call.name else "")
            lost = text.count("\n", call.start, call.end) - query.count("\n")
            parts += [text[done : call.start], query, "\n" * lost]
            done = call.end
        return "".join(parts) + text[done:]

    def _rows(self, window: Window) -> str:
        table = f"{EVENTS} AS {tokenize(window.table)[-1].text}" if self.final else window.table
        keys = [f"_alir_key_{index}" for index in range(len(window.keys))]
        added = ", ".join(
            f"{value} AS {name}" for name, value in zip([TIME, *keys], [window.time, *window.keys], strict=True)
        )
        # A window over a window's result replaces its bounds.
        kept = "COLUMNS(lambda c: lower(c) NOT IN ('window_start', 'window_end'))"
        query = f"SELECT {kept} FROM (SELECT *, {added} FROM {table})"
        clock = Clock(TIME, None, self.binder.timezone)
        if window.kind == "session":
            query, start, end = self._sessions(window, query, keys, clock)
        else:
            assignment = assign(window, clock)
            for step in assignment.steps:
                query = f"SELECT *, {step} FROM ({query})"
            query, start, end = f"SELECT * FROM ({query}) WHERE {assignment.where}", assignment.start, assignment.end
        query = f"SELECT *, {start} AS window_start, {end} AS window_end FROM ({query})"
        where = "TRUE"
        if self.final:
            closed = f"window_end {'<' if window.kind == 'session' else '<='} (SELECT watermark FROM {EVENT_WATERMARK})"
            where = sql.all_of([closed, f"{ARRIVAL} IS NULL OR window_end > {ARRIVAL}"])
        return f"SELECT COLUMNS(lambda c: NOT starts_with(c, '_alir')) FROM ({query}) WHERE {where}"

    def _sessions(self, window: Window, query: str, keys: list[str], clock: Clock) -> tuple[str, str, str]:
        gap = window.size.fixed
        partition = f"PARTITION BY {', '.join(keys)} " if keys else ""
        on_time = f" AND ({ARRIVAL} IS NULL OR {TIME} >= {ARRIVAL})" if self.final else ""
        query = (
            f"SELECT * FROM (SELECT *, {clock.micros} AS _alir_at FROM ({query})) WHERE _alir_at IS NOT NULL{on_time}"
        )
        opens = f"CASE WHEN _alir_at - lag(_alir_at) OVER ({partition}ORDER BY _alir_at) <= {gap} THEN 0 ELSE 1 END"
        query = f"SELECT *, {opens} AS _alir_opens FROM ({query})"
        query = f"SELECT *, sum(_alir_opens) OVER ({partition}ORDER BY _alir_at) AS _alir_number FROM ({query})"
        session = f"OVER (PARTITION BY {', '.join([*keys, '_alir_number'])})"
        bounds = f"min(_alir_at) {session} AS _alir_start, max(_alir_at) {session} + {gap} AS _alir_end"
        query = f"SELECT *, {bounds} FROM ({query})"
        return query, clock.timestamp("_alir_start"), clock.timestamp("_alir_end")


def expand_windows(text: str, binder: Binder, where: str = "the query") -> str:
    """Raises ProjectError."""
    try:
        return Expansion(binder).expand(text)
    except WindowError as error:
        raise ProjectError(f"{where}, line {line_of(text, error.position)}: {error}") from None
