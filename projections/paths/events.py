"""What can happen to a path claim."""

from collections.abc import Mapping
from typing import Any, Literal, NotRequired, TypedDict, cast

from tallyboard.kernel import EventType
from tallyboard.projections.leases import Terms

# Not `path`, which in an event's `about` is followed by a file's name.
KIND = "paths"


class Site(TypedDict, total=False):
    """Where the holder works. A claim binds every host and branch all the same."""

    host: str
    branch: str


class Claimed(TypedDict):
    """Its text has the `reason`. The paths have a lease of their own, or are held under a `task`'s."""

    holder: str
    paths: list[str]
    shared: NotRequired[bool]
    terms: NotRequired[Terms]
    task: NotRequired[str]
    fence: NotRequired[int]
    # For a hand-over: the event whose text has the reason.
    reason_seq: NotRequired[int]
    # The waiters that this claim got ahead of.
    passed: NotRequired[list[str]]
    site: NotRequired[Site]


class Released(TypedDict):
    holder: str
    fence: int
    paths: list[str]
    why: Literal["released", "expired", "forced", "task"]


class Queued(TypedDict):
    """Its text has the `reason`. A waiter that asks again keeps its `ticket`."""

    paths: list[str]
    shared: bool
    ticket: int
    deadline_ms: int
    # The terms that it is to get.
    ttl_ms: int
    kept: bool
    site: NotRequired[Site]


class Waiter(TypedDict):
    agent: str


CLAIMED = EventType[Claimed]("paths.claimed")
# What follows from one agent's release must not be able to fail it.
HANDED_OVER = EventType[Claimed]("paths.handed_over", guarded=False)
RELEASED = EventType[Released]("paths.released", guarded=False)
QUEUED = EventType[Queued]("paths.queued", wakes=False)
LEFT_QUEUE = EventType[Waiter]("paths.left_queue", guarded=False)
LOSS_SEEN = EventType[Waiter]("paths.loss_seen", wakes=False, guarded=False)


def site(facts: Mapping[str, Any]) -> Site:
    return cast(Site, {name: facts[name] for name in ("host", "branch") if name in facts})


def resource(fence: int) -> str:
    """One lease serves all the paths of one call."""
    return f"{KIND}:{fence}"
