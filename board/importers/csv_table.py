"""A plan as CSV, with a row for each task."""

import re
from collections.abc import Iterator
from itertools import islice

from tallyboard.board.content import delimited, lines
from tallyboard.board.importers import vocabulary
from tallyboard.board.importers.plan import Item, Plan, Remark, require_few, require_few_values
from tallyboard.kernel import Refusal, Remedy, limits
from tallyboard.kernel.refusal import listing, quote

_HEADER_ROWS = 25
# The apostrophe with which `task list --csv` keeps a spreadsheet from seeing a formula.
_GUARD = re.compile(r"(^|[;\n])'(?='*\s*[-=+@＝＋－＠])")

_TOTALS = re.compile(r"(?:grand|sub)?totals?\d*|sum|summe|gesamt|totale|totaal|итого|合[计計]")
# With the units of time that a tracker's estimates have.
_FIGURE = re.compile(r"[-+$€£]?\d[\d\s.,:'%$€£wdhm]*")


def _meanings(row: list[str]) -> set[str]:
    return {vocabulary.FIELDS.get(vocabulary.folded(cell), "") for cell in row} - {""}


def _rows(text: str) -> list[list[str]]:
    layout = delimited.find_layout(text[: delimited.SAMPLE_CHARS])
    first = text.lstrip().partition("\n")[0]
    if layout is None or (layout.skipped and _meanings([first]) == {"title"} and layout.regularity < 1):
        # One column, whose commas belong to the titles.
        layout = delimited.Layout("\x1f")
    if not text.lstrip().lstrip('"').lower().startswith(("sep=", "```")):
        # The header is known by its names here, which is surer than by its shape.
        layout = layout._replace(skipped=0)
    rows, values = [], 0
    for row in islice(_parsed(text, layout), _HEADER_ROWS + limits.TASKS_PER_IMPORT + 1):
        require_few_values(values := values + len(row) - row.count(""))
        rows.append(row)
    return rows


def _parsed(text: str, layout: delimited.Layout) -> Iterator[list[str]]:
    try:
        yield from delimited.read_rows(lines.pieces([text]), layout)
    except Refusal as refusal:
        raise refusal.replace(remedy=Remedy("Fix that row, and import again.")) from None


def read(plan: Plan, text: str) -> tuple[list[str], list[tuple[str, dict[str, str]]]]:
    """The header, and each row by the names of its columns."""
    rows = _rows(text)
    headers = [n for n, row in enumerate(rows[:_HEADER_ROWS]) if _meanings(row) & {"title", "body"}]
    if not headers:
        found = listing(quote(cell) for cell in rows[0]) if rows else "nothing"
        raise Refusal(
            "invalid",
            f"The table has no column of titles: its first row holds {found}. "
            "Add a header row, and name that column title.",
        )
    at = max(headers, key=lambda n: len(_meanings(rows[n])))
    require_few(len(rows) - at - 1)
    if at:
        plan.remarks.append(Remark("text", f"Left out: {at} row(s) above the header."))
    header, below = rows[at], rows[at + 1 :]
    if below[1:] and _is_totals(header, below[-1]):
        plan.remarks.append(Remark("text", "Left out: it holds totals.", f"row {len(below) + 1}"))
        below.pop()
    return header, [*_records(plan, header, below)]


def _is_totals(header: list[str], row: list[str]) -> bool:
    """A label and sums, as a spreadsheet puts under its rows. One with an id is a task."""
    cells = [(heading, cell.strip()) for heading, cell in zip(header, row, strict=False) if cell.strip()]
    figures = [heading for heading, cell in cells if _FIGURE.fullmatch(cell)]
    words = [cell for _, cell in cells if not _FIGURE.fullmatch(cell)]
    is_labelled = len(words) == 1 and _TOTALS.fullmatch(vocabulary.folded(words[0]))
    # Jira's `Issue id` is a number that gets summed with the rest. Its tasks go by their keys.
    has_id = "id" in _meanings([one for one in figures if vocabulary.folded(one) != "issueid"])
    return bool(is_labelled and figures) and not has_id


def _records(plan: Plan, header: list[str], rows: list[list[str]]) -> Iterator[tuple[str, dict[str, str]]]:
    names = delimited.column_names(header, max(map(delimited.filled_width, rows), default=0))
    first: dict[str, int] = {}
    for number, row in enumerate(rows, 2):
        where = f"row {number}"
        if row == header:
            plan.remarks.append(Remark("text", "Left out: it repeats the header.", where))
            continue
        if delimited.filled_width(row) > len(header):
            why = "it has more cells than the header. Quote any cell that holds the delimiter"
            plan.leave_out("unreadable", Item(where), why)
            continue
        record: dict[str, str] = {}
        for column, (heading, cell) in enumerate(zip(header[: len(names)], row, strict=False)):
            # Jira gives each label, link and comment a column of its own, all under one name.
            is_list = _meanings([heading]) & {"labels", "after", "before"} or "issue link" in heading.lower()
            is_text = _meanings([heading]) == {"more"}
            name = names[first.setdefault(heading, column) if is_list or is_text else column]
            cell = _GUARD.sub(r"\1", cell.strip())
            record[name] = ("\n" if is_text else ",").join(filter(None, (record.get(name), cell)))
        yield where, record
