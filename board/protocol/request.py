"""A call's arguments as plain JSON, within the limits of size and depth."""

import math
from itertools import accumulate, chain
from typing import Any

import orjson

from tallyboard.kernel import Refusal, limits, quote

_NESTED = (dict, list, tuple)
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))


def decode(raw: bytes | str) -> Any:
    """Arguments that arrive as JSON text. Nothing at all stands for no arguments."""
    try:
        return orjson.loads(raw) if raw.strip() else {}
    except orjson.JSONDecodeError as error:
        # It was not read to its end, or is more than the parser takes.
        check_encoded(raw.encode(errors="replace") if isinstance(raw, str) else raw)
        raise Refusal(
            "invalid", f'The arguments are not JSON ({error}). Send one object, such as {{"id":"t1"}}.'
        ) from None


def request_too_large() -> Refusal:
    return Refusal("too_large", "The request is over the limit of 4 MiB. Split it into several calls.")


def request_too_deep() -> Refusal:
    return Refusal("too_large", f"The arguments nest more than {limits.JSON_DEPTH} deep. Flatten them.")


def nests_deeper(encoded: bytes, most: int) -> bool:
    """Of JSON text, without parsing it."""
    if encoded.count(b"[") + encoded.count(b"{") <= most:
        return False
    structure = encoded.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_STRUCTURE)
    # Every second piece is inside a string. Most strings hold no bracket, and are dropped first.
    brackets = b"".join(structure.replace(b'""', b"").split(b'"')[::2])
    return max(accumulate(1 if bracket in b"[{" else -1 for bracket in brackets), default=0) > most


def check_size(given: Any) -> None:
    if not isinstance(given, dict):
        raise Refusal("invalid", f"The arguments must be one JSON object, not {quote(given)}.")
    _check_shape(given)
    try:
        encoded = orjson.dumps(given)
    except TypeError as error:
        raise Refusal(
            "invalid",
            f"The arguments are not plain JSON ({error}). "
            "Use only its types, valid Unicode and numbers that fit 64 bits.",
        ) from None
    if len(encoded) > limits.REQUEST_BYTES:
        raise request_too_large()


def _check_shape(given: dict[Any, Any]) -> None:
    """Before encoding, which would take any amount of memory for a program's own objects."""
    level: list[Any] = [given]
    room = limits.REQUEST_BYTES
    for _ in range(limits.JSON_DEPTH):
        inner = []
        for outer in level:
            room -= len(outer)
            if room < 0:
                raise request_too_large()
            for item in chain(outer, outer.values()) if isinstance(outer, dict) else outer:
                if isinstance(item, str):
                    room -= len(item)
                elif isinstance(item, _NESTED):
                    inner.append(item)
                elif isinstance(item, float) and not math.isfinite(item):
                    raise _not_finite(outer, item)
        if room < 0:
            raise request_too_large()
        if not (level := inner):
            return
    raise request_too_deep()


def _not_finite(outer: Any, number: float) -> Refusal:
    """Encoding would turn it into null."""
    names = [name for name, value in outer.items() if value is number] if isinstance(outer, dict) else []
    return Refusal(
        "invalid", f"{quote(names[0]) if names else 'Each'} must be a finite number, not {number}."
    )


def check_encoded(encoded: bytes) -> None:
    if len(encoded) > limits.REQUEST_BYTES:
        raise request_too_large()
    if nests_deeper(encoded, limits.JSON_DEPTH):
        raise request_too_deep()
