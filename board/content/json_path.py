"""Dotted paths into JSON values."""

import re
from typing import Any

MISSING: Any = object()

_BRACKETS = re.compile(r"\[(-?\d+|\*|)\]")
_INDEX = re.compile(r"-?[0-9]{1,18}")


def follow(value: Any, path: str) -> Any:
    """The value at `path`, or MISSING. Over a list, an item that lacks it gives None, to keep positions."""
    try:
        found = _follow(value, path)
        if found is MISSING and ("[" in path or path.startswith(("$", "."))):
            plain = _BRACKETS.sub(lambda index: f".{index[1] or '*'}", path)
            plain = plain.removeprefix("$").removeprefix(".")
            return _follow(value, plain) if plain else value
    except RecursionError:
        return MISSING
    return found


def _follow(value: Any, path: str) -> Any:
    step, dot, rest = path.partition(".")
    if isinstance(value, dict):
        if path in value:
            return value[path]
        # A key may hold dots itself. The longest is tried first.
        end = len(path)
        while (end := path.rfind(".", 0, end)) >= 0:
            if path[:end] in value and (found := _follow(value[path[:end]], path[end + 1 :])) is not MISSING:
                return found
        if step != "*":
            return MISSING
        if not dot:
            return value
        return {
            key: at for key, item in value.items() if (at := _follow(item, rest)) is not MISSING
        } or MISSING
    if not isinstance(value, list):
        return MISSING
    if _INDEX.fullmatch(step):
        if not -len(value) <= int(step) < len(value):
            return MISSING
        return _follow(value[int(step)], rest) if dot else value[int(step)]
    if path == "*" or (step == "*" and not value):
        return value
    each = [_follow(item, rest if step == "*" else path) for item in value]
    if all(item is MISSING for item in each):
        return MISSING
    return [None if item is MISSING else item for item in each]
