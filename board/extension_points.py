"""Where features add to the replies of others."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, TypeVar, cast

from tallyboard.board.render.brief import Section
from tallyboard.board.render.reply import Pager, Reply
from tallyboard.kernel import Action, Context, ExtensionPoint, Topics
from tallyboard.projections.entries.queries import Version
from tallyboard.projections.tasks.events import Git
from tallyboard.projections.tasks.queries import Task

R = TypeVar("R", bound=Mapping[str, Any])


class StatusView(NamedTuple):
    """A value of `status view=`. It is handed the arguments of `status`, and heeds those in `filters`."""

    name: str
    answer: Callable[[Context, Any], Reply[Any]]
    filters: tuple[str, ...] = ()


class Wait(NamedTuple):
    """A value of `wait until=`.

    `begin` is handed the arguments of `wait` and the position to look from. It gives a check, which is run
    whenever the board changes, and answers once the wait is over. One that counts only what follows the
    cursor also gives `next_after`: the position of its next case, or None.
    """

    name: str
    begin: Callable[[Context, Any, int], Callable[[Context], Reply[Any] | None]]
    # Whether it also ends a wait that names nothing.
    by_default: bool = False
    # For what counts only after the cursor: the position of its next case, which no cursor may pass unseen.
    next_after: Callable[[Context, Any, int], int | None] | None = None


class Need(NamedTuple):
    """Something that waits for the person."""

    # One word, such as `question` or `gate`.
    kind: str
    # The task, message, gate or whatever else it is about.
    id: str
    # Unique within its kind, and new whenever the thing needs the person anew. Each key makes one notice.
    key: str
    # The position of the event since which it has waited.
    seq: int
    # What is the matter. It may hold agents' words, and is cut to one short line.
    text: str
    # A shell command that settles it, with capitals for what the person fills in.
    command: str
    # 0 if it stops the fleet, 1 if an agent asks, 2 if it holds up work, 3 if it can wait.
    priority: int = 2
    # A button for it on the web board, which otherwise offers the command to copy.
    action: Action | None = None


# Adds a value for the `view` of `status`.
VIEWS = ExtensionPoint[StatusView]("views of status")
# Adds a value for the `until` of `wait`.
WAITS = ExtensionPoint[Wait]("things to wait for")
# Fields for the first line of any reply to a named agent. Nothing, when there is nothing to tell.
NOTICES = ExtensionPoint[Callable[[Context], Mapping[str, Any]]]("notices on replies")
# Adds sections to the brief.
BRIEF = ExtensionPoint[Callable[[Context], Iterable[Section]]]("sections of the brief")
# Adds a part to the hand-over, which a claim's reply gives its worker.
HANDOVER = ExtensionPoint[Callable[[Context, Task, Pager], None]]("sections of the hand-over")
# Adds a part to a task in `status` and `why`, which a claim's reply leaves out.
TASK_DETAILS = ExtensionPoint[Callable[[Context, Task, Pager], None]]("details of tasks")
# Adds to the reply of a claim, given where that was made.
CLAIM_REPLY = ExtensionPoint[Callable[[Context, Task, Git, Reply[Any]], None]]("replies to claims")
# Adds fields to an entry version, given whether it is being read in full.
ENTRY_FIELDS = ExtensionPoint[Callable[[Context, Version, bool], Mapping[str, Any]]]("fields of entries")
# Adds fields to a task, in `status` and as a prerequisite.
TASK_FIELDS = ExtensionPoint[Callable[[Context, Task], Mapping[str, Any]]]("fields of tasks")
# Counts of what needs somebody's attention, for `status`.
HEALTH = ExtensionPoint[Callable[[Context, Topics], Mapping[str, int]]]("the board's health")
# What waits for the person within these topics, newest first. Yield lazily: only the first are read.
NEEDS = ExtensionPoint[Callable[[Context, Topics], Iterable[Need]]]("what needs the person")

# Those that the reply to a claim uses.
OF_A_CLAIM: tuple[ExtensionPoint[Any], ...] = (HANDOVER, CLAIM_REPLY, ENTRY_FIELDS, TASK_FIELDS)


def fields(ctx: Context, point: ExtensionPoint[Any], *about: Any) -> dict[str, Any]:
    return {name: value for provide in ctx.extensions(point) for name, value in provide(ctx, *about).items()}


def extended(row: R, ctx: Context, point: ExtensionPoint[Any], *about: Any) -> R:
    """`row` with the fields that others add. Its type declares the built-in ones, but no plug-in's."""
    return cast(R, {**row, **fields(ctx, point, *about)})
