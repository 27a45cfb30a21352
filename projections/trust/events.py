"""What bears on trust. A version is `[uri, number]`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Literal, NotRequired, TypedDict

from tallyboard.kernel import EventType, listing
from tallyboard.projections.entries.events import addresses

Vote = Literal["endorse", "contest", "withdraw"]
Key = tuple[str, int]
# A version for a doubt to reach, and the last of its heirs that has been queued: `["", 0]` at first.
Step = tuple[str, int, str, int]


class Voted(TypedDict):
    """Its text has any `reason` and `evidence`. It replaces the voter's earlier vote."""

    uri: str
    version: int
    # A grant, or without one a name.
    voter: str
    vote: Vote
    weight: int
    # The voter had no token, and its process had also called as an author.
    same_process: NotRequired[bool]


class Settled(TypedDict):
    uri: str
    version: int
    voter: str
    verdict: Literal["verified", "refuted"] | None
    same_process: NotRequired[bool]


class Scored(TypedDict):
    """Replaces what `subject` has added to agents' records: for each agent, whether it was right."""

    subject: str
    outcomes: list[tuple[str, bool]]


class Doubted(TypedDict):
    root: Key
    versions: list[Key]


class Root(TypedDict):
    root: Key


class Deferred(Root):
    """What is left of a spread."""

    # Steps of earlier events that are now taken.
    taken: list[Step]
    # For the next batch.
    queued: list[Step]
    # Until the version has fewer doubts, or the root is refuted.
    parked: list[Step]


class Told(Root):
    agents: list[str]


class Versions(TypedDict):
    versions: list[Key]


class Pinned(TypedDict):
    uri: str
    pinned: bool


VOTE_VERBS = {"endorse": "endorsed", "contest": "contested", "withdraw": "withdrew the vote on"}


def same_process(data: Mapping[str, object]) -> str:
    return ", from the same process as its author" * ("same_process" in data)


VOTED = EventType[Voted](
    "trust.voted", describe=lambda d: f"{VOTE_VERBS[d['vote']]} {d['uri']}@{d['version']}" + same_process(d)
)
SETTLED = EventType[Settled](
    "trust.settled",
    describe=lambda d: (
        f"{d['verdict'] or 'withdrew the verdict on'} {d['uri']}@{d['version']}" + same_process(d)
    ),
)
SCORED = EventType[Scored](
    "trust.scored",
    wakes=False,
    guarded=False,
    describe=lambda d: f"updated the records of {len(d['outcomes'])} agent(s) for {d['subject']}",
)
DOUBTED = EventType[Doubted](
    "trust.doubted",
    guarded=False,
    describe=lambda d: f"put {addresses(d['versions'])} in doubt, through {addresses([d['root']])}",
)
RESTORED = EventType[Root](
    "trust.restored",
    guarded=False,
    describe=lambda d: f"lifted the doubt that came from {addresses([d['root']])}",
)
DEFERRED = EventType[Deferred](
    "trust.deferred",
    wakes=False,
    guarded=False,
    describe=lambda d: f"noted how far the doubt from {addresses([d['root']])} has spread",
)
TOLD = EventType[Told](
    "trust.told",
    wakes=False,
    guarded=False,
    describe=lambda d: f"told {listing(d['agents'])} of the doubt from {addresses([d['root']])}",
)

WENT_STALE = EventType[Versions](
    "entry.went_stale", describe=lambda d: f"marked {addresses(d['versions'])} stale"
)
# Still depended on at the end of its lifetime, and so given another.
SPARED = EventType[Versions](
    "entry.spared", wakes=False, describe=lambda d: f"spared {addresses(d['versions'])}, as still depended on"
)
ARCHIVED = EventType[Versions]("entry.archived", describe=lambda d: f"archived {addresses(d['versions'])}")
PINNED = EventType[Pinned](
    "entry.pinned", describe=lambda d: f"{'pinned' if d['pinned'] else 'unpinned'} {d['uri']}"
)

_PER_EVENT = 1000


def topic_of(version: Key) -> str:
    return version[0].partition("/")[0]


def by_topic(versions: Iterable[Key]) -> Iterator[tuple[str, list[Key]]]:
    """Many versions, in batches of a bounded size that each keep to one topic, as an event must."""
    found = defaultdict(list)
    for version in versions:
        found[topic_of(version)].append(version)
    for topic, some in found.items():
        for first in range(0, len(some), _PER_EVENT):
            yield topic, some[first : first + _PER_EVENT]
