"""A plan as it is handed in, and whether a task on the board is one of its own.

The board notes which plans each task is in, and what it was called when it was added. Matching goes by
those, so that it holds whatever has been done to the task since.
"""

import hashlib
import re
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from tallyboard.kernel import Context, read_event, read_text
from tallyboard.policies.tasks.lookup import sees
from tallyboard.policies.tasks.planning import NewTask
from tallyboard.projections.tasks import plans, queries
from tallyboard.projections.tasks.queries import Task

State = Literal["open", "parked", "done", "cancelled"]

STDIN = "stdin"
# Ids that every plan has: 1, 4.2, T001, US-001, TASK-1.
SERIAL = re.compile(r"(?:(?:t|us|task|story|step|draft)[-_]?)?[0-9][0-9.]{0,40}[a-z]?(?:~[0-9]{1,6})?", re.I)
_DIGITS_PROBED = 6


class Line(NamedTuple):
    """A task as a plain checklist has it."""

    id: str
    title: str
    # Only where the id is made from the title.
    place: str | None


class Planned(NamedTuple):
    id: str
    task: NewTask
    state: State = "open"
    # Why it is parked.
    reason: str = ""
    # The board refused the file's body, and the task has a notice in its place.
    is_withheld: bool = False
    # In a dialect of Markdown. The board may have it from a time when the file was not read as that.
    plain: Line | None = None

    @property
    def text(self) -> Mapping[str, str]:
        return self.task.wording.text


def plan_key(name: str) -> str:
    """What the board knows a plan by. The name itself stands only in text, which can be erased."""
    return hashlib.sha256(name.encode()).hexdigest()[:16]


class Request(NamedTuple):
    tasks: Sequence[Planned]
    # The file's name.
    plan: str
    # One of them is put before the ids, should another plan have taken those.
    stems: Sequence[str]
    dry_run: bool = False
    update: bool = False
    # What its ids belong to, where that is not the file.
    source: str | None = None
    # A board wrote the file, so it has every field.
    is_export: bool = False

    @property
    def key(self) -> str:
        return plan_key(self.source or self.plan)

    @property
    def is_piped(self) -> bool:
        """Everything that is piped in has one name."""
        return self.plan == STDIN and not self.source


def nth(stem: str, number: int) -> str:
    return stem if number == 1 else f"{stem}~{number}"


def first_text(ctx: Context, task: Task) -> Mapping[str, str] | None:
    """None once erased. Such a task matches anything, so that an import does not bring its text back."""
    return read_text(ctx.view, task.added_seq) if sees(ctx, task) else {}


def first_plan(ctx: Context, task: Task) -> str | None:
    """The plan whose import added it."""
    event = read_event(ctx.view, task.added_seq) if sees(ctx, task) else None
    if event is None:
        return None
    # Release 0.1.0 noted only the file's name.
    name = (event.text or {}).get("plan")
    key: str | None = event.data.get("plan") or (name and plan_key(name))
    return key


def plans_of(ctx: Context, task: Task) -> set[str]:
    noted = plans.of_task(ctx.view, task.id) if sees(ctx, task) else {}
    return {*noted, *filter(None, [first_plan(ctx, task)])}


def is_own(ctx: Context, request: Request, task: Task) -> bool:
    if not sees(ctx, task):
        return False
    noted = plans.of_task(ctx.view, task.id)
    return request.key in noted or first_plan(ctx, task) in {plan_key(request.plan)} - {*noted}


def gist(title: str) -> str:
    """The same once the tasks that a title names have been renumbered."""
    return re.sub(r"\bT[0-9]{3,}", "T", title)


def titles(ctx: Context, task: Task) -> set[str | None]:
    """The gists of its titles: now, and when it was added, imported or exported. None for an erased one."""
    if not sees(ctx, task):
        return set()
    agreed = (fields["title"] for fields in plans.of_task(ctx.view, task.id).values() if "title" in fields)
    texts = (read_text(ctx.view, seq) for seq in {task.added_seq, task.title_seq, *agreed})
    return {None if text is None else gist(text.get("title", "")) for text in texts}


def has_title(ctx: Context, task: Task, one: Planned) -> bool:
    given = (one.text["title"], *([one.plain.title] if one.plain else []))
    return not titles(ctx, task).isdisjoint((None, *map(gist, given)))


def find_link(ctx: Context, request: Request, prefix: str, name: str) -> Task | None:
    """The board's task for a link that the file does not resolve itself."""

    def meant(task_id: str) -> Task | None:
        task = queries.find(ctx.view, task_id)
        if task is None or not sees(ctx, task):
            return None
        # Another plan's T009 is not this one's.
        is_foreign = SERIAL.fullmatch(name) and first_plan(ctx, task) and not is_own(ctx, request, task)
        return None if is_foreign and not request.is_export else task

    if exact := meant(prefix + name) or (prefix and not SERIAL.fullmatch(name) and meant(name)):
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
