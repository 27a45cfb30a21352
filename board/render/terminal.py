"""Text for a terminal, where no escape sequence may get through."""

import re
from typing import Any

# Control characters, and those that reorder or break a line.
UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def safe(value: Any, keep: str = "") -> str:
    if isinstance(value, list):
        value = ", ".join(": ".join(map(str, v.values())) if isinstance(v, dict) else str(v) for v in value)
    text = "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
    return UNSAFE.sub(lambda match: match[0] if match[0] in keep else ascii(match[0])[1:-1], text)


def span(seconds: int) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * size:
            return f"{round(seconds / size)}{unit}"
    return f"{seconds}s"
