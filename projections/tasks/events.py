"""What can happen to a task, and the state that each event leaves it in."""

from typing import Any, Literal, NotRequired, TypedDict, get_args

from tallyboard.kernel import EventType
from tallyboard.projections.leases import Terms

State = Literal["claimed", "review", "failed", "ready", "blocked", "done", "cancelled"]
# In the order that lists show them: what is in flight or needs somebody comes first.
STATES: tuple[State, ...] = get_args(State)
FINISHED: tuple[State, ...] = ("done", "failed", "cancelled")


class Git(TypedDict, total=False):
    worktree: str
    branch: str
    commit: str
    host: str


class About(TypedDict):
    id: str


class PlanFields(TypedDict, total=False):
    """Absent fields are empty in `task.added`, and unchanged in `task.edited`."""

    priority: int
    after: list[str]
    assignee: str | None
    labels: list[str]
    paths: list[str]
    artifact: str


class Added(About, PlanFields):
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
    # How long the call had been parked.
    waited_ms: NotRequired[int]
    git: NotRequired[Git]


class Progressed(About):
    fence: int


class Released(About, total=False):
    """`fence` is absent when a review, not a holder, ends the task."""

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


class Expired(About):
    fence: int
    holder: str
    spent: int
    # Won while parked and never confirmed, so it costs nothing.
    lapsed: NotRequired[bool]


class Late(Released):
    outcome: str


class Ended(About):
    # Whose claim it ends.
    holder: NotRequired[str]


class Reopened(Ended):
    spent: int


ADDED = EventType[Added]("task.added")
EDITED = EventType[Edited]("task.edited")
LINKED = EventType[Linked]("task.linked", wakes=False)
READY = EventType[About]("task.ready", guarded=False)
BLOCKED = EventType[About]("task.blocked", guarded=False)
DELAY_PASSED = EventType[About]("task.delay_passed", wakes=False)
CLAIMED = EventType[Claimed]("task.claimed")
PROGRESSED = EventType[Progressed]("task.progressed")
DONE = EventType[Released]("task.done")
SUBMITTED = EventType[Released]("task.submitted")
ATTEMPT_FAILED = EventType[Released]("task.attempt_failed")
# Reported as done, while something that it waits for is not.
DEFERRED = EventType[Released]("task.deferred")
RETURNED = EventType[Released]("task.returned")
PARKED = EventType[Released]("task.parked")
EXPIRED = EventType[Expired]("task.expired")
REPORTED_LATE = EventType[Late]("task.reported_late", wakes=False)
FAILED = EventType[About]("task.failed", guarded=False)
CANCELLED = EventType[Ended]("task.cancelled")
REOPENED = EventType[Reopened]("task.reopened")

# Whatever puts a task back leaves it blocked. In the same transaction the readiness policy then
# makes it ready or failed, so those two states are each entered by one event only.
LIFE_CYCLE: dict[EventType[Any], tuple[tuple[State, ...], State]] = {
    READY: (("blocked",), "ready"),
    BLOCKED: (("ready",), "blocked"),
    CLAIMED: (("ready", "failed"), "claimed"),
    DONE: (("claimed", "review"), "done"),
    SUBMITTED: (("claimed",), "review"),
    DEFERRED: (("claimed", "review"), "blocked"),
    ATTEMPT_FAILED: (("claimed",), "blocked"),
    RETURNED: (("claimed",), "blocked"),
    PARKED: (("claimed",), "blocked"),
    EXPIRED: (("claimed",), "blocked"),
    FAILED: (("blocked",), "failed"),
    CANCELLED: (("blocked", "ready", "claimed", "review", "failed"), "cancelled"),
    REOPENED: (("blocked", "claimed", "review", "done", "failed", "cancelled"), "blocked"),
}

# How each release ends its attempt, in the words of `release_task` where it has one.
OUTCOMES: dict[EventType[Released], str] = {
    DONE: "done",
    SUBMITTED: "done",
    DEFERRED: "deferred",
    ATTEMPT_FAILED: "failed",
    RETURNED: "returned",
    PARKED: "blocked",
}
