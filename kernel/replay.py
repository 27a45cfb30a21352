"""The one way that events become projections, live and in every replay."""

from collections.abc import Callable, Iterable
from typing import Any

from tallyboard.kernel import erasure, journal, settings
from tallyboard.kernel.chain import FORMAT
from tallyboard.kernel.event import Event
from tallyboard.kernel.refusal import Refusal
from tallyboard.kernel.rules import Rules
from tallyboard.kernel.storage import Db

# Told how many events are done, and how many there are in all (0 if that is not known).
Progress = Callable[[int, int], None]

_REPORT_EVERY = 1000


def apply(db: Db, rules: Rules, event: Event[Any]) -> None:
    if "artifact" in event.data:
        erasure.record_artifact(db, event)
    kind = rules.types.get(event.type)
    # A later release may have given a type of its own the name of a plug-in's.
    if kind is None or (event.owner is not None and event.type in rules.built_in):
        return
    if event.v > kind.version:
        raise _from_the_future(f"Event {event.seq} is version {event.v} of {event.type}")
    if event.v < kind.version:
        if kind.upcast is None:
            raise TypeError(f"{event.type} has version {kind.version}, and no upcast for version {event.v}")
        event = event._replace(data=kind.upcast(event.v, event.data))
    # Text that is gone already was never shown to a projection, as in a rebuild.
    copied = (
        [seq for seq in event.data["seqs"] if journal.has_text(db, seq)] if kind is erasure.ERASED else ()
    )
    for handler in rules.handlers[event.type]:
        handler(db, event)
    for projection in rules.projections if copied else ():
        if projection.forget:
            projection.forget(db, copied)
            if projection.cache:
                projection.cache.forget(db)
    for cache in rules.caches[event.type]:
        cache.forget(db)


def replay(
    db: Db, rules: Rules, events: Iterable[Event[Any]], total: int = 0, progress: Progress | None = None
) -> None:
    """Apply a journal from where the projections stand. No policy runs, no clock is read."""
    running = {rules.owner_of(projection) for projection in rules.projections}
    seq = 0
    for event in events:
        seq = event.seq
        if event.type == settings.CREATED.name and event.data["format"] > FORMAT:
            raise _from_the_future(f"The journal has format {event.data['format']}")
        # The events of a plug-in that is not running are skipped. Any other would be lost.
        if event.type not in rules.types and (event.owner is None or event.owner in running):
            raise _from_the_future(f"Event {seq} has the unknown type {event.type}")
        apply(db, rules, event)
        if progress and seq % _REPORT_EVERY == 0:
            progress(seq, total)
    if progress:
        progress(seq, seq)


def _from_the_future(what: str) -> Refusal:
    return Refusal("unavailable", f"{what}, which only a newer Tallyboard understands. Upgrade this one.")
