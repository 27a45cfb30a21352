"""The boxes of a Markdown file: nesting gives parents, and what stands under an item is its body."""

import re
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from tallyboard.board.content import outline
from tallyboard.board.importers.plan import Item, Plan, Remark
from tallyboard.kernel.refusal import listing, quote

_BULLET = r"(?:[-*+•–]|[0-9]{1,9}[.)])"
BOX = re.compile(rf"(?:{_BULLET}\s*)?\[(\s*+[^\w\s\]]?\ufe0f?|\s*+[xX])\s*\](?![(\[:])\s*(.*)")
MARKS = {"": "open", "x": "done", "✓": "done", "✔": "done", "✅": "done", "-": "cancelled", "/": "started"}
_LIST_ITEM = re.compile(rf"{_BULLET}\s+(.*)")
_FENCE = re.compile(r"(`{3,})[^`]*|(~{3,}).*")
_QUOTED = re.compile(r"(?: {0,3}> ?)+")
_INDENT = re.compile(r"\s*")
_STRUCK = re.compile(r"~~([^~]+)~~")
_RANGES_NAMED = 20
# Less than any line's, so that only a heading ends a task that is a heading.
_HEADING_INDENT = -2


class Prose(NamedTuple):
    """A line that is part of no task."""

    number: int
    text: str
    headings: tuple[str, ...]
    is_code: bool


@dataclass
class _Level:
    """An open list item. One without a box only groups those under it."""

    indent: int
    item: Item | None
    name: str = ""
    heading_level: int = 0


@dataclass
class Checklist:
    plan: Plan
    marks: Mapping[str, str] = field(default_factory=lambda: MARKS)
    # Given a box's text, and whether that stands under a task. Any other box is mere text.
    is_task: Callable[[str, bool], bool] = lambda text, is_nested: True
    is_task_heading: Callable[[str], bool] = lambda text: False
    prose: list[Prose] = field(default_factory=list)
    headings_of: dict[Item, tuple[str, ...]] = field(default_factory=dict)
    _levels: list[_Level] = field(default_factory=list)
    _headings: list[tuple[int, str]] = field(default_factory=list)
    _bodies: dict[Item, list[str]] = field(default_factory=dict)
    # What ends the code block or comment that is open.
    _closer: re.Pattern[str] | None = None
    _follows_text: bool = False

    def read(self, text: str) -> Plan:
        for number, line in enumerate(text.split("\n"), 1):
            quoted = _QUOTED.match(line)
            is_box = quoted and BOX.fullmatch(line[quoted.end() :].strip())
            self._take(number, line[quoted.end() :] if quoted and is_box else line)
        for item, lines in self._bodies.items():
            item.body = textwrap.dedent("\n".join(lines)).strip("\n")
            if item.title or item.body:
                item.append("Section", item.section)
        if self._closer is not None:
            unclosed = "A code block or comment is never closed, so no task after it is read."
            self.plan.remarks.append(Remark("text", unclosed))
        if self.prose:
            steps = groupby(enumerate(line.number for line in self.prose), lambda pair: pair[1] - pair[0])
            runs = ([number for _, number in run] for _, run in steps)
            spans = listing(
                (f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs), _RANGES_NAMED
            )
            self.plan.remarks.append(
                Remark("text", f"Left out, as part of no checklist item: line(s) {spans}.")
            )
        return self.plan

    @property
    def _owner(self) -> Item | None:
        return next((level.item for level in reversed(self._levels) if level.item), None)

    def _take(self, number: int, line: str) -> None:
        if self._closer is not None:
            self._keep(number, line)
            self._closer = None if self._closer.search(line) else self._closer
            return
        words = line.strip()
        if not words:
            self._keep(number, "")
            self._follows_text = False
            return
        indent = len(line[: len(line) - len(line.lstrip())].expandtabs(4))
        box, bullet = BOX.fullmatch(words), _LIST_ITEM.fullmatch(words)
        heading = _heading(words) if words.startswith("#") else None
        if fence := _FENCE.fullmatch(words):
            self._closer = re.compile(rf"^\s*{fence[1] or fence[2]}{words[0]}*\s*$")
        elif words.startswith("<!--") and "-->" not in words:
            self._closer = re.compile("-->")
        # Text right under an item continues it, indented or not. One stray space nests nothing.
        if box or bullet or heading or self._closer or not self._follows_text:
            while self._levels and indent < self._levels[-1].indent + 2:
                self._levels.pop()
        self._follows_text = self._closer is None
        if box and self.is_task(box[2], self._owner is not None):
            self._levels.append(_Level(indent, self._add(number, box[1], box[2])))
        elif not (heading and self._open_section(number, *heading)):
            self._keep(number, line)
            if bullet:
                self._levels.append(_Level(indent, None, bullet[1]))

    def _open_section(self, number: int, level: int, name: str) -> bool:
        """False for a heading within a task's body."""
        while self._levels and self._levels[-1].heading_level >= level:
            self._levels.pop()
        box = BOX.fullmatch(name)
        mark, title = (box[1], box[2]) if box else ("", name)
        if self.is_task_heading(title):
            self._headings = [one for one in self._headings if one[0] < level]
            self._levels.append(_Level(_HEADING_INDENT, self._add(number, mark, title), "", level))
        elif self._levels:
            return False
        else:
            self._headings = [*(one for one in self._headings if one[0] < level), (level, name)]
        return True

    def _keep(self, number: int, line: str) -> None:
        if (owner := self._owner) is not None:
            self._bodies[owner].append(_INDENT.sub(lambda gap: gap[0].expandtabs(4), line, count=1).rstrip())
        elif line.strip():
            headings = tuple(name for _, name in self._headings)
            self.prose.append(Prose(number, line.strip(), headings, self._closer is not None))

    def _add(self, number: int, mark: str, title: str) -> Item:
        item = Item(f"line {number}", title, parent=self._owner)
        tick(self.plan, item, mark, self.marks)
        if struck := _STRUCK.fullmatch(title):
            item.title, item.status = struck[1], "done" if item.status == "done" else "cancelled"
        self.headings_of[item] = tuple(name for _, name in self._headings)
        groups = (level.name for level in self._levels if level.item is None)
        item.section = " > ".join((*self.headings_of[item], *groups))
        self.plan.add(item)
        self._bodies[item] = []
        return item


def tick(plan: Plan, item: Item, mark: str, marks: Mapping[str, str] = MARKS) -> None:
    mark = mark.strip().rstrip("\ufe0f")
    item.status = marks.get(mark.lower(), "open")
    if mark.lower() not in marks:
        plan.remark("state", item, f"The mark {quote(mark)} is unknown, so it is open.")


def _heading(line: str) -> outline.Heading | None:
    # People also type a no-break space after the marks.
    return next(outline.markdown_headings(" ".join(line.split())), None)


def boxes(text: str) -> list[str]:
    """The text beside each box, for telling a file's dialect without reading it."""
    return [box[2] for line in text.split("\n") if (box := BOX.fullmatch(line.strip()))]
