"""What follows a reply's first line. A part is made of units, rows or characters, and can be cut."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from tallyboard.board.render import text


class Part:
    @property
    def size(self) -> int:
        return 0

    def text(self, shown: int) -> str:
        return ""

    def put(self, reply: dict[str, Any], shown: int) -> None:
        """Add the first units to the structured reply."""

    def left_out(self, shown: int) -> int:
        return 0

    def names_left_out(self, shown: int) -> Sequence[str]:
        return ()

    def page(self, shown: int) -> str:
        """The page that begins after the first units."""
        raise NotImplementedError

    def editable(self) -> tuple[Self, list[Any]]:
        """A copy, and the containers in it whose values make its first unit long."""
        return self, []


def _place(reply: dict[str, Any], key: str, value: Any) -> None:
    outer, _, name = key.rpartition(".")
    if outer:
        reply[outer] = {**reply.get(outer, {}), name: value}
    else:
        reply[name] = value


def label(key: str) -> str:
    return key.rpartition(".")[2]


@dataclass
class Text(Part):
    """`key` is its dotted place in the structured reply. `more` says that `value` is not all the rest.

    `whole` is what a program gets in place of the text, if none of that is cut.
    """

    key: str
    value: str
    offset: int = 0
    more: bool = False
    whole: Any = None

    @property
    def size(self) -> int:
        return len(self.value)

    def text(self, shown: int) -> str:
        start = f" from={self.offset}" if self.offset else ""
        return text.enclose(label(self.key) + start, self.value[:shown])

    def put(self, reply: dict[str, Any], shown: int) -> None:
        is_whole = self.whole is not None and not self.offset and not self.left_out(shown)
        _place(reply, self.key, self.whole if is_whole else self.value[:shown])

    def left_out(self, shown: int) -> int:
        return int(shown < self.size or self.more)

    def page(self, shown: int) -> str:
        return f"{label(self.key)}.{self.offset + shown}"


@dataclass
class Rows(Part):
    """A table, or with no `columns` a list of strings. `more` counts rows that were not even fetched.

    `page_at` names the page that starts at a row, where counting rows would not be stable.
    `named_by` is the column by which rows that are left out are named.
    """

    key: str
    columns: Sequence[str]
    rows: Sequence[Any]
    more: int = 0
    offset: int = 0
    page_at: Callable[[int], str] | None = None
    named_by: str | None = None

    @property
    def size(self) -> int:
        return len(self.rows)

    def text(self, shown: int) -> str:
        rows = self.rows[:shown]
        body = text.tsv(self.columns, rows) if self.columns else "\n".join(map(text.cell, rows))
        return text.enclose(label(self.key), body)

    def put(self, reply: dict[str, Any], shown: int) -> None:
        _place(reply, self.key, list(self.rows[:shown]))

    def left_out(self, shown: int) -> int:
        return self.size - shown + self.more

    def names_left_out(self, shown: int) -> Sequence[str]:
        return [row[self.named_by] for row in self.rows[shown:]] if self.named_by else ()

    def page(self, shown: int) -> str:
        return self.page_at(shown) if self.page_at else f"{label(self.key)}.{self.offset + shown}"

    def editable(self) -> tuple[Self, list[Any]]:
        rows = [copy.copy(self.rows[0]), *self.rows[1:]]
        return replace(self, rows=rows), [rows[0] if self.columns else rows]


@dataclass
class Item(Part):
    """One of a list of things, each a line of fields and then its own text or table."""

    key: str
    name: str
    fields: Mapping[str, Any]
    inner: Text | Rows | None
    # Given how far into the text or table the page starts.
    page_at: Callable[[int], str]

    @property
    def size(self) -> int:
        return max(1, self.inner.size if self.inner else 0)

    def text(self, shown: int) -> str:
        line = text.json_line(text.telling(self.fields))
        return f"{line}\n{self.inner.text(shown)}" if self.inner and self.inner.size else line

    def put(self, reply: dict[str, Any], shown: int) -> None:
        item = dict(self.fields)
        if self.inner:
            self.inner.put(item, shown)
        reply.setdefault(self.key, []).append(item)

    def left_out(self, shown: int) -> int:
        return int(not shown or bool(self.inner and self.inner.left_out(min(shown, self.inner.size))))

    def names_left_out(self, shown: int) -> Sequence[str]:
        return () if shown else (self.name,)

    def page(self, shown: int) -> str:
        return self.page_at(self.inner.offset + shown if self.inner else 0)

    def editable(self) -> tuple[Self, list[Any]]:
        inner, holders = self.inner.editable() if self.inner and self.inner.size else (self.inner, [])
        fields = dict(self.fields)
        return replace(self, fields=fields, inner=inner), [fields, *holders]


@dataclass
class Unread(Part):
    """Things that could not fit whatever their size, and so were not even read."""

    names: Sequence[str]
    start: str
    # How many there are, where not all are named.
    count: int = 0

    def left_out(self, shown: int) -> int:
        return self.count or len(self.names)

    def names_left_out(self, shown: int) -> Sequence[str]:
        return self.names

    def page(self, shown: int) -> str:
        return self.start
