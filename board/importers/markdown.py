"""A Markdown checklist: nesting gives parents, ticks give done, and what stands under an item is its body."""

import re
import textwrap
from dataclasses import dataclass, field
from itertools import groupby

from tallyboard.board.content import outline
from tallyboard.board.importers.plan import Item, Plan, Remark
from tallyboard.kernel.refusal import listing, quote

_BULLET = r"(?:[-*+•–]|[0-9]{1,9}[.)])"
_TASK = re.compile(rf"(?:{_BULLET}\s*)?\[(\s*+[^\w\s\]]?\ufe0f?|\s*+[xX])\s*\](?![(\[:])\s*(.*)")
_LIST_ITEM = re.compile(rf"{_BULLET}\s+(.*)")
_FENCE = re.compile(r"(`{3,})[^`]*|(~{3,}).*")
_QUOTED = re.compile(r"(?: {0,3}> ?)+")
_INDENT = re.compile(r"\s*")
# Spec Kit numbers its tasks so.
_ID = re.compile(r"(T[0-9]{3,}[a-z]?):?\s+(.+)")
_STRUCK = re.compile(r"~~([^~]+)~~")
_MARKS = {"": "open", "x": "done", "✓": "done", "✔": "done", "✅": "done", "-": "cancelled", "/": "started"}
_RANGES_NAMED = 20


@dataclass
class _Level:
    """An open list item. One without a box only groups those under it."""

    indent: int
    item: Item | None
    name: str = ""


@dataclass
class _Checklist:
    plan: Plan
    levels: list[_Level] = field(default_factory=list)
    headings: list[tuple[int, str]] = field(default_factory=list)
    bodies: dict[Item, list[str]] = field(default_factory=dict)
    unused: list[int] = field(default_factory=list)
    # What ends the code block or comment that is open.
    closer: re.Pattern[str] | None = None
    follows_text: bool = False

    @property
    def owner(self) -> Item | None:
        return next((level.item for level in reversed(self.levels) if level.item), None)

    def take(self, number: int, line: str) -> None:
        if self.closer is not None:
            self.closer = None if self.closer.search(line) else self.closer
            self._keep(number, line)
            return
        words = line.strip()
        if not words:
            self._keep(number, "")
            self.follows_text = False
            return
        indent = len(line[: len(line) - len(line.lstrip())].expandtabs(4))
        task, bullet = _TASK.fullmatch(words), _LIST_ITEM.fullmatch(words)
        heading = _heading(words) if words.startswith("#") else None
        if fence := _FENCE.fullmatch(words):
            self.closer = re.compile(rf"^\s*{fence[1] or fence[2]}{words[0]}*\s*$")
        elif words.startswith("<!--") and "-->" not in words:
            self.closer = re.compile("-->")
        # Text right under an item continues it, indented or not. One stray space nests nothing.
        if task or bullet or heading or self.closer or not self.follows_text:
            while self.levels and indent < self.levels[-1].indent + 2:
                self.levels.pop()
        self.follows_text = self.closer is None
        if task:
            self.levels.append(_Level(indent, self._add(number, task[1].strip().rstrip("\ufe0f"), task[2])))
        elif heading and not self.levels:
            self.headings = [*(one for one in self.headings if one[0] < heading[0]), heading]
        else:
            self._keep(number, line)
            if bullet:
                self.levels.append(_Level(indent, None, bullet[1]))

    def _keep(self, number: int, line: str) -> None:
        if (owner := self.owner) is not None:
            self.bodies[owner].append(_INDENT.sub(lambda gap: gap[0].expandtabs(4), line, count=1).rstrip())
        elif line.strip():
            self.unused.append(number)

    def _add(self, number: int, mark: str, title: str) -> Item:
        item = Item(f"line {number}", title, parent=self.owner, status=_MARKS.get(mark.lower(), "open"))
        if struck := _STRUCK.fullmatch(title):
            item.title, item.status = struck[1], "done" if item.status == "done" else "cancelled"
        if named := _ID.fullmatch(item.title):
            item.id, item.title = named[1], named[2]
        if mark.lower() not in _MARKS:
            self.plan.remark("state", item, f"The mark {quote(mark)} is unknown, so it is open.")
        groups = (level.name for level in self.levels if level.item is None)
        item.section = " > ".join((*(name for _, name in self.headings), *groups))
        self.plan.add(item)
        self.bodies[item] = []
        return item


def _heading(line: str) -> outline.Heading | None:
    # People also type a no-break space after the marks.
    return next(outline.markdown_headings(" ".join(line.split())), None)


def recognises(text: str) -> bool:
    return any(_TASK.fullmatch(line.strip()) for line in text.split("\n"))


def read(text: str) -> Plan:
    checklist = _Checklist(plan := Plan("markdown"))
    for number, line in enumerate(text.split("\n"), 1):
        quoted = _QUOTED.match(line)
        is_task = quoted and _TASK.fullmatch(line[quoted.end() :].strip())
        checklist.take(number, line[quoted.end() :] if quoted and is_task else line)
    for item, lines in checklist.bodies.items():
        item.body = textwrap.dedent("\n".join(lines)).strip("\n")
        if item.title or item.body:
            item.append("Section", item.section)
    if checklist.closer is not None:
        plan.remarks.append(
            Remark("text", "A code block or comment is never closed, so no task after it is read.")
        )
    if checklist.unused:
        runs = ([n for _, n in run] for _, run in groupby(enumerate(checklist.unused), lambda p: p[1] - p[0]))
        ranges = listing((f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs), _RANGES_NAMED)
        plan.remarks.append(Remark("text", f"Left out, as part of no checklist item: line(s) {ranges}."))
    return plan
