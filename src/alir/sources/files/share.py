"""One of several reads that split a run's new files between them."""

from msgspec import Struct

from alir.values.form import Form


class Share(Struct, frozen=True):
    names: frozenset[str]
    """The new files that it reads. It also sees those that the ledger has."""
    ids: range
    """For its entries."""
    forms: tuple[Form, ...] = ()
    """What the shares have agreed on, to start from."""
