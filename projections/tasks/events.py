"""What can happen to a task, and the state that each event leaves it in."""

from collections.abc import Mapping
from typing import Any, Literal, NotRequired, TypedDict, get_args

from tallyboard.kernel import EventType, listing
from tallyboard.projections.leases import Terms

State = Literal["claimed", "review", "landing", "failed", "ready", "blocked", "done", "cancelled"]
# In the order that lists show them: what is in flight or needs somebody comes first.
STATES: tuple[State, ...] = get_args(State)
FINISHED: tuple[State, ...] = ("done", "failed", "cancelled")
# Its holder has released it as done, and that stands so far.
HANDED_IN: tuple[State, ...] = ("review", "landing", "done")


class Git(TypedDict, total=False):
    worktree: str
    branch: str
    commit: str
    host: str
    # Of a release that was to land: it brings nothing.
    unchanged: bool


class About(TypedDict):
    id: str


class PlanFields(TypedDict, total=False):
    """Absent fields are empty in `task.added`, and unchanged in `task.edited`."""

    priority: int
    after: list[str]
    assignee: str | None
    labels: list[str]
    paths: list[str]
    # Names that task code gives no meaning.
    gates: list[str]
    artifact: str


class Added(About, PlanFields):
    # Of an imported task: a hash of its plan's name.
    plan: NotRequired[str]
    max_attempts: int
    parent: NotRequired[str]
    # Only addresses. The event's text has the other inputs, which belong at these positions.
    inputs: NotRequired[list[str]]
    inputs_in_text: NotRequired[list[int]]
    review: NotRequired[bool]
    not_before_ms: NotRequired[int]


class Edited(About, PlanFields):
    # Which of title and body the event's text replaces.
    rewrites: NotRequired[list[str]]
    parent: NotRequired[str | None]
    # As in `task.added`. Either replaces all inputs.
    inputs: NotRequired[list[str]]
    inputs_in_text: NotRequired[list[int]]
    review: NotRequired[bool]
    max_attempts: NotRequired[int]
    not_before_ms: NotRequired[int | None]


class Answered(About, total=False):
    """A planner's word to all later holders. The text has the `note`, unless it is a `message`."""

    # The positions of the event that parked the task, of the reply that answers, and of the mail that asked.
    parked: int
    message: int
    reply_to: int


class Linked(About, total=False):
    """Completes the event before it, with the whole of each list that names things in other topics."""

    after: list[str]
    inputs: list[str]
    results: list[str]
    fence: int


class Claimed(About, Terms):
    attempt: int
    # Taken up again by the holder that let it expire, who gets that attempt back.
    resumed: NotRequired[bool]
    # How long the call had waited.
    waited_ms: NotRequired[int]
    # What the call had asked for, which holds for the next task too.
    in_topic: NotRequired[str]
    with_labels: NotRequired[list[str]]
    git: NotRequired[Git]


class Progressed(About):
    fence: int


class Released(About, total=False):
    """`fence` is absent when a review or a landing, not a holder, ends the task.

    So it is when a person calls a ready task done, which counts as an attempt of theirs.
    """

    fence: int
    # Only addresses, as with `inputs`.
    results: list[str]
    results_in_text: list[int]
    git: Git
    # Attempts spent, where this spends one.
    spent: int
    not_before_ms: int
    # The holder's automatic claims pass over the task until then.
    skip_until_ms: int
    # How often the task has now been returned, or returned to wait, where this counts as such.
    returns: int
    waits: int
    by_hand: bool


class Expired(About):
    fence: int
    holder: str
    spent: int
    # Won by a waiting call and never confirmed, so it costs nothing.
    lapsed: NotRequired[bool]


class Late(Released):
    outcome: str


class Ended(About):
    # Whose claim it ends.
    holder: NotRequired[str]


class Reopened(Ended):
    spent: int
    # Of a review that rejects the work: how many count against the task now.
    rejections: NotRequired[int]


def claimed(task_id: str, attempt: int, terms: Terms) -> Claimed:
    # mypy fears that `terms` is of a subtype with other keys.
    return Claimed(id=task_id, attempt=attempt, **terms)  # type: ignore[typeddict-item]


def _value(value: Any) -> str:
    return "none" if value in (None, []) else listing(value) if isinstance(value, list) else str(value)


def _with(data: Mapping[str, object], *names: str) -> str:
    shown = [f"{name} {_value(data[name])}" for name in names if data.get(name)]
    return f" ({'; '.join(shown)})" if shown else ""


def _taken(data: Ended) -> str:
    return f", taking it from {data['holder']}" if "holder" in data else ""


def _describe_edit(data: Edited) -> str:
    changes = [f"the {name}" for name in data.get("rewrites", ())]
    plain = ("priority", "after", "assignee", "labels", "paths", "gates", "parent", "inputs", "max_attempts")
    changes += [f"{name} to {_value(data.get(name))}" for name in plain if name in data]
    if "review" in data:
        changes.append(f"review to {'on' if data['review'] else 'off'}")
    if "not_before_ms" in data:
        changes.append("the delay to none" if data["not_before_ms"] is None else "the delay")
    return f"changed {', '.join(changes)}"


def _describe_answer(data: Answered) -> str:
    how = f" with m{data['message']}" if "message" in data else ""
    return f"{'answered' if 'parked' in data else 'left a note on'} {data['id']}{how}"


def _describe_done(data: Released) -> str:
    if "fence" in data:
        return f"finished {data['id']}" + _with(data, "results")
    return f"{'marked' if data.get('by_hand') else 'accepted'} {data['id']} as done"


def _describe_deferral(data: Released) -> str:
    if "fence" in data:
        return f"reported {data['id']} done ahead of its prerequisites, so it waits"
    return f"took {data['id']} back, to wait for its prerequisites"


def _describe_expiry(data: Expired) -> str:
    why = "was never confirmed" if data.get("lapsed") else "had run out"
    return f"took {data['id']} from {data['holder']}, whose claim {why}"


ADDED = EventType[Added](
    "task.added",
    describe=lambda d: (
        f"added {d['id']}" + _with(d, "after", "parent", "assignee", "inputs", "paths", "gates")
    ),
)
EDITED = EventType[Edited]("task.edited", describe=_describe_edit)
LINKED = EventType[Linked](
    "task.linked",
    wakes=False,
    describe=lambda d: f"linked {d['id']} to other topics" + _with(d, "after", "inputs", "results"),
)
READY = EventType[About]("task.ready", guarded=False, describe=lambda d: f"made {d['id']} ready")
BLOCKED = EventType[About]("task.blocked", guarded=False, describe=lambda d: f"blocked {d['id']} again")
DELAY_PASSED = EventType[About](
    "task.delay_passed", wakes=False, describe=lambda d: f"ended the delay of {d['id']}"
)
CLAIMED = EventType[Claimed](
    "task.claimed",
    describe=lambda d: (
        f"{'resumed' if d.get('resumed') else 'claimed'} {d['id']}" + _with(d, "attempt", "fence")
    ),
)
PROGRESSED = EventType[Progressed]("task.progressed", describe=lambda d: f"noted progress on {d['id']}")
ANSWERED = EventType[Answered]("task.answered", describe=_describe_answer)
DONE = EventType[Released]("task.done", describe=_describe_done)
SUBMITTED = EventType[Released](
    "task.submitted", describe=lambda d: f"sent {d['id']} to review" + _with(d, "results")
)
QUEUED = EventType[Released](
    "task.queued", describe=lambda d: f"queued {d['id']} to land" + _with(d, "results")
)
ATTEMPT_FAILED = EventType[Released](
    "task.attempt_failed",
    describe=lambda d: f"failed at {d['id']}" if "fence" in d else f"sent {d['id']} back",
)
# Reported as done, while something that it waits for is not.
DEFERRED = EventType[Released]("task.deferred", describe=_describe_deferral)
RETURNED = EventType[Released](
    "task.returned", describe=lambda d: f"returned {d['id']}" + ", for later" * ("not_before_ms" in d)
)
PARKED = EventType[Released]("task.parked", describe=lambda d: f"parked {d['id']} for a planner")
# Parked by a rule, not by its holder. The text has the `reason`.
SET_ASIDE = EventType[About](
    "task.set_aside", guarded=False, describe=lambda d: f"parked {d['id']} for the person"
)
EXPIRED = EventType[Expired]("task.expired", describe=_describe_expiry)
REPORTED_LATE = EventType[Late](
    "task.reported_late",
    wakes=False,
    describe=lambda d: f"reported {d['outcome']} after losing the claim on {d['id']}",
)
FAILED = EventType[About](
    "task.failed", guarded=False, describe=lambda d: f"used up the last attempt at {d['id']}"
)
CANCELLED = EventType[Ended]("task.cancelled", describe=lambda d: f"cancelled {d['id']}" + _taken(d))
REOPENED = EventType[Reopened]("task.reopened", describe=lambda d: f"reopened {d['id']}" + _taken(d))

# Whatever puts a task back leaves it blocked. In the same transaction the readiness policy then
# makes it ready or failed, so those two states are each entered by one event only.
LIFE_CYCLE: dict[EventType[Any], tuple[tuple[State, ...], State]] = {
    READY: (("blocked",), "ready"),
    BLOCKED: (("ready",), "blocked"),
    CLAIMED: (("ready", "failed"), "claimed"),
    DONE: (("ready", "claimed", "review", "landing"), "done"),
    SUBMITTED: (("claimed",), "review"),
    QUEUED: (("claimed", "review"), "landing"),
    DEFERRED: (("claimed", "review", "landing"), "blocked"),
    ATTEMPT_FAILED: (("claimed", "landing"), "blocked"),
    RETURNED: (("claimed",), "blocked"),
    PARKED: (("claimed",), "blocked"),
    SET_ASIDE: (("blocked", "ready"), "blocked"),
    EXPIRED: (("claimed",), "blocked"),
    FAILED: (("blocked",), "failed"),
    CANCELLED: (("blocked", "ready", "claimed", "review", "landing", "failed"), "cancelled"),
    REOPENED: (("blocked", "claimed", "review", "landing", "done", "failed", "cancelled"), "blocked"),
}

# How each release ends its attempt, in the words of `release_task` where it has one.
OUTCOMES: dict[EventType[Released], str] = {
    DONE: "done",
    SUBMITTED: "done",
    QUEUED: "done",
    DEFERRED: "deferred",
    ATTEMPT_FAILED: "failed",
    RETURNED: "returned",
    PARKED: "blocked",
}
