"""JSON and JSON Lines, read into values that can be sent on without changing their meaning."""

import json
import math
import re
from collections.abc import Iterable, Iterator
from typing import Any

from tallyboard.board.content.lines import USE_FIND, blocks
from tallyboard.kernel import Refusal
from tallyboard.kernel.limits import JSON_DEPTH, MIB

DOCUMENT_CHARS = 8 * MIB
# Parsed, `{},` takes 25 times its length, so length alone does not bound memory.
DOCUMENT_PARTS = 1_000_000
# Leaves room for the reply around a value.
_DEPTH = JSON_DEPTH - 8
_SURROGATE = re.compile("[\ud800-\udfff]")
_PREAMBLE = re.compile(r"(?:\s*+(?://|```).*+)++")
_FIRST_LINE = re.compile(r"\s*+([\[{][^\n]*+)\n\s*+\S")
_START = re.compile(r'\s*+(?:\{\s*+["}]|\[\s*+(?:[\[\]{"]|(?:-?[\d.eE+-]++|true|false|null|NaN)\s*+[,\]]))')


def _integer(literal: str) -> int | str:
    return number if len(literal) <= 20 and -(2**63) <= (number := int(literal)) < 2**64 else literal


def _fraction(literal: str) -> float | str:
    number = float(literal)
    if number and len(literal) < 18 and math.isfinite(number):
        return number
    digits = literal.lower().partition("e")[0].replace(".", "").strip("-0")
    return number if not digits or (number and math.isfinite(number) and len(digits) <= 17) else literal


# A number that no machine number holds stays the text it was.
_DECODER = json.JSONDecoder(parse_int=_integer, parse_float=_fraction, parse_constant=str, strict=False)


def looks_like_json(head: str) -> bool:
    """Also under a comment or a code fence, so that it is refused as JSON and not misread as CSV."""
    preamble = _PREAMBLE.match(head)
    return bool(_START.match(head, preamble.end() if preamble else 0))


def is_json_lines(head: str) -> bool:
    if not (first := _FIRST_LINE.match(head)):
        return False
    try:
        parse(first[1])
    except Refusal:
        return False
    return True


def parse(text: str, line: int = 1) -> Any:
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        is_markup = text.startswith(("//", "/*", "```"), error.pos)
        cause = "JSON has no comments or code fences" if is_markup else error.msg.removesuffix(" at")
        raise Refusal(
            "invalid",
            f"The body is not valid JSON at line {line + error.lineno - 1}, column {error.colno}: {cause}.",
            remedy=USE_FIND,
        ) from None
    except RecursionError:
        raise _too_deep() from None


def whole(stream: Iterable[str]) -> str:
    """All of a text, if it is small enough to parse."""
    taken, chars, parts = [], 0, 0
    for piece in stream:
        chars += len(piece)
        # A list or an object costs about twice what a plain value does.
        parts += sum(map(piece.count, "[[{{,:"))
        if chars > DOCUMENT_CHARS or parts > DOCUMENT_PARTS:
            raise Refusal(
                "too_large",
                f"JSON is read by fields up to {DOCUMENT_CHARS:,} characters and about {DOCUMENT_PARTS:,} "
                "keys and values.",
                remedy=USE_FIND,
            )
        taken.append(piece)
    return "".join(taken)


def each_line(stream: Iterable[str]) -> Iterator[Any]:
    lines = (line for block in blocks(stream) for line in block[:-1].split("\n"))
    return (parse(line, number) for number, line in enumerate(lines, 1) if line.strip())


def sendable(value: Any, depth: int = 0) -> Any:
    """Spells lone surrogates as escapes, and what is nested too deeply as JSON text."""
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode() if _SURROGATE.search(value) else value
    if not isinstance(value, list | dict):
        return value
    if depth == _DEPTH:
        try:
            return sendable(json.dumps(value, ensure_ascii=False, separators=(",", ":")))
        except RecursionError:
            raise _too_deep() from None
    if isinstance(value, list):
        return [sendable(item, depth + 1) for item in value]
    return {sendable(key): sendable(item, depth + 1) for key, item in value.items()}


def _too_deep() -> Refusal:
    return Refusal("too_large", "The JSON is nested hundreds of levels deep.", remedy=USE_FIND)
