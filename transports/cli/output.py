"""Printing. Whatever agents wrote stays text: no escape sequence or markup gets through."""

import re
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any

import orjson

from tallyboard.kernel.replay import Progress

# Control characters, and those that reorder or break a line.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_COLOURS = {"claimed": "cyan", "ready": "green", "failed": "red", "blocked": "yellow", "cancelled": "dim"}
# These wrap. The others are short, and worthless when cut.
_PROSE = ("title", "why", "digest", "summary", "progress", "worktree", "results", "holds")
# rich takes a millisecond a row.
_RICH_ROWS = 500


def safe(value: Any, keep: str = "") -> str:
    if isinstance(value, list):
        value = ", ".join(map(str, value))
    text = "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
    return _UNSAFE.sub(lambda match: match[0] if match[0] in keep else ascii(match[0])[1:-1], text)


def line(text: str) -> None:
    print(safe(text), flush=True)


def block(text: str) -> None:
    print(safe(text.replace("\r\n", "\n"), keep="\n\t"))


def warn(text: str) -> None:
    print(f"tallyboard: {safe(text)}", file=sys.stderr)


def json(value: Any) -> None:
    encoded = _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", orjson.dumps(value).decode())
    sys.stdout.flush()
    sys.stdout.buffer.write(encoded.encode() + b"\n")
    sys.stdout.buffer.flush()


def when(at_ms: int) -> str:
    return datetime.fromtimestamp(at_ms / 1000).astimezone().isoformat(timespec="seconds")


def span(seconds: int) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * size:
            return f"{round(seconds / size)}{unit}"
    return f"{seconds}s"


def _heading(column: str) -> str:
    return {"priority": "PRI", "seen_s": "SEEN", "expires_in_s": "LEFT"}.get(
        column, column.upper().replace("_", " ")
    )


def _cell(column: str, value: Any) -> str:
    if isinstance(value, int) and column.endswith(("_s", "_at")):
        return span(value) if column.endswith("_s") else when(value)
    return safe(value)


def table(columns: Sequence[str], rows: Sequence[Mapping[str, Any]]) -> None:
    """Wrapped to a terminal's width. In a pipe, each row is one whole line."""
    from rich.cells import cell_len

    used = [column for column in columns if any(column in row for row in rows)]
    lines = [[_heading(column) for column in used], *([_cell(c, row.get(c)) for c in used] for row in rows)]
    if sys.stdout.isatty() and len(rows) <= _RICH_ROWS:
        _rich_table(used, lines)
        return
    widths = [min(60, max(cell_len(cells[index]) for cells in lines)) for index in range(len(used))]
    for cells in lines:
        print(
            "  ".join(
                c + " " * (width - cell_len(c)) for c, width in zip(cells, widths, strict=True)
            ).rstrip()
        )


def _rich_table(columns: Sequence[str], lines: Sequence[Sequence[str]]) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    grid = Table(box=None, pad_edge=False, header_style="bold")
    for index, column in enumerate(columns):
        short = column not in _PROSE and max(len(cells[index]) for cells in lines) <= 24
        grid.add_column(lines[0][index], no_wrap=short, overflow="fold")
    for cells in lines[1:]:
        grid.add_row(
            *(
                Text(c, _COLOURS.get(c, "") if name == "state" else "")
                for name, c in zip(columns, cells, strict=True)
            )
        )
    Console(width=shutil.get_terminal_size().columns).print(grid)


def fields(values: Mapping[str, Any]) -> None:
    labels = {name: name.removesuffix("_s").replace("_", " ") for name in values}
    width = max(map(len, labels.values()))
    for name, value in values.items():
        print(f"{labels[name]:<{width}}  {_cell(name, value)}")


@contextmanager
def progress_bar(label: str) -> Iterator[Progress]:
    """Appears with the first report of unfinished work, on standard error. Off a terminal it is one line."""
    bar: Any = None
    announced = False

    def report(done: int, total: int) -> None:
        nonlocal bar, announced
        if done != total and not announced:
            announced = True
            if not sys.stderr.isatty():
                warn(f"{label}{f' ({total} events)' if total else ''}...")
                return
            from rich.console import Console
            from rich.progress import MofNCompleteColumn
            from rich.progress import Progress as Bar

            columns = (*Bar.get_default_columns(), MofNCompleteColumn())
            bar = Bar(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
            bar.add_task(label, total=total or None)
            bar.start()
        if bar is not None:
            bar.update(bar.task_ids[0], completed=done)
            if done == total:
                bar.stop()

    try:
        yield report
    finally:
        if bar is not None:
            bar.stop()
