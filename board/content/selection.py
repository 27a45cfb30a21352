"""Parts of a stored body: some fields, a page of a table, or the lines that hold a text.

Each reads the body to its end, because its hash is checked after the last chunk.
"""

import threading
from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, NamedTuple

from tallyboard.board.content import delimited, json_values
from tallyboard.board.content.json_path import MISSING, follow
from tallyboard.board.content.lines import LINE_CHARS, USE_FIND, blocks, peek, pieces
from tallyboard.kernel import Refusal, Remedy
from tallyboard.kernel.limits import KIB, MIB, QUERY_CHARS
from tallyboard.kernel.refusal import listing, quote, suggest

_EXCERPT_CHARS = 400
# Far more than any reply holds. A page of very wide rows ends early rather than fill memory.
_PAGE_CHARS = 2 * MIB
# Fields may overlap, so together they can be many times the body.
_PICKED_CHARS = 2 * json_values.DOCUMENT_CHARS
# Parsed, this much JSON takes a few megabytes at most.
_SMALL_JSON_CHARS = 128 * KIB

_parsing = threading.Lock()


class TablePage(NamedTuple):
    columns: list[str]
    rows: list[dict[str, Any]]
    total: int


@contextmanager
def _reading(text: Callable[[], Iterable[str]]) -> Iterator[tuple[str, Iterator[str]]]:
    """Damage is the truer cause of a refusal, so the rest is read even then."""
    stream = pieces(text())
    try:
        yield peek(stream, LINE_CHARS)
    finally:
        deque(stream, maxlen=0)


def _turn_to_parse(head: str) -> AbstractContextManager[object]:
    """A parsed document can take 150 MB, so a process holds one at a time. Small ones do not queue."""
    return _parsing if len(head) > _SMALL_JSON_CHARS else nullcontext()


def pick_fields(text: Callable[[], Iterable[str]], fields: Sequence[str]) -> tuple[dict[str, Any], list[str]]:
    """Values by dotted path, and the paths not found. JSON Lines count as a list."""
    with _reading(text) as (head, stream), _turn_to_parse(head):
        return _picked(_document(head, json_values.whole(stream)), fields)


def _document(head: str, body: str) -> Any:
    if json_values.is_json_lines(head):
        return list(json_values.each_line(pieces([body])))
    if not head.lstrip().startswith(("{", "[", "/", "`")) and "\n" in head.strip():
        raise Refusal(
            "invalid",
            "The body is not JSON.",
            remedy=Remedy(
                "Use mode table for a table's columns, or `find`.",
                shell="Use --mode table for a table's columns, or --find.",
            ),
        )
    return json_values.parse(body)


def _picked(document: Any, fields: Sequence[str]) -> tuple[dict[str, Any], list[str]]:
    found, missing, chars = {}, [], 0
    for field in dict.fromkeys(fields):
        if (value := follow(document, field)) is MISSING:
            missing.append(json_values.sendable(field))
            continue
        value = found[json_values.sendable(field)] = json_values.sendable(value)
        if (chars := chars + _weight(value)) > _PICKED_CHARS:
            raise Refusal(
                "too_large",
                "These fields hold too much.",
                remedy=Remedy(
                    "Ask for fewer or deeper ones, or use `find`.",
                    shell="Ask for fewer or deeper ones, or use --find.",
                ),
            )
    return found, missing


def _weight(value: Any) -> int:
    """Roughly its share of memory, in characters."""
    if isinstance(value, dict):
        return 32 + sum(map(_weight, value.values()))
    if isinstance(value, list):
        return 16 + sum(map(_weight, value))
    return 8 + len(value) if isinstance(value, str) else 8


def as_table(text: Callable[[], Iterable[str]], fields: Sequence[str], offset: int, limit: int) -> TablePage:
    fields = list(dict.fromkeys(fields))
    page = range(offset, offset + limit)
    with _reading(text) as (head, stream):
        if json_values.is_json_lines(head):
            return _from_records(json_values.each_line(stream), fields, page)
        if json_values.looks_like_json(head):
            with _turn_to_parse(head):
                return _from_records(*_records_in(json_values.parse(json_values.whole(stream)), fields), page)
        return _from_cells(delimited.read_rows(stream, _layout(head[: delimited.SAMPLE_CHARS])), fields, page)


def _layout(head: str) -> delimited.Layout:
    layout = delimited.find_layout(head)
    heading, _, rest = head.strip().partition("\n")
    # A lone line with spaces after its commas is a sentence.
    if layout and layout.regularity >= 0.6 and (rest or not layout.spaced):
        return layout
    # One column has no delimiter to show for itself; a heading of one word has to do.
    if not heading or (rest and heading.strip('" ').isidentifier()):
        return delimited.Layout(",")
    raise Refusal(
        "invalid",
        "The body is not a table: not a JSON list of records, JSON Lines, CSV or TSV.",
        remedy=USE_FIND,
    )


def _is_records(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(item, dict) for item in value)


def _lists_in(document: dict[str, Any], depth: int = 4) -> Iterator[tuple[str, list[Any]]]:
    for key, value in document.items():
        if _is_records(value):
            yield key, value
        elif isinstance(value, dict) and depth:
            yield from ((f"{key}.{path}", found) for path, found in _lists_in(value, depth - 1))


def _records_in(document: Any, fields: list[str]) -> tuple[list[Any], list[str]]:
    """The document's list of records, and the fields that are left to choose its columns."""
    if not isinstance(document, dict):
        return document, fields
    if len(fields) == 1 and (_is_records(named := follow(document, fields[0])) or named == []):
        return named, []
    lists = dict(_lists_in(document))
    for path, records in lists.items():
        if fields and all(field.startswith(f"{path}.") for field in fields):
            return records, [field.removeprefix(f"{path}.").removeprefix("*.") for field in fields]
    if len(lists) > 1:
        raise Refusal(
            "invalid",
            f"The body holds several lists of records: {listing(map(quote, lists))}.",
            remedy=Remedy("Name one in `fields`.", shell="Name one with --field."),
        )
    if lists:
        return next(iter(lists.values())), fields
    # A search that found nothing, or JSON Lines of one line.
    return ([] if [] in document.values() else [document]), fields


def _from_records(records: Iterable[Any], fields: list[str], page: range) -> TablePage:
    keys: dict[str, Any] = {}
    unseen, rows, total, chars = set(fields), [], 0, 0
    for total, item in enumerate(records, 1):
        record = item if isinstance(item, dict) else {"value": item}
        if not (fields and keys) and not record.keys() <= keys.keys():
            keys.update(dict.fromkeys(record))
            delimited.check_width(0 if fields else len(keys))
        if unseen:
            unseen = {field for field in unseen if follow(record, field) is MISSING}
        if total - 1 in page and chars < _PAGE_CHARS:
            if fields:
                record = {field: cell for field in fields if (cell := follow(record, field)) is not MISSING}
            rows.append(json_values.sendable(record))
            chars += _weight(rows[-1])
    if total:
        _check_columns(fields, unseen, list(keys))
    return TablePage(json_values.sendable(fields or list(keys)), rows, total)


def _from_cells(rows: Iterator[list[str]], fields: list[str], page: range) -> TablePage:
    header = next(rows, [])
    kept, width, total, chars = [], delimited.filled_width(header), 0, 0
    for total, row in enumerate(rows, 1):
        if len(row) > width and "".join(row[width:]).strip():
            width = delimited.filled_width(row)
        if total - 1 in page and chars < _PAGE_CHARS:
            kept.append(row)
            chars += _weight(row)
    names = delimited.column_names(header, width)
    _check_columns(fields, set(fields) - set(names), names)
    records = [dict(zip(names, row, strict=False)) for row in kept]
    if fields:
        records = [{field: record[field] for field in fields if field in record} for record in records]
    return TablePage(json_values.sendable(fields or names), json_values.sendable(records), total)


def _check_columns(fields: list[str], unseen: set[str], known: list[str]) -> None:
    """A column that no row has stays empty, but a table of nothing else is a mistake."""
    if fields and len(unseen) == len(fields):
        raise Refusal(
            "invalid",
            f"The table has no column {quote(fields[0])}.{suggest(fields[0], [k[:80] for k in known])} "
            f"Choose among {listing(map(quote, known), 20)}.",
        )


def find_lines(
    text: Callable[[], Iterable[str]], needle: str, offset: int, limit: int
) -> tuple[list[dict[str, Any]], int]:
    """A page of the lines that hold `needle` in any letter case, and how many do."""
    if not 0 < len(needle) <= QUERY_CHARS or "\n" in needle or "\r" in needle:
        raise Refusal("invalid", f"takes 1 to {QUERY_CHARS} characters from a single line.", field=("find",))
    needle = needle.casefold()
    rows: list[dict[str, Any]] = []
    total, first = 0, 1
    for block in blocks(pieces(text()), lambda line: _worth_keeping(line, needle)):
        if needle in (folded := block.casefold()):
            hits = [index for index, line in enumerate(folded.split("\n")) if needle in line]
            if wanted := hits[max(offset - total, 0) : max(offset + limit - total, 0)]:
                lines = block.split("\n")
                rows += ({"line": first + index, "text": _excerpt(lines[index], needle)} for index in wanted)
            total += len(hits)
        first += block.count("\n")
    return rows, total


def _position(line: str, needle: str) -> int:
    folded = line.casefold()
    at = folded.find(needle)
    if at <= 0 or len(folded) == len(line):
        return at
    # Folding lengthens some letters, such as ß.
    return bisect_right(range(len(line)), at, key=lambda end: len(line[:end].casefold())) - 1


def _worth_keeping(line: str, needle: str) -> str:
    """Of an unfinished line: more than an excerpt around its first match, or else where one may begin."""
    margin = _EXCERPT_CHARS + len(needle) + 1
    at = _position(line, needle)
    return line[-margin:] if at < 0 else line[max(at - margin, 0) : at + margin]


def _excerpt(line: str, needle: str) -> str:
    if len(line) > _EXCERPT_CHARS:
        start = _position(line, needle) - max(_EXCERPT_CHARS - len(needle), 0) // 2
        start = max(min(start, len(line) - _EXCERPT_CHARS), 0)
        end = start + _EXCERPT_CHARS
        line = "…" * (start > 0) + line[start:end] + "…" * (end < len(line))
    return str(json_values.sendable(line))
