"""Lengths of time as users write them: "2 hours", "1h30m", "0.2s"."""

import re
from datetime import timedelta

_UNITS = {
    **dict.fromkeys(("us", "microsecond", "microseconds"), 1e-6),
    **dict.fromkeys(("ms", "millisecond", "milliseconds"), 1e-3),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
    **dict.fromkeys(("w", "week", "weeks"), 604800),
}
_PART = re.compile(r"\s*(\d{1,9}(?:\.\d+)?)\s*([a-z]+)\s*")


def parse_duration(value: str, setting: str) -> timedelta:
    """Raises ValueError, naming `setting`."""
    text = value.lower()
    parts = _PART.findall(text)
    if text.strip() == "0":
        return timedelta()
    if not parts or _PART.sub("", text) or any(unit not in _UNITS for _, unit in parts):
        raise ValueError(
            f'{setting} = "{value}" is not a length of time. Write it like "30 seconds", "2 hours" or "7 days"'
        )
    seconds = sum(float(amount) * _UNITS[unit] for amount, unit in parts)
    if seconds > 1000 * 365 * 86400:
        raise ValueError(f'{setting} = "{value}" is over 1,000 years. Use a shorter time')
    return timedelta(seconds=seconds)
