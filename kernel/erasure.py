"""Erasing free text while the chain stays whole, and the list of artifacts that events own."""

import logging
from collections.abc import Iterable, Iterator
from typing import Any, TypedDict

from tallyboard.kernel import journal, limits, receipts
from tallyboard.kernel.artifacts import Swept
from tallyboard.kernel.event import AUDITORS, Event, EventType
from tallyboard.kernel.protocols import Decision, Projection
from tallyboard.kernel.refusal import Refusal
from tallyboard.kernel.rules import Context
from tallyboard.kernel.storage import Db, Store, Table, View

log = logging.getLogger("tallyboard")


class Erased(TypedDict):
    seqs: list[int]


# The event that records an erasure.
ERASED = EventType[Erased](
    "content.erased", describe=lambda d: f"erased the text of {len(d['seqs'])} event(s)"
)

# Set with the event, and cleared once the bytes have left the files.
PENDING = "erasing"
# The same mark, while only a reader is in the way. Later tries then leave writes on their way alone.
_SWEPT_FOR = "swept for"
# An artifact is written before its event, so a young one without an event may still get it.
_ORPHAN_AGE_S = 3600
# Below zero, since a bucket's clock may be ahead of this one.
_ANY_AGE_S = -3600
# Kept for good, since a frozen process may go on at any time.
_SWEPT = "swept {}"


def erase(ctx: Context, seqs: Iterable[int], reason: str) -> Decision[list[int]]:
    wanted: set[int] = set()
    for seq in seqs:
        event = journal.event(ctx.view, seq)
        if event is None:
            raise Refusal("not_found", f"There is no event {seq}. `tallyboard events` lists them.")
        if event.text is None and not event.erased:
            raise Refusal("invalid", f"Event {seq} ({event.type}) has no free text. Name one that has.")
        if event.text is not None:
            wanted.add(seq)
            receipt = receipts.covering(ctx.view, seq)
            if receipt is not None and journal.text(ctx.view, receipt) is not None:
                wanted.add(receipt)
    if wanted:
        yield ERASED({"seqs": sorted(wanted)}, audience=AUDITORS, text={"reason": reason})
    return sorted(wanted)


def pending(view: View) -> bool:
    return journal.meta(view, PENDING) is not None


def finish(store: Store) -> bool:
    """Remove erased bytes from the files. False leaves the work to a later try, by any process."""
    with store.reading() as view:
        mark = journal.meta(view, PENDING)
        if mark is None:
            return True
        is_swept = journal.meta(view, _SWEPT_FOR) == mark
        erased = view.all("SELECT id, seq FROM artifacts WHERE erased = 1")
        doomed = [artifact for artifact, seq in erased if not journal.has_text(view, seq)]
    for artifact in doomed:
        store.artifacts.delete(artifact)
    if not is_swept:
        # A try that crashed before its event was written has left a copy of what its retry stored.
        _sweep(store, _ANY_AGE_S, must=bool(doomed))
    scrubbed = store.scrub()
    if scrubbed or not is_swept:
        with store.writing(limits.LOCK_WAIT_S) as db:
            if journal.meta(db, PENDING) == mark:
                journal.set_meta(db, PENDING, None if scrubbed else mark)
                journal.set_meta(db, _SWEPT_FOR, None if scrubbed else mark)
    return scrubbed


def sweep(store: Store) -> None:
    """Delete artifacts whose command crashed before its event was written."""
    _sweep(store, _ORPHAN_AGE_S, must=False)


def _sweep(store: Store, age_s: int, must: bool) -> None:
    old: list[str] = []
    try:
        old.extend(store.artifacts.older_than(age_s))
    except Refusal as refusal:
        if must:
            raise
        log.info("cannot list every artifact: %s", refusal)
    with store.reading() as view:
        orphans, head = unowned(view, old), journal.head(view).seq
    if not orphans:
        return
    # A projection may be damaged, and no rebuild would bring a deleted artifact back.
    for event in journal.scan(store, 0, head, [b'"artifact":']):
        orphans.discard(event.data.get("artifact", ""))
    # Noted under the lock, so that a command which is still on its way cannot take one of them.
    with store.writing(limits.LOCK_WAIT_S) as db:
        for artifact in (orphans := unowned(db, orphans)):
            journal.set_meta(db, _SWEPT.format(artifact), "yes")
    for artifact in orphans:
        store.artifacts.delete(artifact)


def unowned(view: View, artifacts: Iterable[str]) -> set[str]:
    return {name for name in artifacts if not view.one("SELECT 1 FROM artifacts WHERE id = ?", name)}


def require_unswept(view: View, artifact: str) -> None:
    if journal.meta(view, _SWEPT.format(artifact)):
        raise Swept


def record_artifact(db: Db, event: Event[Any]) -> None:
    db.run("INSERT INTO artifacts VALUES (?, ?, 0)", event.data["artifact"], event.seq)


def _erased(db: Db, event: Event[Erased]) -> None:
    for seq in event.data["seqs"]:
        journal.blank_text(db, seq)
        db.run("UPDATE artifacts SET erased = 1 WHERE seq = ?", seq)
    journal.set_meta(db, PENDING, str(event.seq))


def _dump(view: View) -> Iterator[dict[str, Any]]:
    for artifact, seq, erased in view.stream("SELECT id, seq, erased FROM artifacts ORDER BY seq"):
        yield {"id": artifact, "seq": seq, "erased": bool(erased)}


PROJECTION = Projection(
    name="artifacts",
    version=1,
    tables=(Table("artifacts", "id TEXT, seq INTEGER NOT NULL, erased INTEGER NOT NULL", "id", ("(seq)",)),),
    apply={ERASED: _erased},
    dump=_dump,
)
