"""A digest of a file, for when its author gives none."""

import re
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import PurePosixPath
from typing import Any

from tallyboard.board.content import delimited, json_values, outline
from tallyboard.board.content.decode import decoded, first_bytes
from tallyboard.board.content.lines import blocks, peek, pieces
from tallyboard.board.content.magic import binary_type
from tallyboard.board.content.text_stats import plain, survey
from tallyboard.board.render import tokens
from tallyboard.kernel import Refusal
from tallyboard.kernel.limits import DIGEST_TOKENS, KIB, MIB

# Shapes and headings come from this much. Lines, rows and errors are counted throughout.
_HEAD_CHARS = MIB
# A mebibyte of short list items takes ten seconds to parse.
_MARKDOWN_CHARS = MIB // 4
# How many items to list and how much to show of each, from the fullest digest to the barest.
_DETAILS = ((40, 160), (30, 120), (20, 100), (15, 80), (10, 60), (6, 40), (4, 24), (2, 12), (1, 4))

_DOCUMENTS = {
    **dict.fromkeys((".md", ".markdown", ".mdx"), ("Markdown", outline.markdown_headings)),
    **dict.fromkeys((".html", ".htm", ".xhtml"), ("HTML", outline.html_headings)),
    ".rst": ("reStructuredText", outline.rest_headings),
}
_LANGUAGES = {
    suffix: language
    for language, suffixes in {
        "Python": ".py .pyi",
        "JavaScript": ".js .mjs .cjs .jsx",
        "TypeScript": ".ts .tsx",
        "Go": ".go",
        "Rust": ".rs",
        "Java": ".java",
        "Kotlin": ".kt",
        "Swift": ".swift",
        "C": ".c .h",
        "C++": ".cc .cpp .hpp",
        "C#": ".cs",
        "Ruby": ".rb",
        "PHP": ".php",
        "Shell": ".sh .bash .zsh",
        "SQL": ".sql",
        "CSS": ".css",
        "XML": ".xml .svg",
        "YAML": ".yaml .yml",
        "TOML": ".toml",
        "INI": ".ini .cfg",
        "Diff": ".diff .patch",
    }.items()
    for suffix in suffixes.split()
}
_TABLES = frozenset({".csv", ".tsv", ".tab", ".psv"})
_LOG_NAME = re.compile(r"\.(?:log|out|err)(?:\.[\d-]+)?$")
_LOG_LINE = re.compile(r"^\W?(?:[\d/-]{8,10}[ T]\d\d:|(?:DEBUG|INFO|WARN|WARNING|ERROR)\b)")
_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[\]{},]', re.DOTALL)
_TYPES = {str: "string", int: "number", float: "number", bool: "boolean", type(None): "null"}
_RECORD = re.compile(r"\n[ \t]*+\S")
_BLANKS = re.compile(r"[\s\0-\x1f\x7f-\x9f\ufeff]+")

# A kind of file, and what to say of it given a number of items and of characters for each.
Summary = tuple[str, Callable[[int, int], str]]


def describe(name: str, size: int, chunks: Callable[[], Iterable[bytes]], encoding: str | None) -> str:
    if not size:
        return "Empty file (0 bytes)."
    if encoding is None:
        return f"{_binary(first_bytes(chunks()))}, {_size(size)}."
    kind, say = _summarize(name.lower(), lambda: pieces(decoded(chunks(), encoding)))
    saved = _size(size) + ("" if encoding == "utf-8" else f", {encoding}")
    for items, chars in _DETAILS:
        digest = _BLANKS.sub(" ", json_values.sendable(f"{kind} ({saved}), {say(items, chars)}")).strip()
        # Room is kept for the longest size and encoding, so that they do not decide what else is said.
        if tokens.fits(digest.replace(saved, "", 1), DIGEST_TOKENS - 16):
            return digest
    return f"{kind} ({saved})."


def _summarize(name: str, text: Callable[[], Iterator[str]]) -> Summary:
    head, _ = peek(text(), _HEAD_CHARS)
    suffix = PurePosixPath(name).suffix
    if suffix in _DOCUMENTS:
        return _outlined(*_DOCUMENTS[suffix], "Headings", head, text())
    if suffix in _LANGUAGES:
        return _outlined(_LANGUAGES[suffix], outline.definitions, "Defines", head, text())
    is_log = bool(_LOG_NAME.search(name) or (suffix not in _TABLES and _LOG_LINE.match(plain(head[:200]))))
    # What does not parse is still text.
    with suppress(Refusal):
        if json_values.is_json_lines(head) and not is_log:
            return _json_lines(head, text())
        if json_values.looks_like_json(head) and not is_log:
            return _json(head)
        if not is_log and (layout := _layout(head[: delimited.SAMPLE_CHARS], suffix)):
            return _table(delimited.read_rows(text(), layout))
    if re.match(r"\s*+<(?:!doctype html|html)", head, re.IGNORECASE):
        return _outlined(*_DOCUMENTS[".html"], "Headings", head, text())
    if not is_log and re.match(r"\s*+# \S", head) and "\n## " in head:
        return _outlined(*_DOCUMENTS[".md"], "Headings", head, text())
    return _log(head, text(), is_log)


def _layout(head: str, suffix: str) -> delimited.Layout | None:
    layout = delimited.find_layout(head)
    if suffix in _TABLES:
        return layout if layout and layout.regularity >= 0.4 else delimited.Layout(",")
    # Prose has commas too, but with a space after each.
    sure = layout and layout.regularity > 0.9 and not layout.spaced and head.strip().count("\n") >= 2
    return layout if sure else None


def _log(head: str, stream: Iterator[str], is_log: bool) -> Summary:
    found = survey(stream, with_errors=True)

    def say(items: int, chars: int) -> str:
        said = _count(found.lines, "line")
        if found.errors or is_log:
            said += f", {_count(found.errors, 'error line')}"
        said += "."
        if not is_log and head.strip():
            said += f" Begins: {_clip(head.lstrip(), chars)}"
        if errors := found.first_errors[: 1 + items // 6]:
            said += " First errors: " + " | ".join(f"L{at} {_clip(line, chars)}" for at, line in errors)
        if found.last_lines and (is_log or len(head.strip()) > chars):
            last = found.last_lines[-1 - items // 6 :]
            said += " Ends: " + " | ".join(_clip_middle(line, chars) for line in last)
        return said

    return "Log" if is_log else "Text", say


def _outlined(
    kind: str, find: Callable[[str], Iterator[outline.Heading]], label: str, head: str, stream: Iterator[str]
) -> Summary:
    lines = survey(stream, with_errors=False).lines
    most = _MARKDOWN_CHARS if find is outline.markdown_headings else _HEAD_CHARS
    headings = list(find(head[:most]))
    partial = f" in the first {_size(most)}" if len(head) >= most else ""

    def say(items: int, chars: int) -> str:
        if not headings:
            return f"{_count(lines, 'line')}. Begins: {_clip(head.lstrip(), 3 * chars)}"
        # The top levels of the whole say more than every level of the beginning.
        chosen = sorted(sorted(range(len(headings)), key=lambda index: headings[index][0])[:items])
        titles = [_clip(headings[index][1], chars) for index in chosen]
        return f"{_count(lines, 'line')}. {label}{partial}: {_some(titles, len(headings), '; ')}"

    return kind, say


def _table(rows: Iterator[list[str]]) -> Summary:
    header, first = next(rows, []), next(rows, [])
    columns = delimited.column_names(header, delimited.filled_width(first))
    total = bool(first) + sum(1 for _ in rows)

    def say(items: int, chars: int) -> str:
        names = _some([_clip(name, chars) for name in columns[:items]], len(columns))
        said = f"{_count(total, 'row')}, {_count(len(columns), 'column')}: {names}."
        if first and len(columns) <= min(items, 12):
            said += " First row: " + " | ".join(_clip(cell, chars // 3) for cell in first[: len(columns)])
        return said

    return "Table", say


def _json_lines(head: str, stream: Iterator[str]) -> Summary:
    records = []
    with suppress(Refusal):
        for record in islice(json_values.each_line([head]), 1000):
            records.append(record)
    total = sum(len(_RECORD.findall(f"\n{block}")) for block in blocks(stream, lambda line: line[:KIB]))
    return "JSON Lines", lambda items, chars: f"{_count(total, 'record')} of {_shape(records, items, chars)}"


def _json(head: str) -> Summary:
    partial = len(head) == _HEAD_CHARS
    document = json_values.parse(_closed(head) if partial else head)
    lead = f"in its first {_size(_HEAD_CHARS)}: " if partial else ""
    return "JSON", lambda items, chars: lead + _shape([document], items, chars)


def _closed(head: str) -> str:
    """The beginning of a document, cut after a whole value and given the brackets that it lacks."""
    unclosed, end, closing = "", 0, ""
    for token in _JSON_TOKEN.finditer(head):
        if token[0] == ",":
            end, closing = token.start(), unclosed
        elif token[0] in "]}":
            unclosed = unclosed[1:]
        elif token[0] in "[{":
            unclosed = ("]" if token[0] == "[" else "}") + unclosed[:KIB]
    return head[:end] + closing if end else head


def _shape(samples: Sequence[Any], items: int, chars: int, depth: int = 0) -> str:
    """What the values found in one place have in common. A lone plain value is shown itself."""
    objects = [sample for sample in samples if isinstance(sample, dict)]
    lists = [sample for sample in samples if isinstance(sample, list)]
    others = [sample for sample in samples if not isinstance(sample, dict | list)]
    opened = depth <= min(items // 6, 3)
    shapes = []
    if objects:
        keys = list(dict.fromkeys(key for each in objects for key in each))
        shown = [
            f"{_clip(key, chars)}: "
            + _shape([each[key] for each in objects if key in each], items, chars, depth + 1)
            for key in keys[: items // max(depth, 1) if opened else 0]
        ]
        shapes.append(f"{{{_some(shown, len(keys)) if shown else _count(len(keys), 'key')}}}")
    if lists:
        inside = list(islice((item for each in lists for item in each), 1000))
        length = _count(len(lists[0]), "item") if len(samples) == 1 else "list"
        # A list's records are as near the top as the list is.
        below = depth + any(isinstance(item, list) for item in inside)
        shapes.append(f"{length} of {_shape(inside, items, chars, below)}" if inside and opened else length)
    if others and len(samples) == 1:
        return f'"{_clip(others[0], chars // 3)}"' if isinstance(others[0], str) else _literal(others[0])
    return "|".join([*shapes, *sorted({_TYPES[type(other)] for other in others})])


def _literal(value: object) -> str:
    return "null" if value is None else str(value).lower()


def _binary(head: bytes) -> str:
    kind = binary_type(head) or "Binary file of unknown type"
    if kind == "PNG image" and len(head) >= 24:
        return "{}, {}x{} pixels".format(kind, *struct.unpack_from(">II", head, 16))
    return kind


def _size(size: int) -> str:
    if size < KIB:
        return _count(size, "byte")
    number, unit = (size / KIB, "KiB") if size < MIB else (size / MIB, "MiB")
    return f"{number:.1f}".removesuffix(".0") + f" {unit}"


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _some(shown: list[str], total: int, between: str = ", ") -> str:
    return between.join(shown) + (f" and {total - len(shown)} more" if total > len(shown) else "")


def _clip(text: str, chars: int) -> str:
    text = _BLANKS.sub(" ", plain(text[: 4 * KIB])).strip()
    return text if len(text) <= chars else text[:chars].rstrip() + "…"


def _clip_middle(text: str, chars: int) -> str:
    text = _BLANKS.sub(" ", text if len(text) < 8 * KIB else text[: 4 * KIB] + text[-4 * KIB :]).strip()
    return text if len(text) <= chars else f"{text[: chars // 2]}…{text[-chars // 2 :]}"
