"""Holds structured replies to their declared types. mypy cannot see which key a table or text lands under."""

from functools import cache

import orjson
from pydantic import TypeAdapter, ValidationError

from tallyboard.board import extension_points as points

_ADDING_FIELDS = (
    points.NOTICES,
    points.ENTRY_FIELDS,
    points.TASK_FIELDS,
    points.HANDOVER,
    points.BRIEF,
    points.VIEWS,
    points.WAITS,
)

adapter = cache(TypeAdapter)


def mismatches(shape, reply, rules):
    """Where the JSON of `reply` departs from `shape`."""
    try:
        adapter(shape).validate_json(orjson.dumps(reply), strict=True, extra="forbid")
    except ValidationError as error:
        return [
            f"{'.'.join(map(str, one['loc']))}: {one['msg']}"
            for one in error.errors()
            if not _is_allowed(one, reply, rules)
        ]
    return []


def _is_allowed(error, reply, rules):
    if error["type"] == "extra_forbidden":
        return _plug_in_adds_fields(rules)
    # A budget drops values, halves them, and turns an object into the start of its JSON.
    return "shortened" in reply and (error["type"] == "missing" or str(error["input"]).endswith("…"))


def _plug_in_adds_fields(rules):
    provided = (one for point in _ADDING_FIELDS for one in rules.extensions(point))
    # A view or a wait is a tuple of a name and a function.
    functions = (one[1] if isinstance(one, tuple) else one for one in provided)
    return any(not function.__module__.startswith("tallyboard.") for function in functions)
