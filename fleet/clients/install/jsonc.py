"""Edits JSON with comments as text, so that every byte outside an edit stays. Removing undoes inserting."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from tallyboard.board.content.jsonc import COMMENT, to_json

_NESTING = 200
_TRIVIA = re.compile(rf"(?:[ \t\r\n\ufeff]+|{COMMENT})*+")
_COMMENTS_ON_LINE = re.compile(rf"(?:[ \t]*(?:{COMMENT}))*+(?:[ \t]+(?=[\r\n]))?")
_REST_IS_BLANK = re.compile(r"[ \t]*[\r\n]")
_INDENT = re.compile(r"[ \t]*")
_FIRST_INDENT = re.compile(r'^([ \t]+)"', re.MULTILINE)
_CLOSERS = {"{": "}", "[": "]"}
_SCALARS = json.JSONDecoder()


@dataclass(slots=True)
class Node:
    start: int
    end: int
    value: Any
    items: list["Item"] = field(default_factory=list)

    def item(self, key: str) -> "Item | None":
        """Of a repeated key the last, which is the one that clients use."""
        return next((item for item in reversed(self.items) if item.key == key), None)


@dataclass(slots=True)
class Item:
    start: int
    # None in an array.
    key: str | None
    node: Node
    comma: int | None


def is_blank(text: str) -> bool:
    return _skip(text, 0) == len(text)


def parse(text: str) -> Node:
    """Where each value stands. Raises json.JSONDecodeError."""
    # Too deep a text is refused below, with its position.
    with suppress(RecursionError):
        json.loads(to_json(text).replace("\ufeff", " "))
    root = _node(text, _skip(text, 0), 0)
    if (end := _skip(text, root.end)) < len(text):
        raise json.JSONDecodeError("Extra data", text, end)
    return root


def _skip(text: str, at: int, pattern: re.Pattern[str] = _TRIVIA) -> int:
    match = pattern.match(text, at)
    return match.end() if match else at


def _node(text: str, at: int, depth: int) -> Node:
    closer = _CLOSERS.get(text[at : at + 1])
    if closer is None:
        value, end = _SCALARS.raw_decode(text, at)
        return Node(at, end, value)
    if depth == _NESTING:
        raise json.JSONDecodeError(f"More than {_NESTING} levels", text, at)
    start, at = at, _skip(text, at + 1)
    items: list[Item] = []
    while not text.startswith(closer, at):
        key, value_at = _key(text, at) if closer == "}" else (None, at)
        node = _node(text, value_at, depth + 1)
        after = _skip(text, node.end)
        comma = after if text.startswith(",", after) else None
        items.append(Item(at, key, node, comma))
        at = after if comma is None else _skip(text, after + 1)
    value = {item.key: item.node.value for item in items} if closer == "}" else [i.node.value for i in items]
    return Node(start, at + 1, value, items)


def _key(text: str, at: int) -> tuple[str, int]:
    """With the start of its value."""
    key, at = _SCALARS.raw_decode(text, at)
    return key, _skip(text, _skip(text, at) + 1)


def is_empty(text: str, container: Node) -> bool:
    """It has not even a comment."""
    return not text[container.start + 1 : container.end - 1].strip()


def insert(text: str, container: Node, key: str | None, value: Any) -> str:
    """As the container's last item, laid out like its others."""
    label = "" if key is None else f"{json.dumps(key)}: "
    if not container.items:
        outer = _margin(text, container.start)
        margin, close = outer + _step(text), container.end - 1
        line = newline(text) + margin + label + _dump(text, value, margin)
        if is_empty(text, container):
            return text[: container.start + 1] + line + newline(text) + outer + text[close:]
        at = len(text[:close].rstrip())
        at = _skip(text, at, _COMMENTS_ON_LINE)
        return text[:at] + line + text[at:]
    last = container.items[-1]
    end = last.node.end
    if "\n" not in text[container.start : container.items[0].start]:
        item = label + json.dumps(value, ensure_ascii=False)
        if last.comma is None:
            return f"{text[:end]}, {item}{text[end:]}"
        return f"{text[: last.comma + 1]} {item},{text[last.comma + 1 :]}"
    margin = _margin(text, last.start)
    line = newline(text) + margin + label + _dump(text, value, margin)
    # A comment at the end of a line stays with that line.
    at = _skip(text, end if last.comma is None else last.comma + 1, _COMMENTS_ON_LINE)
    if last.comma is None:
        return f"{text[:end]},{text[end:at]}{line}{text[at:]}"
    return f"{text[:at]}{line},{text[at:]}"


def replace(text: str, node: Node, value: Any) -> str:
    return text[: node.start] + _dump(text, value, _margin(text, node.start)) + text[node.end :]


def remove(text: str, container: Node, item: Item) -> str:
    end = item.node.end
    rest = text[end:] if item.comma is None else text[end : item.comma] + text[item.comma + 1 :]
    commas = [one.comma for one in container.items if one.comma is not None and one.comma < item.start]
    comments = re.findall(COMMENT, text[max([container.start, *commas]) + 1 : item.start])
    before = text[: item.start]
    if "\n" in before[len(before.rstrip()) :] and _REST_IS_BLANK.match(rest):
        before = before[: before.rindex("\n")].removesuffix("\r")
    # After a line comment the line must still end, or the comment would swallow what follows.
    elif not (comments and comments[-1].startswith("//")):
        before = before.rstrip()
    if item.comma is None and commas:
        before = before[: commas[-1]] + before[commas[-1] + 1 :]
    return before + rest


def newline(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def _margin(text: str, at: int) -> str:
    start = text.rfind("\n", 0, at) + 1
    return text[start : _skip(text, start, _INDENT)]


def _step(text: str) -> str:
    match = _FIRST_INDENT.search(text)
    return match[1] if match else "  "


def _dump(text: str, value: Any, margin: str) -> str:
    return json.dumps(value, indent=_step(text), ensure_ascii=False).replace("\n", newline(text) + margin)
