"""A plan as CSV, with a row for each task."""

import re
from collections.abc import Iterator
from itertools import islice

from tallyboard.board.content import delimited
from tallyboard.board.importers import vocabulary
from tallyboard.board.importers.plan import Item, Plan, Remark, require_few
from tallyboard.kernel import Refusal, Remedy, limits
from tallyboard.kernel.refusal import listing, quote

_HEADER_ROWS = 25
# The apostrophe with which `task list --csv` keeps a spreadsheet from seeing a formula.
_GUARD = re.compile(r"(^|[;\n])'(?='*\s*[-=+@＝＋－＠])")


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
    try:
        return list(islice(delimited.read_rows([text], layout), _HEADER_ROWS + limits.TASKS_PER_IMPORT + 1))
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
    return rows[at], [*_records(plan, rows[at], rows[at + 1 :])]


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
