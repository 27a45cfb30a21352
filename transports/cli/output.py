"""Printing. Whatever agents wrote stays text: no escape sequence or markup gets through."""

import codecs
import io
import os
import re
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from json import dumps
from typing import Any, BinaryIO

import click
import orjson

from tallyboard.board.history import time_spec
from tallyboard.board.render import spreadsheet
from tallyboard.board.render.terminal import UNSAFE, safe, span
from tallyboard.kernel.replay import Progress

_COLOURS = {"claimed": "cyan", "ready": "green", "failed": "red", "blocked": "yellow"}
# A table's one column that wraps. The others are worthless when cut.
_PROSE = ("what", "title", "digest", "summary", "subject", "reason", "holds")
_PROSE_CELLS = 32
# Where a terminal is too narrow, columns move to a line under their row, in this order.
_SPARE = (
    "why",
    "how",
    "rule",
    "labels",
    "assignee",
    "worktree",
    "results",
    "commit",
    "branch",
    "expires_in_s",
    "holder",
    "topic",
)
_GAP = "  "
_INDENT = "    "


def line(text: str) -> None:
    print(safe(text), flush=True)


def block(text: str) -> None:
    print(safe(text.replace("\r\n", "\n"), keep="\n\t"))


def warn(text: str) -> None:
    # So that it keeps its place where both streams go to one file.
    with suppress(OSError):
        sys.stdout.flush()
    print(f"tallyboard: {safe(text)}", file=sys.stderr)


def json(value: Any) -> None:
    try:
        text = orjson.dumps(value).decode()
    except orjson.JSONEncodeError:
        # A file's name need not be UTF-8.
        text = dumps(value, separators=(",", ":"))
    _write_json(text + "\n")


def _write_json(text: str) -> None:
    """Compact JSON has a line feed only between documents, so escaping the rest changes no value."""
    escaped = UNSAFE.sub(lambda match: "\n" if match[0] == "\n" else f"\\u{ord(match[0]):04x}", text)
    sys.stdout.flush()
    sys.stdout.buffer.write(escaped.encode())
    sys.stdout.buffer.flush()


@contextmanager
def json_stream() -> Iterator[BinaryIO]:
    """A pipe or a file gets the exact bytes. JSON leaves some characters bare that steer a terminal."""
    if not sys.stdout.isatty():
        yield sys.stdout.buffer
        return
    with tempfile.TemporaryFile() as file:
        yield file
        file.seek(0)
        for text in codecs.iterdecode(
            iter(lambda: file.read(io.DEFAULT_BUFFER_SIZE), b""), "utf-8", "replace"
        ):
            _write_json(text)


def when(at_ms: int) -> str:
    return time_spec.iso(at_ms)


def heading(column: str) -> str:
    return {"priority": "PRI", "seen_s": "SEEN", "age_s": "AGE", "expires_in_s": "LEFT"}.get(
        column, column.removesuffix("_s").upper().replace("_", " ")
    )


def cell_text(column: str, value: Any) -> str:
    if isinstance(value, int) and (column == "at" or column.endswith(("_s", "_at"))):
        return span(value) if column.endswith("_s") else when(value)
    return safe(value)


def table(columns: Sequence[str], rows: Sequence[Mapping[str, Any]]) -> None:
    """Fitted to a terminal's width. In a pipe, each row is one whole line."""
    used = [column for column in columns if any(column in row for row in rows)]
    lines = [{c: heading(c) for c in used}, *({c: cell_text(c, row.get(c)) for c in used} for row in rows)]
    widths = {column: max(_cells(cells[column]) for cells in lines) for column in used}
    if sys.stdout.isatty():
        _print_fitted(lines, widths, shutil.get_terminal_size().columns)
        return
    for cells in lines:
        print(_GAP.join(_pad(cells[column], min(60, widths[column])) for column in used).rstrip())


def _fit(widths: Mapping[str, int], room: int) -> dict[str, int]:
    """The columns that stay in the table, and their widths. Only the last may have to wrap."""
    if sum(widths.values()) + len(_GAP) * (len(widths) - 1) <= room:
        return dict(widths)
    last = next((column for column in _PROSE if column in widths), [*widths][-1])
    kept = {column: width for column, width in widths.items() if column != last}

    def left() -> int:
        return room - sum(width + len(_GAP) for width in kept.values())

    # A reason is a sentence too, and there is no room for two.
    kept.pop("why", None)
    for column in (*_SPARE, *reversed([*kept])):
        if left() < min(widths[last], _PROSE_CELLS):
            kept.pop(column, None)
    return kept | {last: left()}


def _print_fitted(lines: Sequence[Mapping[str, str]], widths: Mapping[str, int], room: int) -> None:
    kept = _fit(widths, room)
    *short, last = kept
    margin = " " * sum(kept[column] + len(_GAP) for column in short)
    for number, cells in enumerate(lines):
        start = "".join(
            _style(_pad(cells[c], kept[c]), fg=_COLOURS.get(cells[c]) if c == "state" else None) + _GAP
            for c in short
        )
        text = (start + f"\n{margin}".join(_wrap(cells[last], kept[last]))).rstrip()
        print(_style(text, bold=number == 0))
        moved = [f"{heading(c).lower()}: {cell}" for c, cell in cells.items() if cell and c not in kept]
        for part in _pack(moved, room - len(_INDENT)) if number else ():
            print(_style(_INDENT + part, dim=True))


def _pack(details: Sequence[str], width: int) -> list[str]:
    """Several to a line, without parting one from its label."""
    parts: list[str] = []
    for detail in details:
        if parts and _cells(parts[-1] + _GAP + detail) <= width:
            parts[-1] += _GAP + detail
        else:
            parts += _wrap(detail, width)
    return parts


def _cells(text: str) -> int:
    """Of text that has been made safe, and so holds no control character."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _pad(text: str, width: int) -> str:
    return text + " " * (width - _cells(text))


def _wrap(text: str, width: int) -> list[str]:
    """By cells, which textwrap cannot do: a Chinese character takes two."""
    from rich.cells import chop_cells

    parts = [""]
    for word in re.findall(r"[^ ]+ *", text):
        if parts[-1] and _cells(parts[-1] + word.rstrip(" ")) > width:
            parts.append("")
        if _cells(word.rstrip(" ")) > width:
            parts[-1:] = chop_cells(word, max(2, width))
        else:
            parts[-1] += word
    return [part.rstrip(" ") for part in parts]


def _style(text: str, **style: Any) -> str:
    style = {name: value for name, value in style.items() if value}
    plain = not style or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    return text if plain else click.style(text, **style)


def fields(values: Mapping[str, Any]) -> None:
    labels = {name: name.removesuffix("_s").replace("_", " ") for name in values}
    width = max(map(len, labels.values()))
    for name, value in values.items():
        print(f"{labels[name]:<{width}}  {cell_text(name, value)}")


@contextmanager
def progress_bar(label: str, unit: str = "events") -> Iterator[Progress]:
    """Appears with the first report of unfinished work, on standard error. Off a terminal it is one line."""
    bar: Any = None
    announced = False

    def report(done: int, total: int) -> None:
        nonlocal bar, announced
        if done != total and not announced:
            announced = True
            if not sys.stderr.isatty():
                warn(f"{label}{f' ({total} {unit})' if total else ''}...")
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


def csv(columns: Sequence[str], rows: Sequence[Mapping[str, Any]]) -> None:
    data = spreadsheet.encode(columns, rows)
    # Excel needs the mark to read a file as UTF-8, and programs in a pipe stumble over it.
    with suppress(OSError, ValueError):
        if not data.isascii() and stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode):
            data = codecs.BOM_UTF8 + data
    sys.stdout.flush()
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()
