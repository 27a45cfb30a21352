"""CSV and its relatives, as spreadsheets and people save them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import TYPE_CHECKING, NamedTuple

from tallyboard.board.content.lines import LINE_CHARS, USE_FIND, blocks
from tallyboard.kernel import Refusal, Remedy
from tallyboard.kernel.limits import KIB

if TYPE_CHECKING:
    from _csv import Reader

SAMPLE_CHARS = 256 * KIB
COLUMNS = 20_000
_SAMPLE_ROWS = 200
_TITLE_ROWS = 20
# The rarer in ordinary text, the earlier: the first wins a tie.
_DELIMITERS = "\t;|,"
_FENCE = "```"
_DECLARED = re.compile(r'\s*"?sep=([^\n"])"?[,;\t]*\n', re.IGNORECASE)
_NUMBER = re.compile(r"\s*[-+$€£]?\d[-\d.,:/ ]*+%?\s*")


class Layout(NamedTuple):
    delimiter: str
    # Whether a space follows each delimiter.
    spaced: bool = False
    quoted: bool = True
    # Lines above the header.
    skipped: int = 0
    # The share of rows that are as wide as most.
    regularity: float = 1.0
    width: int = 1


def find_layout(head: str) -> Layout | None:
    """How the text that begins with `head` is laid out, if it has two columns or more."""
    delimiters, skipped = _DELIMITERS, 0
    if declared := _DECLARED.match(head):
        delimiters, skipped, head = declared[1], declared[0].count("\n"), head[declared.end() :]
    layouts = [layout for each in delimiters if each in head and (layout := _try(head, each))]
    best = max(layouts, key=lambda layout: (layout.regularity, layout.width), default=None)
    if declared:
        best = best or Layout(delimiters)
    return best and best._replace(skipped=best.skipped + skipped)


def _reader(lines: Iterable[str], layout: Layout, strict: bool = False) -> "Reader":
    return csv.reader(
        lines,
        delimiter=layout.delimiter,
        skipinitialspace=layout.spaced,
        quoting=csv.QUOTE_MINIMAL if layout.quoted else csv.QUOTE_NONE,
        strict=strict,
    )


def _try(head: str, delimiter: str) -> Layout | None:
    layout = Layout(delimiter, quoted=delimiter != "\t" or _quotes_cells(head))
    rows = _sample(head, layout)
    widths = Counter(len(row) for _, row in rows if len(row) > 1)
    if not widths:
        return None
    width = max(widths, key=lambda width: (widths[width], width))
    above = _titles(rows, width)
    line, header = rows[above]
    if len(header) < 2:
        return None
    if all(cell.startswith(" ") for cell in header[1:]):
        layout = layout._replace(spaced=True)
        rows = _sample(head, layout)
    body = [row for at, row in rows if at >= line]
    # Titles count a little against a layout, or one stray delimiter would make a perfect table.
    regular = sum(1 if len(row) == len(header) else 0.6 * (len(row) > 1) for row in body)
    return layout._replace(skipped=line, regularity=regular / (len(body) + above / 2 or 1), width=len(header))


def _quotes_cells(head: str) -> bool:
    """Many programs write TSV without quoting, so a cell may merely begin with a quotation."""
    try:
        for _ in islice(_reader(io.StringIO(head), Layout("\t"), strict=True), _SAMPLE_ROWS):
            pass
    except csv.Error as error:
        return "end of data" in str(error) and len(head) >= SAMPLE_CHARS
    return True


def _sample(head: str, layout: Layout) -> list[tuple[int, list[str]]]:
    """The first rows that are not blank, each with the number of lines above it."""
    reader = _reader(io.StringIO(head), layout)
    rows, line = [], 0
    with suppress(csv.Error):
        for row in islice(reader, _SAMPLE_ROWS):
            if "".join(row).strip():
                rows.append((line, row))
            line = reader.line_num
    return rows


def _titles(rows: list[tuple[int, list[str]]], width: int) -> int:
    """How many rows stand above the header."""
    for index, (line, row) in enumerate(rows[: min(_TITLE_ROWS, len(rows) - 1)]):
        filled = _filled(row)
        next_line, following = rows[index + 1]
        set_apart = next_line > line + 1
        if len(row) == 1 or (len(row) != width and row[0].startswith("#")):
            continue
        sparse = bool(row[0].strip()) and (2 * filled <= width or (set_apart and filled < width))
        below = next((row for _, row in rows[index + 1 :] if 2 * _filled(row) > width), following)
        # A header with unnamed columns is sparse too, but what follows it is data.
        if not (sparse and _filled(below) > filled and _could_be_header(below, filled)):
            return index
    return min(_TITLE_ROWS, len(rows) - 1)


def _filled(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _could_be_header(row: list[str], filled_above: int) -> bool:
    # Under a lone title, headings may be years.
    return not any(map(_NUMBER.fullmatch, row[:1] if filled_above == 1 else row))


def read_rows(stream: Iterable[str], layout: Layout) -> Iterator[list[str]]:
    """The header, then the other rows, without blank ones."""
    unfinished_chars, ended = 0, False

    def feed() -> Iterator[io.StringIO]:
        nonlocal unfinished_chars, ended
        for block in blocks(stream):
            if unfinished_chars > 2 * LINE_CHARS:
                raise csv.Error
            unfinished_chars += len(block)
            yield io.StringIO(block)
        ended = True

    lines: Iterator[str] = chain.from_iterable(feed())
    above = list(islice(lines, layout.skipped))
    if any(line.startswith(_FENCE) for line in above):
        # Pasted from a chat, with its code fence.
        lines = (line for line in lines if line.strip() != _FENCE)
    reader = _reader(lines, layout)
    try:
        for row in reader:
            if ended:
                raise Refusal(
                    "invalid",
                    f"The table's last row, which begins {row[0][:40]!r}, opens a quote and never closes it.",
                    remedy=Remedy("Fix it, or use `find`.", shell="Fix it, or use --find."),
                )
            unfinished_chars = 0
            if row and (row[0].strip() or "".join(row).strip()):
                yield row
    except csv.Error:
        raise Refusal(
            "too_large",
            f"Near line {layout.skipped + reader.line_num}, a cell is over {csv.field_size_limit():,} "
            "characters long, or a quote is never closed.",
            remedy=USE_FIND,
        ) from None


def column_names(header: list[str], width: int = 0) -> list[str]:
    """A name of its own for each of at least `width` columns."""
    width = max(width, filled_width(header))
    check_width(width)
    given = [cell.strip() for cell in header[:width]] + [""] * (width - len(header))
    reserved = set(given)
    names: dict[str, None] = {}
    copies: Counter[str] = Counter()
    for number, cell in enumerate(given, 1):
        name = stem = cell or f"column_{number}"
        while name in names or (name != cell and name in reserved):
            copies[stem] += 1
            name = f"{stem}_{copies[stem] + 1}"
        names[name] = None
    return list(names)


def filled_width(row: list[str]) -> int:
    """Without the empty cells that a delimiter at the end of each line leaves."""
    return next((width for width in range(len(row), 0, -1) if row[width - 1].strip()), 0)


def check_width(columns: int) -> None:
    if columns > COLUMNS:
        raise Refusal("too_large", f"The table has over {COLUMNS:,} columns.", remedy=USE_FIND)
