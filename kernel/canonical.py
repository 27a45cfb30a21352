"""RFC 8785 bytes for the JSON that events may hold.

With no floats and only ASCII keys, the canonical form is just sorted keys and no white space.
"""

from collections.abc import Iterable
from typing import Any

import orjson

_OPTIONS = orjson.OPT_SORT_KEYS | orjson.OPT_STRICT_INTEGER
_SCALARS = frozenset({str, int, bool, type(None)})


def canonical(value: Any) -> bytes:
    """Raises ValueError for anything outside the subset."""
    try:
        encoded = orjson.dumps(value, option=_OPTIONS)
    except TypeError as error:
        raise ValueError(str(error)) from None
    _check((value,), encoded.isascii())
    return encoded


def compact_json(value: Any) -> str:
    """Canonical JSON as text, for a projection's column."""
    return orjson.dumps(value, option=_OPTIONS).decode()


def _check(values: Iterable[Any], is_ascii: bool) -> None:
    for value in values:
        if type(value) in _SCALARS:
            continue
        if type(value) is dict:
            if not (is_ascii or "".join(value).isascii()):
                raise ValueError("a key is not ASCII")
            _check(value.values(), is_ascii)
        elif type(value) is list or type(value) is tuple:
            _check(value, is_ascii)
        else:
            raise ValueError(f"a {type(value).__name__} is not allowed")
