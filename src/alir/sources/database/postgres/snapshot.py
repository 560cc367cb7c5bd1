"""Which transactions a read can see."""

from msgspec import Struct


class Snapshot(Struct, frozen=True):
    first_open: int
    first_unseen: int
    open: frozenset[int]

    @classmethod
    def parse(cls, text: str) -> "Snapshot":
        first_open, first_unseen, listed = text.split(":")
        return cls(int(first_open), int(first_unseen), frozenset(map(int, filter(None, listed.split(",")))))

    def unseen(self, xid: str) -> str:
        """Engine SQL that is true for a committed transaction that this snapshot does not see.

        The log holds only the low 32 bits of its id, which wrap around.
        """
        later = f"({xid} - {self.first_unseen % 2**32} + {2**32}) % {2**32} < {2**31}"
        return " OR ".join([later, *(f"{xid} = {open_ % 2**32}" for open_ in self.open)])
