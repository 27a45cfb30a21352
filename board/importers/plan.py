"""What every format is read into."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from tallyboard.kernel import Refusal, limits, listing, quote

# That ranges of ids and a plan's order may come to.
IMPLIED_LINKS = 1_000_000


def require_few(tasks: int) -> None:
    """Readers ask as early as they can count, so that a huge file costs little."""
    if tasks > limits.TASKS_PER_IMPORT:
        raise Refusal("too_large", f"The plan has over {limits.TASKS_PER_IMPORT:,} tasks. Split it.")


def require_few_values(values: int) -> None:
    if values > limits.PLAN_VALUES:
        raise Refusal("too_large", f"The file has over {limits.PLAN_VALUES:,} values. Split it.")


@dataclass(eq=False)
class Item:
    """A task as its file has it. A link is the item meant, or the words that the file names it by."""

    # Where a person finds it, such as "line 12".
    where: str
    title: str = ""
    id: str | None = None
    body: str = ""
    status: str = ""
    # What the file itself says that its word in `status` means. Only --state overrules it.
    meaning: str = ""
    priority: str = ""
    topic: str = ""
    labels: list[str] = field(default_factory=list)
    after: list[Item | str] = field(default_factory=list)
    # The tasks that come after it. Normalizing turns these round.
    before: list[Item | str] = field(default_factory=list)
    parent: Item | str | None = None
    # Why it is parked, if it is.
    reason: str = ""
    # The headings above it.
    section: str = ""
    # Other fields of add_tasks, unchecked.
    extras: dict[str, object] = field(default_factory=dict)

    def append(self, heading: str, text: str) -> None:
        """Keeps in the body what the board has no field for."""
        if text := text.strip():
            gap = "\n" if "\n" in text else " "
            self.body = f"{self.body}\n\n{heading}:{gap}{text}".lstrip("\n")


class Remark(NamedTuple):
    """Something that was changed or left out."""

    kind: str
    message: str
    where: str = ""
    id: str | None = None


@dataclass
class Plan:
    format: str
    items: list[Item] = field(default_factory=list)
    remarks: list[Remark] = field(default_factory=list)
    # Records that did not become items.
    left_out: int = 0
    tag: str | None = None
    # What its ids belong to, where that is not the file: a tracker, a repository or a branch.
    source: str | None = None
    # A board wrote it, so its text and ids are meant to the letter.
    is_export: bool = False
    # The same file as a plain checklist, where it is in a dialect of Markdown.
    plain: Plan | None = None
    _links: int = 0

    def add(self, item: Item) -> None:
        self.items.append(item)
        require_few(len(self.items))

    def remark(self, kind: str, item: Item, message: str) -> None:
        self.remarks.append(Remark(kind, message, item.where, item.id))

    def ignore(self, keys: Iterable[str]) -> None:
        """What the file has beside its list of tasks."""
        if names := listing(map(quote, keys)):
            self.remarks.append(Remark("field", f"Left out, as not among the tasks: {names}."))

    def link(self, item: Item, earlier: Iterable[Item | str]) -> None:
        count = len(item.after)
        item.after += (other for other in earlier if other is not item)
        self.count_links(len(item.after) - count)

    def count_links(self, more: int) -> None:
        self._links += more
        if self._links > IMPLIED_LINKS:
            raise Refusal("too_large", f"The plan comes to over {IMPLIED_LINKS:,} links. Split it.")

    def park(self, item: Item, reason: str) -> None:
        item.status, item.meaning, item.reason = "parked", "", reason
        self.remark("state", item, f"Parked: {reason}")

    def leave_out(self, kind: str, item: Item, why: str) -> None:
        self.left_out += 1
        require_few(self.left_out)
        self.remark(kind, item, f"Left out: {why}.")
