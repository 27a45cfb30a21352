"""RFC 8785 bytes for the JSON that events may hold.

With no floats and only ASCII keys, the canonical form is just sorted keys and no white space.
"""

from typing import Any

import orjson

_OPTIONS = orjson.OPT_SORT_KEYS | orjson.OPT_STRICT_INTEGER
_PLAIN = (
    _OPTIONS
    | orjson.OPT_PASSTHROUGH_DATACLASS
    | orjson.OPT_PASSTHROUGH_DATETIME
    | orjson.OPT_PASSTHROUGH_SUBCLASS
)
_SCALARS = frozenset({str, int, bool, type(None)})
# With signs and digits dropped, and these mapped, every float leaves `:e`.
_FLOAT_MARKS = bytes.maketrans(b",[.", b"::e")


def canonical(value: Any) -> bytes:
    """Raises ValueError for anything outside the subset."""
    try:
        encoded = orjson.dumps(value, option=_PLAIN)
    except TypeError as error:
        raise ValueError(str(error)) from None
    # Its bytes mostly show it sound. A NaN is written as null.
    marks = encoded.translate(_FLOAT_MARKS, b"-0123456789")
    if not encoded.isascii() or b":e" in marks or b"null" in marks or type(value) is float:
        _check((value,))
    return encoded


recanonical = canonical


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
