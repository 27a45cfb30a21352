"""What events are indexed under. Each event of a story must have one of its subject's terms."""

from collections.abc import Iterable, Iterator
from typing import Any

from tallyboard.kernel import Event
from tallyboard.projections.paths import events as path_events
from tallyboard.projections.paths import keys
from tallyboard.projections.trust import events as trust_events

_NAMING_FIELDS = ("gate", "schedule", "thread", "peer")
# These can end what a story has under way, without naming its subject.
_QUEUE_TYPES = (path_events.QUEUED.name, path_events.LEFT_QUEUE.name)
_INDEXED_TYPES = (*_QUEUE_TYPES, trust_events.RESTORED.name)
# Paths that overlap under either rule do so under this one, and a board may change its rule.
_LOOSEST = keys.Rule(ignores_case=True)


def of_event(event: Event[Any]) -> Iterator[str]:
    """After a change here, raise the keeper's `VERSION`."""
    if event.about:
        yield event.about
    if event.type in _INDEXED_TYPES:
        yield event.type
    for field in _NAMING_FIELDS:
        if field in event.data:
            yield f"{field}:{event.data[field]}"
    yield from _addresses(event.data.values())
    for key in _LOOSEST.keys(paths_in(event)):
        yield f"at:{key}"
        yield from (f"in:{folder}" for folder in keys.above(key))


def of_entry(about: str, uri: str) -> list[str]:
    return [about, uri, trust_events.RESTORED.name]


def of_path(path: str) -> list[str]:
    key = _LOOSEST.key(path)
    return [f"in:{key}", *(f"at:{one}" for one in (key, *keys.above(key))), *_QUEUE_TYPES]


def paths_in(event: Event[Any]) -> Iterable[str]:
    if event.type.startswith("paths."):
        named: Iterable[str] = event.data.get("paths", ())
        return named
    if event.type == "call.refused" and event.about and event.about.startswith("path:"):
        return [event.about.removeprefix("path:")]
    return ()


def _addresses(values: Iterable[Any]) -> Iterator[str]:
    """Whatever could be one, with and without a version."""
    for value in values:
        if isinstance(value, list):
            yield from _addresses(value)
        elif isinstance(value, str) and "/" in value:
            yield value
            if "@" in value:
                yield value.rpartition("@")[0]
