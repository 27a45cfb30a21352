"""RFC 8785 bytes for the JSON that events may hold.

With no floats and only ASCII keys, the canonical form is just sorted keys and no white space.
"""

from typing import Any

import orjson

_OPTIONS = orjson.OPT_SORT_KEYS | orjson.OPT_STRICT_INTEGER
_SCALARS = frozenset({str, int, bool, type(None)})
# With signs and digits dropped, and these mapped, every float leaves `:e`.
_FLOAT_MARKS = bytes.maketrans(b",[.", b"::e")


def canonical(value: Any) -> bytes:
    """Raises ValueError for anything outside the subset."""
    try:
        encoded = orjson.dumps(value, option=_OPTIONS)
    except TypeError as error:
        raise ValueError(str(error)) from None
    _check((value,))
    return encoded


def recanonical(parsed: dict[str, Any]) -> bytes:
    """`canonical` for an object that a JSON parser gave. Quicker, since its bytes mostly show it sound."""
    try:
        encoded = orjson.dumps(parsed, option=_OPTIONS)
    except TypeError as error:
        raise ValueError(str(error)) from None
    if not encoded.isascii() or encoded.translate(_FLOAT_MARKS, b"-0123456789").find(b":e") >= 0:
        _check((parsed,))
    return encoded


def compact(value: Any) -> str:
    """The same form as text, for JSON kept in a projection's column."""
    return orjson.dumps(value, option=_OPTIONS).decode()


def _check(values: Any) -> None:
    for value in values:
        kind = type(value)
        if kind in _SCALARS:
            continue
        if kind is dict:
            if not "".join(value).isascii():
                raise ValueError("a key is not ASCII")
            _check(value.values())
        elif kind is list or kind is tuple:
            _check(value)
        else:
            raise ValueError(f"a {kind.__name__} is not allowed")
