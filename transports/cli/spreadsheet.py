"""CSV in which no cell is a formula."""

import codecs
import csv
import io
import os
import re
import stat
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from tallyboard.transports.cli import output

# After a semicolon or a line end too: where the semicolon is the delimiter, a cell starts there.
_FORMULA = re.compile(r"(^|[;\n])(?='*\s*[-=+@＝＋－＠])")


def cell(value: Any) -> str:
    return _FORMULA.sub(r"\1'", output.safe(value, keep="\n"))


def write(columns: Sequence[str], rows: Sequence[Mapping[str, Any]]) -> None:
    lines = io.StringIO()
    csv.writer(lines).writerows([columns, *([cell(row.get(name)) for name in columns] for row in rows)])
    data = lines.getvalue().encode(errors="replace")
    # Excel needs the mark to read a file as UTF-8, and programs in a pipe stumble over it.
    with suppress(OSError, ValueError):
        if not data.isascii() and stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode):
            data = codecs.BOM_UTF8 + data
    sys.stdout.flush()
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()
