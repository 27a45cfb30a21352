"""The text form of a reply, in which what agents wrote cannot pass for anything else."""

import re
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, TypeVar

import orjson

Cell = TypeVar("Cell", str, int)

_TAG = re.compile(r"<(?=\s*/?\s*bb:body)|&(?=(?:amp;)*lt;\s*/?\s*bb:body)", re.IGNORECASE)
_CELL = str.maketrans(
    {"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"}
    | {chr(code): f"\\u{code:04x}" for code in (0x0B, 0x0C, 0x1C, 0x1D, 0x1E, 0x85, 0x2028, 0x2029)}
)
_LINE_BREAKS = re.compile("[\x85\u2028\u2029]|<(?=\\s*/?\\s*bb:body)", re.IGNORECASE)


class _QuietText(str):
    pass


class _QuietNumber(int):
    pass


def quiet(value: Cell) -> Cell:
    """A cell that programs get, and that the text leaves out because it would tell a model nothing."""
    return _QuietText(value) if isinstance(value, str) else _QuietNumber(value)


def telling(row: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in row.items() if type(value) not in (_QuietText, _QuietNumber)}


def json_line(value: Any) -> str:
    """One line by any reader's idea of a line, and with nothing in it that looks like a body's tag."""
    return _LINE_BREAKS.sub(lambda match: f"\\u{ord(match[0]):04x}", orjson.dumps(value).decode())


def enclose(label: str, text: str) -> str:
    """Only the tag's own spelling is escaped, so all other text stays exact."""
    safe = _TAG.sub(lambda match: "&lt;" if match[0] == "<" else "&amp;", text)
    return f"<bb:body {label}>\n{safe}\n</bb:body>"


def cell(value: Any) -> str:
    if type(value) is str and value.isprintable() and "\\" not in value:
        return value
    if value is None:
        return ""
    if isinstance(value, list) and all(isinstance(item, str) and "," not in item for item in value):
        value = ",".join(value)
    return (value if isinstance(value, str) else orjson.dumps(value).decode()).translate(_CELL)


def tsv(columns: Sequence[str], rows: Sequence[Mapping[str, Any]]) -> str:
    """A column that is empty in every row is left out."""
    rows = [telling(row) for row in rows]
    present = dict.fromkeys(chain.from_iterable(rows))
    # Fields that another feature has added come last.
    used = [column for column in dict.fromkeys((*columns, *present)) if column in present]
    lines = ["\t".join(map(cell, used)), *("\t".join(map(cell, map(row.get, used))) for row in rows)]
    return "\n".join(lines)
