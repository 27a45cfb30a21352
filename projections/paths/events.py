"""What can happen to a path claim."""

from collections.abc import Mapping
from typing import Any, Literal, NotRequired, TypedDict

from tallyboard.kernel import EventType, listing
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


def _describe_claim(data: Claimed) -> str:
    task = f" with task {data['task']}" if "task" in data else ""
    return f"claimed {listing(data['paths'])}{' as shared' * data.get('shared', False)}{task}"


def _describe_release(data: Released) -> str:
    paths, holder = listing(data["paths"]), data["holder"]
    return {
        "released": f"released {paths}",
        "task": f"released {paths} with the task",
        "expired": f"took {paths} from {holder}, whose claim had run out",
        "forced": f"took {paths} from {holder} by force",
    }[data["why"]]


CLAIMED = EventType[Claimed]("paths.claimed", describe=_describe_claim)
# What follows from one agent's release must not be able to fail it.
HANDED_OVER = EventType[Claimed](
    "paths.handed_over",
    guarded=False,
    describe=lambda d: f"passed {listing(d['paths'])} to {d['holder']}, next in the queue",
)
RELEASED = EventType[Released]("paths.released", guarded=False, describe=_describe_release)
QUEUED = EventType[Queued](
    "paths.queued", wakes=False, describe=lambda d: f"queued for {listing(d['paths'])}"
)
LEFT_QUEUE = EventType[Waiter](
    "paths.left_queue", guarded=False, describe=lambda d: f"ended the wait of {d['agent']}"
)
LOSS_SEEN = EventType[Waiter](
    "paths.loss_seen",
    wakes=False,
    guarded=False,
    describe=lambda d: f"noted that {d['agent']} knows of the paths that it lost",
)


def site(facts: Mapping[str, Any]) -> Site:
    found = Site()
    if "host" in facts:
        found["host"] = facts["host"]
    if "branch" in facts:
        found["branch"] = facts["branch"]
    return found


def resource(fence: int) -> str:
    """One lease serves all the paths of one call."""
    return f"{KIND}:{fence}"
