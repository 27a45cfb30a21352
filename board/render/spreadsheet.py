"""CSV in which no cell is a formula."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from typing import Any

from tallyboard.board.render.terminal import safe

# After a semicolon or a line end too: where the semicolon is the delimiter, a cell starts there.
_FORMULA = re.compile(r"(^|[;\n])(?='*\s*[-=+@＝＋－＠])")


def cell(value: Any) -> str:
    return _FORMULA.sub(r"\1'", safe(value, keep="\n"))


def encode(columns: Sequence[str], rows: Sequence[Mapping[str, Any]]) -> bytes:
    lines = io.StringIO()
    csv.writer(lines).writerows([columns, *([cell(row.get(name)) for name in columns] for row in rows)])
    return lines.getvalue().encode(errors="replace")
