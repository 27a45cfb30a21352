"""Cutting a reply so that its whole text fits a budget, and saying what was left out."""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

from tallyboard.board.render import text, tokens
from tallyboard.board.render.parts import Part
from tallyboard.board.render.reply import Reply
from tallyboard.kernel import limits
from tallyboard.kernel.chain import seq_of

# A caller cannot act without these, whatever its budget.
_NEVER_CUT = frozenset({"id", "ids", "fence", "uri", "version", "state"})
_NEVER_CUT_FIRST = _NEVER_CUT | {"ok", "error", "cursor", "agent", "reason", "lost", "mail", "shortened"}
# The longest token there is.
_TOKEN_CHARS = 128
_SAMPLE_CHARS = 16
_SHORTEST_CHARS = 12
_MOST_NAMES = 20


@dataclass
class Cut:
    """The first `units` of a reply's parts: rows of a table, characters of a text."""

    reply: Reply
    units: int
    # How much of the first line may go to naming what was left out.
    name_bytes: int = 0

    def text(self) -> str:
        parts = (part.text(shown) for part, shown in self._shown() if shown)
        ending = (f"{tool} {text.json_line(arguments)}" for tool, arguments in self._next_call().items())
        return "\n".join((text.json_line(self._head()), *parts, *ending))

    def data(self) -> dict[str, Any]:
        whole = self._head()
        for part, shown in self._shown():
            if shown or not part.size:
                part.put(whole, shown)
        return whole | self._next_call()

    def _next_call(self) -> dict[str, Any]:
        if self.reply.next_call is None:
            return {}
        call = self.reply.next_call([part for part, shown in self._shown() if not part.left_out(shown)])
        return dict([call]) if call else {}

    def _shown(self) -> Iterator[tuple[Part, int]]:
        left = self.units
        for part in self.reply.parts:
            shown = min(left, part.size)
            yield part, shown
            left = 0 if part.left_out(shown) else left - shown

    def _head(self) -> dict[str, Any]:
        head = dict(self.reply.head)
        cut = [(part, shown) for part, shown in self._shown() if part.left_out(shown)]
        if cut:
            head["omitted"] = sum(part.left_out(shown) for part, shown in cut)
            head["next_page"] = cut[0][0].page(cut[0][1])
            if self.reply.cursor_if_cut:
                head["cursor"] = min(head["cursor"], self.reply.cursor_if_cut(head["next_page"]), key=seq_of)
            names = [name for part, shown in cut for name in part.names_left_out(shown)[:_MOST_NAMES]]
            sizes = accumulate(len(name.encode()) for name in names)
            if named := [name for name, size in zip(names, sizes, strict=True) if size <= self.name_bytes]:
                head["left_out"] = named[:_MOST_NAMES]
            if self.reply.page_with:
                head["page_with"] = self.reply.page_with
        return head


def whole(reply: Reply, budget: int = limits.BUDGET_DEFAULT_TOKENS) -> Cut:
    return Cut(reply, sum(part.size for part in reply.parts), budget // 3)


def passes_clients(shown: str) -> bool:
    """Whether no client would cut it, unseen and in the middle."""
    return (
        len(shown) <= limits.TEXT_DEFAULT_BYTES
        and len(shown.encode()) <= limits.TEXT_DEFAULT_BYTES
        and shown.count("\n") < limits.TEXT_DEFAULT_LINES
    )


def fit(reply: Reply, budget: int, is_capped: bool = False) -> Cut:
    everything = whole(reply, budget)

    def fits(**changes: Any) -> bool:
        shown = replace(everything, **changes).text()
        return (not is_capped or passes_clients(shown)) and tokens.fits(shown, budget)

    if everything.units <= budget * _TOKEN_CHARS and fits():
        return everything
    # Every page must show something, or paging would never end.
    least, most = min(1, everything.units), min(everything.units, budget * _TOKEN_CHARS)
    if not fits(units=least):
        everything.name_bytes = 0
        everything.reply = _shorten(reply, lambda shorter: fits(reply=shorter, units=least))
    guess = _estimate(everything, most, budget)
    return replace(everything, units=largest(least, most, guess, lambda units: fits(units=units)))


def _estimate(cut: Cut, most: int, budget: int) -> int:
    """How many units fit, if all cost what the first ones do."""
    units = min(most, budget // 32)
    for _ in range(2):
        # A single row may be far over the budget, and is not worth counting.
        shown = replace(cut, units=units).text()[: budget * _SAMPLE_CHARS]
        units = min(most, units * budget // tokens.count(shown))
    return units


def largest(low: int, high: int, guess: int, fits: Callable[[int], bool]) -> int:
    """Leaves the guess in growing steps, so that few texts are counted, and all near the budget's size."""
    trial, step = max(low + 1, min(guess, high)), 1
    while low < high:
        if not low < trial <= high:
            trial = (low + high + 1) // 2
        if fits(trial):
            low, trial = trial, trial + step
        else:
            high, trial = trial - 1, trial - step
        step *= 2
    return low


def _shorten(reply: Reply, fits: Callable[[Reply], bool]) -> Reply:
    """Halve, and at last drop, the longest values of the first line and the first row."""
    head, parts = copy.deepcopy(reply.head), list(reply.parts)
    holders: list[Any] = [head, *(value for value in head.values() if isinstance(value, dict))]
    first = next((index for index, part in enumerate(parts) if part.size), None)
    if first is not None:
        parts[first], more = parts[first].editable()
        holders += more
    shorter = replace(reply, head=head, parts=parts)
    while not fits(shorter) and (longest := _longest(holders)):
        holder, key = longest
        value = holder[key]
        if isinstance(value, dict):
            value = text.json_line(value)
        if isinstance(value, str | list) and len(value) > 1 and len(str(value)) > _SHORTEST_CHARS:
            holder[key] = value[: len(value) // 2]
            holder[key] += "…" if isinstance(value, str) else ()
        else:
            del holder[key]
        head["shortened"] = True
    return shorter


def _longest(holders: Sequence[Any]) -> tuple[Any, Any] | None:
    places = [
        (holder, key)
        for holder in holders
        for key in (holder if isinstance(holder, dict) else [0] * (len(holder[0]) > _SHORTEST_CHARS))
        if key not in (_NEVER_CUT_FIRST if holder is holders[0] else _NEVER_CUT)
        and not any(holder[key] is inner for inner in holders)
    ]
    return max(places, key=lambda place: len(str(place[0][place[1]])), default=None)
