"""The one way to write a length of time: 90s, 1.5h, 1h30m, 2 days."""

import re

_PART = r"([0-9]{1,12}(?:\.[0-9]+)?) ?([a-z]+) ?"
_UNITS_S = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
    **dict.fromkeys(("w", "week", "weeks"), 604800),
}


def seconds(text: str, default_unit: str = "") -> float:
    """Raises ValueError. A bare number is a duration only with `default_unit`."""
    words = " ".join(text.lower().split())
    if re.fullmatch(r"[0-9.]+", words):
        words += default_unit
    parts = re.findall(_PART, words) if re.fullmatch(f"(?:{_PART}){{1,5}}", words) else []
    if not parts or any(unit not in _UNITS_S for _, unit in parts):
        raise ValueError("not a duration")
    return sum(float(count) * _UNITS_S[unit] for count, unit in parts)
