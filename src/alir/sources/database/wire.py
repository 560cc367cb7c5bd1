"""How values travel from a database to the engine."""

import itertools
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from alir.values.batch import Cell


class Wire(Struct, frozen=True):
    """How one column travels: expressions for the database, and a `Cell` over them as {0}, {1} and so on."""

    slots: tuple[str, ...]
    cell: Cell
    types: tuple[str, ...] = ()
    """The slots' types, for a driver that must be told them."""


def select(wires: Sequence[Wire]) -> str:
    slots = (slot for wire in wires for slot in wire.slots)
    return ", ".join(f"{slot} AS s{index}" for index, slot in enumerate(slots))


def arrived(wires: Sequence[Wire]) -> list[Cell]:
    """The columns of `Connection.stream`."""
    cells, numbers = [], itertools.count()
    for wire in wires:
        names = [f"s{next(numbers)}" for _ in wire.slots]
        parts = {
            part: getattr(wire.cell, part) for part in ("value", "kind", "blob", "fault", "fault_reason", "written")
        }
        cells.append(replace(wire.cell, **{part: text and text.format(*names) for part, text in parts.items()}))
    return cells
