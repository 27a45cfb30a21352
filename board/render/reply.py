"""A reply: one line of fields, then parts that a budget may cut."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, cast

from typing_extensions import TypeVar

from tallyboard.board.render.parts import Part, Rows, Text, label
from tallyboard.kernel import Context, Refusal, artifacts
from tallyboard.kernel.artifacts import Artifact
from tallyboard.kernel.refusal import quote
from tallyboard.kernel.storage import Store

T = TypeVar("T")
H = TypeVar("H", bound=Mapping[str, Any], default=dict[str, Any])

# No row costs less, so a budget says how many rows are worth fetching.
_ROW_TOKENS = 4


@dataclass
class Reply(Generic[H]):
    """`head` is the first line, less `ok`. `page_with` names the call that takes `next_page`, if another.

    A caller that is willing to wait waits until `retry_when` holds.
    `complete` does the slow part, such as reading artifacts, after the transaction and off the event loop.
    `next_call` gives the call that ends the reply, from the parts that are shown to their end.
    `cursor_if_cut` gives the `cursor` that passes nothing which was left out, from the `next_page`.
    """

    head: H
    parts: Sequence[Part] = ()
    page_with: str | None = None
    retry_when: Callable[[Context], bool] | None = None
    complete: Callable[[Reply[H], Store], None] | None = None
    # Whether `complete` may take seconds.
    is_slow: bool = False
    next_call: Callable[[Sequence[Part]], tuple[str, Mapping[str, Any]] | None] | None = None
    cursor_if_cut: Callable[[str], str] | None = None
    # A question for the command's `inspect`, as JSON.
    inspect: Any = None

    def with_head(self, head: Mapping[str, Any]) -> Reply[Any]:
        # Every call does this, and `dataclasses.replace` takes five times as long.
        fields: dict[str, Any] = {**vars(self), "head": head}
        return Reply(**fields)


_EMPTY: Any = object()


def maybe(value: T | None) -> T:
    """A cell of a typed row that `compact` is to leave out if it is None, "" or []."""
    return _EMPTY if value is None or value == "" or value == [] else value


def compact(cells: H) -> H:
    """The typed `row`: `compact(TaskRow(id=task.id, holder=maybe(task.holder)))`."""
    return cast(H, {name: value for name, value in cells.items() if value is not _EMPTY})


def row(**cells: Any) -> dict[str, Any]:
    """A row with no declared type. Empty cells cost tokens, and are left out."""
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
    _unread: list[tuple[Text, Artifact | Callable[[Store], str]]] = field(default_factory=list)
    _reached: bool = False

    def text(self, key: str, value: str | Artifact | Callable[[Store], str] | None) -> None:
        offset = self._offset(key)
        if offset is not None and value:
            part = Text(key, value[offset:] if isinstance(value, str) else "", offset)
            self._parts.append(part)
            if not isinstance(value, str):
                self._unread.append((part, value))

    def rows(
        self,
        key: str,
        columns: Sequence[str],
        items: Sequence[T],
        build: Callable[[T], Mapping[str, Any] | str],
        even_if_empty: bool = False,
        most: int | None = None,
    ) -> None:
        """Only the items that could fit are built."""
        offset = self._offset(key)
        if offset is None or not (items or even_if_empty):
            return
        window = items[offset : offset + (most or most_rows(self.budget_tokens))]
        if window or even_if_empty:
            more = max(0, len(items) - offset - len(window))
            self._parts.append(Rows(key, columns, [build(item) for item in window], more, offset))

    def reply(self, head: H, page_with: str | None = None) -> Reply[H]:
        if self.page is not None and not self._reached:
            raise bad_page(self.page)
        return Reply(head, self._parts, page_with, complete=self._read_artifacts if self._unread else None)

    def _read_artifacts(self, reply: Reply[Any], store: Store) -> None:
        for part, source in self._unread:
            whole = (
                source(store)
                if callable(source)
                else b"".join(artifacts.load(store.artifacts, source)).decode()
            )
            part.value = whole[part.offset :]

    def _offset(self, key: str) -> int | None:
        if self.page is None or self._reached:
            return 0
        name, _, offset = self.page.rpartition(".")
        self._reached = name == label(key) and offset.isdecimal()
        return int(offset) if self._reached else None
