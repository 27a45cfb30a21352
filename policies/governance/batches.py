"""Many entry versions, in events of a bounded size that each keep to one topic."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from tallyboard.projections.trust.events import Key

_PER_EVENT = 1000


def topic_of(version: Key) -> str:
    return version[0].partition("/")[0]


def by_topic(versions: Iterable[Key]) -> Iterator[tuple[str, list[Key]]]:
    found = defaultdict(list)
    for version in versions:
        found[topic_of(version)].append(version)
    for topic, some in found.items():
        for first in range(0, len(some), _PER_EVENT):
            yield topic, some[first : first + _PER_EVENT]
