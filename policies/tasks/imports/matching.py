"""Which of a plan's tasks the board has already, and the ids that the others get.

The board notes which plans each task is in. A task's first event also names its plan, and its place there if
its id was made up. Matching goes by those, so that it holds whatever has been done to the task since.
"""

import re
from collections import Counter, deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import count, takewhile
from typing import Literal, NamedTuple

from tallyboard.kernel import Context, read_text
from tallyboard.policies.tasks.lookup import sees
from tallyboard.policies.tasks.planning import NewTask
from tallyboard.projections.tasks import plans, queries
from tallyboard.projections.tasks.queries import Task

State = Literal["open", "parked", "done", "cancelled"]
Kinship = Literal["plan", "title", "none"]

STDIN = "stdin"
# Ids that every plan has: 1, 4.2, T001, US-001, TASK-1.
_SERIAL = re.compile(r"(?:(?:t|us|task|story|step|draft)[-_]?)?[0-9][0-9.]{0,40}[a-z]?(?:~[0-9]{1,6})?", re.I)
_DIGITS_PROBED = 6


class Planned(NamedTuple):
    id: str
    task: NewTask
    state: State = "open"
    # Why it is parked.
    reason: str = ""
    # The board refused the file's body, and the task has a notice in its place.
    is_withheld: bool = False

    @property
    def text(self) -> Mapping[str, str]:
        return self.task.wording.text


class Request(NamedTuple):
    tasks: Sequence[Planned]
    # The file's name.
    plan: str
    # One of them is put before the ids, should another plan have taken those.
    stems: Sequence[str] = ()
    dry_run: bool = False
    update: bool = False
    # What its ids belong to, where that is not the file.
    source: str | None = None
    # A board wrote the file, so it has every field.
    is_export: bool = False

    @property
    def key(self) -> str:
        """What the board knows the plan by."""
        return self.source or self.plan


def nth(stem: str, number: int) -> str:
    return stem if number == 1 else f"{stem}~{number}"


def loose(name: str) -> str:
    """The same for ids that differ only in case or leading zeros."""
    return re.sub(r"(?<![0-9])0+(?=[0-9])", "", name.casefold())


def first_text(ctx: Context, task: Task) -> Mapping[str, str] | None:
    """None once erased. Such a task matches anything, so that an import does not bring its text back."""
    return read_text(ctx.view, task.added_seq) if sees(ctx, task) else {}


def plans_of(ctx: Context, task: Task) -> list[str]:
    """A board of 0.1.0 has only the name in the task's first event."""
    if not sees(ctx, task):
        return []
    return [*plans.of_task(ctx.view, task.id)] or [*filter(None, [(first_text(ctx, task) or {}).get("plan")])]


def is_own(ctx: Context, request: Request, task: Task) -> bool:
    known = plans_of(ctx, task)
    return request.key in known or (known == [request.plan] and not plans.of_task(ctx.view, task.id))


def _has_title(ctx: Context, task: Task, one: Planned) -> bool:
    if not sees(ctx, task):
        return False
    agreed = (fields["title"] for fields in plans.of_task(ctx.view, task.id).values() if "title" in fields)
    texts = (read_text(ctx.view, seq) for seq in {task.added_seq, task.title_seq, *agreed})
    return any(text is None or text.get("title") == one.text["title"] for text in texts)


def kinship(ctx: Context, request: Request, task: Task, one: Planned) -> Kinship:
    return "plan" if is_own(ctx, request, task) else "title" if _has_title(ctx, task, one) else "none"


class Place(NamedTuple):
    """Where a plan's ids are on the board."""

    prefix: str
    # It is an export of this board under a new name, so its ids mean the board's tasks whatever their titles.
    is_adopted: bool = False


def place_of(ctx: Context, request: Request) -> Place:
    """No prefix, unless another plan has taken this one's numbers."""
    named = [one for one in request.tasks if "place" not in one.text]
    if not request.is_export and not all(_SERIAL.fullmatch(one.id) for one in named):
        return Place("")

    def taken(prefix: str) -> list[tuple[Task, Planned]]:
        return [(task, one) for one in named if (task := queries.find(ctx.view, prefix + one.id))]

    tried = {"": taken("")}
    for stem in request.stems:
        for prefix in (f"{nth(stem, number)}-" for number in count(1)):
            tried[prefix] = taken(prefix)
            if not tried[prefix]:
                break
    unknown = []
    for prefix, found in tried.items():
        if own := [(task, one) for task, one in found if is_own(ctx, request, task)]:
            if not _is_overwritten(ctx, request, own):
                return Place(prefix)
        elif found:
            unknown.append(prefix)
    for prefix in unknown:
        if _is_copy(ctx, request, tried[prefix], len(named)):
            return Place(prefix, is_adopted=request.is_export)
    return Place(next((prefix for prefix, found in tried.items() if not found), ""))


def _is_overwritten(ctx: Context, request: Request, own: Sequence[tuple[Task, Planned]]) -> bool:
    """Whether another plan has come in the same file, or through the same pipe."""
    same = sum(_has_title(ctx, task, one) for task, one in own)
    other = len(own) - same
    if request.key == STDIN and not request.is_export:
        return other > same if request.update else other > 0
    # Who asks for an update expects titles to have changed.
    return (same == 0 and other > 2) if request.update else other > max(same, 1)


def _is_copy(ctx: Context, request: Request, found: Sequence[tuple[Task, Planned]], size: int) -> bool:
    """Whether the file is a known plan by a new name. Some shared titles may be mere boilerplate."""
    same = sum(_has_title(ctx, task, one) for task, one in found)
    if request.is_export:
        return 2 * same >= len(found)
    if same < len(found):
        return False
    ids = {task.id for task, _ in found}
    others = plans_of(ctx, found[0][0])
    return len(found) == size or not others or any(plans.tasks_in(ctx.view, plan) <= ids for plan in others)


def find_link(ctx: Context, request: Request, prefix: str, name: str) -> Task | None:
    """The board's task for a link that the file does not resolve itself."""

    def meant(task_id: str) -> Task | None:
        task = queries.find(ctx.view, task_id)
        if task is None or not sees(ctx, task):
            return None
        # Another plan's T009 is not this one's.
        is_foreign = _SERIAL.fullmatch(name) and plans_of(ctx, task) and not is_own(ctx, request, task)
        return None if is_foreign and not request.is_export else task

    if exact := meant(prefix + name) or (prefix and not _SERIAL.fullmatch(name) and meant(name)):
        return exact
    near = [task for spelling in _spellings(name) if (task := meant(prefix + spelling))]
    return near[0] if len(near) == 1 else None


def _spellings(name: str) -> set[str]:
    """Looking these up spares a scan of the board under the write lock."""
    cases = {name, name.lower(), name.upper(), name.capitalize()}
    if not (number := re.search(r"(?<![0-9])[0-9]{1,9}(?=[^0-9]*$)", name)):
        return cases
    padded = {str(int(number[0])).zfill(width) for width in range(_DIGITS_PROBED + 1)} | {number[0]}
    return {one[: number.start()] + digits + one[number.end() :] for one in cases for digits in padded}


def generated_ids(ctx: Context, request: Request) -> dict[str, str]:
    """The board's id for each task that has none of its own. Tasks of one title share an id's stem."""
    families: dict[str, list[Planned]] = {}
    for one in request.tasks:
        if "place" in one.text:
            families.setdefault(re.sub(r"~[0-9]+$", "", one.id), []).append(one)
    known = {stem: _family(ctx, stem) for stem in families}
    same = _same_plans(ctx, request, families, known)
    own_ids = {one.id for one in request.tasks if "place" not in one.text}
    ids: dict[str, str] = {}
    for stem, members in families.items():
        ours = {
            one.id: one.place
            for one in known[stem]
            if one.id not in own_ids and (one.is_erased or not same.isdisjoint(one.plans))
        }
        fresh = (nth(stem, number) for number in count(len(known[stem]) + 1))
        free = (name for name in fresh if name not in own_ids and queries.find(ctx.view, name) is None)
        ids |= _pair(members, ours, free)
    return ids


class _Namesake(NamedTuple):
    id: str
    plans: Collection[str]
    place: str | None
    is_erased: bool


def _family(ctx: Context, stem: str) -> list[_Namesake]:
    found = takewhile(bool, (queries.find(ctx.view, nth(stem, number)) for number in count(1)))
    texts = ((task, first_text(ctx, task)) for task in found if task)
    return [
        _Namesake(task.id, plans_of(ctx, task), (text or {}).get("place"), text is None)
        for task, text in texts
    ]


def _same_plans(
    ctx: Context,
    request: Request,
    families: Mapping[str, Sequence[Planned]],
    known: Mapping[str, Sequence[_Namesake]],
) -> set[str]:
    """Its own name, or that of a plan which it is a renamed copy of: one has all of the other's titles."""
    titles: Counter[str] = Counter()
    places: Counter[str] = Counter()
    for stem, members in families.items():
        here = {one.text["place"] for one in members}
        titles.update({plan for one in known[stem] for plan in one.plans})
        places.update({plan for one in known[stem] if one.place in here for plan in one.plans})
    if titles[request.key]:
        # Everything that is piped in has one name.
        is_other = request.key == STDIN and not request.update and 2 * titles[STDIN] < len(families)
        return set() if is_other else {request.key}
    ids = {one.id for namesakes in known.values() for one in namesakes} | {one.id for one in request.tasks}
    return {
        plan
        for plan, shared in places.items()
        if 2 * shared > len(families)
        and (titles[plan] == len(families) or plans.tasks_in(ctx.view, plan) <= ids)
    }


def _pair(members: Sequence[Planned], ours: Mapping[str, str | None], free: Iterator[str]) -> dict[str, str]:
    """First those that stand where they stood, then those that have moved. The rest are new."""
    by_place: dict[str | None, deque[str]] = {}
    for name, place in ours.items():
        by_place.setdefault(place, deque()).append(name)
    ids = {one.id: names.popleft() for one in members if (names := by_place.get(one.text["place"]))}
    paired = set(ids.values())
    moved = (name for name in ours if name not in paired)
    return ids | {one.id: next(moved, None) or next(free) for one in members if one.id not in ids}
