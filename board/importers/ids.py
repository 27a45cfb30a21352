"""Giving each item an id of its own, and finding the items that its links name."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

from tallyboard.board.importers import records, vocabulary
from tallyboard.board.importers.plan import Item, Plan
from tallyboard.kernel import limits
from tallyboard.kernel.refusal import listing, quote
from tallyboard.policies.tasks.imports.matching import nth
from tallyboard.policies.tasks.lookup import loose

# Leaves room for a prefix and a number.
ID_CHARS = limits.NAME_CHARS - 40
_HASH_CHARS = 8
_NUMBERING = re.compile(r"^[0-9]+(?:\.[0-9]+)*[.)]?\s+")
_NOTHING = ("", "-", "–", "—", "none", "n/a", "null", "nan")
_BREAKS = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")


def one_line(text: str) -> str:
    return unicodedata.normalize("NFC", _BREAKS.sub(" ", text).strip())


def fingerprint(*texts: str) -> str:
    return hashlib.sha256("\n".join(texts).encode()).hexdigest()[:_HASH_CHARS]


def _spelled(given: str) -> str:
    name = one_line(given)
    return name if len(name) <= ID_CHARS else f"{name[: ID_CHARS - _HASH_CHARS - 1]}-{fingerprint(name)}"


def _drop_decimal_points(plan: Plan) -> None:
    """Data tools write a column of whole numbers as 1.0, 2.0. Beside 1.1, though, 1.0 is meant."""
    ids = [item.id for item in plan.items if item.id]
    if all(re.fullmatch(r"[0-9]+\.0", name) for name in ids):
        for item in plan.items:
            item.id = item.id and item.id.removesuffix(".0")


def give_ids(plan: Plan) -> set[Item]:
    """Gives the items whose ids are made up. Such an id follows from the title, wherever that stands."""
    spelled = str.strip if plan.is_export else _spelled
    if not plan.is_export:
        _drop_decimal_points(plan)
    taken = {spelled(item.id) for item in plan.items if item.id}
    first: dict[str, Item] = {}
    copies: Counter[str] = Counter()
    twins: dict[Item, Item] = {}
    generated = set()

    def free(stem: str) -> str:
        copies[stem] += 1
        while nth(stem, copies[stem]) in taken:
            copies[stem] += 1
        taken.add(nth(stem, copies[stem]))
        return nth(stem, copies[stem])

    for item in plan.items:
        item.parent = twins.get(item.parent, item.parent) if isinstance(item.parent, Item) else item.parent
        item.after = [twins.get(link, link) if isinstance(link, Item) else link for link in item.after]
        given = one_line(item.id or "")
        item.id = spelled(item.id or "")
        if not given:
            item.id = free(f"i-{fingerprint(_NUMBERING.sub('', item.title).casefold())}")
            generated.add(item)
        elif (earlier := first.setdefault(item.id, item)) is item:
            if item.id != given and not plan.is_export:
                plan.remark("id", item, f"Its id has over {ID_CHARS} characters, and is shortened.")
        elif vars(earlier) == vars(item) | {"where": earlier.where}:
            twins[item] = earlier
            plan.leave_out("repeated", item, f"it repeats {earlier.where}")
        else:
            item.id = free(item.id)
            plan.remark(
                "repeated", item, f"Renamed, since {earlier.where} has the id {quote(earlier.id)} too."
            )
    plan.items = [item for item in plan.items if item not in twins]
    return generated


class _Index:
    def __init__(self, items: Sequence[Item]) -> None:
        self._present = set(items)
        self._by_id = {item.id: item for item in items}
        self._by_title: dict[str, Item | None] = {}
        self._by_loose_id: dict[str, Item | None] = {}
        for item in items:
            key = loose(item.id or "")
            self._by_loose_id[key] = None if key in self._by_loose_id else item
            title = item.title.casefold()
            self._by_title[title] = None if title in self._by_title else item

    def find(self, link: Item | str) -> Item | str | None:
        """What the file does not have stays a name, since the board may have it."""
        if isinstance(link, Item):
            return link if link in self._present else self.find(link.id or "")
        name = link if link in self._by_id else _spelled(link)
        # A spreadsheet writes 3 as 3.0, and a person as #3.
        plain = re.sub(r"^#|(?<=[0-9])\.0$", "", name)
        found = (
            self._by_id.get(name) or self._by_id.get(plain) or self._by_title.get(one_line(link).casefold())
        )
        found = found or self._by_loose_id.get(loose(plain))
        return found or (None if name.casefold() in _NOTHING else name)

    def find_all(self, link: Item | str) -> Iterator[Item | str | None]:
        if isinstance(found := self.find(link), Item) or isinstance(link, Item):
            yield found
            return
        for piece in records.pieces(link):
            found, words = self.find(piece), [self.find(word) for word in piece.split()]
            is_list = not isinstance(found, Item) and all(isinstance(word, Item) for word in words)
            yield from words if is_list else [found]


def turn_round(plan: Plan, find: Callable[[Item | str], Iterable[Item | str | None]]) -> None:
    """What blocks another task becomes one of that task's dependencies. Mere names are left."""
    for item in plan.items:
        found = [one for link in item.before for one in find(link) if one]
        item.before = [one for one in found if isinstance(one, str)]
        for other in (one for one in found if isinstance(one, Item)):
            plan.link(other, [item])


def resolve_links(plan: Plan) -> None:
    index = _Index(plan.items)
    turn_round(plan, index.find_all)
    for item in plan.items:
        item.parent = item.parent and index.find(item.parent)
        found = [*dict.fromkeys(one for link in item.after for one in index.find_all(link) if one)]
        item.after = found[: limits.TASKS_PER_CALL]
        if (rest := found[limits.TASKS_PER_CALL :]) and not vocabulary.is_finished(
            item.meaning or item.status
        ):
            plan.park(item, f"Its last {len(rest)} dependencies are over the limit, and left out.")
        if item.before:
            names = listing(quote(str(name)) for name in item.before)
            plan.remark("missing", item, f"It blocks {names}, which the file lacks, so that is left out.")
