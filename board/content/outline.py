"""What a document or a program is made of: its headings or its definitions."""

import html
import re
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

_FRONT_MATTER = re.compile(r"\A\s*+---[ \t]*\n.*?\n---[ \t]*\n", re.DOTALL)
_REST = re.compile(r"^ ?(\w.{0,200}|[`\"*].{0,200}\w.?.?)\n([-=~^\"#*+])\2{2,}+[ \t]*$", re.MULTILINE)
_HTML = re.compile(r"<(title|h[1-6])\b[^<>]*+>(.{0,500}?)</\1", re.IGNORECASE | re.DOTALL)
_HIDDEN = re.compile(r"<!--.*?(?:-->|\Z)|<script\b.*?(?:</script|\Z)", re.IGNORECASE | re.DOTALL)
_TAG = re.compile(r"<[^<>]*+>")
_DEFINITION = re.compile(
    r"^(?:(?:export|default|pub(?:\(\w+\))?|public|private|static|final|abstract|async|data) )*+"
    r"(?:def|class|function|func(?: \([^()\n]*+\))?|fn|fun|struct|enum|trait|interface|type|module|const"
    r"|(?i:create (?:table|view)(?: if not exists)?)) +(\w+)|^(?:\w++[ *]++){1,4}(\w++)\([^;\n]*+$(?<=[{)])",
    re.MULTILINE,
)

# A level, from 1, and a title.
Heading = tuple[int, str]


@cache
def _markdown() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    # Blocks alone: a title keeps its own marks.
    return MarkdownIt("commonmark").disable("inline")


def markdown_headings(text: str) -> Iterator[Heading]:
    """The document's own, and not those inside a quotation or a list."""
    for opening, title in pairwise(_markdown().parse(_FRONT_MATTER.sub("", text))):
        if opening.type == "heading_open" and opening.level == 0 and title.content:
            yield int(opening.tag[1]), title.content


def rest_headings(text: str) -> Iterator[Heading]:
    levels: dict[str, int] = {}
    for title, rule in _REST.findall(text):
        yield levels.setdefault(rule, len(levels) + 1), title


def html_headings(text: str) -> Iterator[Heading]:
    for tag, title in _HTML.findall(_HIDDEN.sub("", text)):
        yield int(tag[1]) if tag[1].isdigit() else 1, html.unescape(_TAG.sub("", title))


def definitions(text: str) -> Iterator[Heading]:
    """Those at the top level, in the common languages."""
    return ((1, named or function) for named, function in _DEFINITION.findall(text))
