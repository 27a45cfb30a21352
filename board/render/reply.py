"""A reply: one line of fields, then parts that a budget may cut."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from tallyboard.board.render import text
from tallyboard.kernel import Context, Refusal, artifacts
from tallyboard.kernel.artifacts import Artifact
from tallyboard.kernel.refusal import quote
from tallyboard.kernel.storage import Artifacts

T = TypeVar("T")

# No row costs less, so a budget says how many rows are worth fetching.
_ROW_TOKENS = 4


@dataclass
class Text:
    """`key` is its dotted place in the structured reply. An artifact is read after the transaction."""

    key: str
    value: str | Artifact
    offset: int = 0

    def loaded(self, store: Artifacts) -> Text:
        if isinstance(self.value, str):
            return self
        return replace(self, value=b"".join(artifacts.load(store, self.value)).decode()[self.offset :])

    @property
    def size(self) -> int:
        return len(str(self.value))

    def data(self, shown: int) -> Any:
        return str(self.value)[:shown]

    def text(self, shown: int) -> str:
        start = f" from={self.offset}" if self.offset else ""
        return text.enclose(_label(self.key) + start, self.data(shown))

    def left_out(self, shown: int) -> int:
        return int(shown < self.size)

    def page(self, shown: int) -> str:
        return f"{_label(self.key)}.{self.offset + shown}"


@dataclass
class Rows:
    """A table, or with no `columns` a list of strings. `more` counts rows that were not even fetched.

    `page_at` names the page that starts at a row, where counting rows would not be stable.
    """

    key: str
    columns: Sequence[str]
    rows: Sequence[Any]
    more: int = 0
    offset: int = 0
    page_at: Callable[[int], str] | None = None

    def loaded(self, store: Artifacts) -> Rows:
        return self

    @property
    def size(self) -> int:
        return len(self.rows)

    def data(self, shown: int) -> Any:
        return list(self.rows[:shown])

    def text(self, shown: int) -> str:
        rows = self.rows[:shown]
        body = text.tsv(self.columns, rows) if self.columns else "\n".join(map(text.cell, rows))
        return text.enclose(_label(self.key), body)

    def left_out(self, shown: int) -> int:
        return self.size - shown + self.more

    def page(self, shown: int) -> str:
        return self.page_at(shown) if self.page_at else f"{_label(self.key)}.{self.offset + shown}"


Part = Text | Rows


@dataclass
class Reply:
    """`head` is the first line, less `ok`. `page_with` names the call that takes `next_page`, if another.

    A caller that is willing to wait is parked until `retry_when` holds.
    """

    head: dict[str, Any]
    parts: Sequence[Part] = ()
    page_with: str | None = None
    retry_when: Callable[[Context], bool] | None = None


def row(**cells: Any) -> dict[str, Any]:
    """Empty cells cost tokens, and are left out."""
    return {name: value for name, value in cells.items() if value is not None and value != "" and value != []}


def most_rows(budget_tokens: int) -> int:
    return budget_tokens // _ROW_TOKENS


def bad_page(page: str | None) -> Refusal:
    return Refusal(
        "invalid",
        f"page {quote(page)} is not one of this call's. Pass the next_page of its previous reply, "
        "with the other arguments unchanged, or leave it out.",
    )


@dataclass
class Pager:
    """Collects the parts of a reply from `page` on. Empty parts are left out."""

    page: str | None
    budget_tokens: int
    _parts: list[Part] = field(default_factory=list)
    _reached: bool = False

    def text(self, key: str, value: str | Artifact | None) -> None:
        offset = self._offset(key)
        if offset is not None and value:
            self._parts.append(Text(key, value[offset:] if isinstance(value, str) else value, offset))

    def rows(
        self,
        key: str,
        columns: Sequence[str],
        items: Sequence[T],
        build: Callable[[T], Mapping[str, Any] | str],
        even_if_empty: bool = False,
    ) -> None:
        """Only the items that could fit are built."""
        offset = self._offset(key)
        if offset is None:
            return
        window = items[offset : offset + most_rows(self.budget_tokens)]
        if window or even_if_empty:
            more = max(0, len(items) - offset - len(window))
            self._parts.append(Rows(key, columns, [build(item) for item in window], more, offset))

    def parts(self) -> list[Part]:
        if self.page is not None and not self._reached:
            raise bad_page(self.page)
        return self._parts

    def _offset(self, key: str) -> int | None:
        if self.page is None or self._reached:
            return 0
        label, _, offset = self.page.rpartition(".")
        self._reached = label == _label(key) and offset.isdecimal()
        return int(offset) if self._reached else None


def _label(key: str) -> str:
    return key.rpartition(".")[2]
