"""Retry keys: the same agent and key get the first outcome."""

import hashlib
from collections.abc import Iterator
from typing import Any, NamedTuple, TypedDict

from tallyboard.kernel import chain, journal
from tallyboard.kernel.event import Event, EventType
from tallyboard.kernel.protocols import Decision, Projection
from tallyboard.kernel.refusal import Refusal, quote
from tallyboard.kernel.rules import Context
from tallyboard.kernel.storage import Db, Table, View, scalar


class Issued(TypedDict):
    key_hash: str
    operation: str
    outcome: Any


ISSUED = EventType[Issued](
    "receipt.issued", wakes=False, guarded=False, describe=lambda d: f"got a receipt for {d['operation']}"
)


class Retry(NamedTuple):
    key: str
    # A hash of the arguments. It is kept as erasable text, since it could confirm a guess at them.
    fingerprint: str


def key_hash(key: str) -> str:
    """A key may be any text, and no guard sees it nor could it be erased."""
    return hashlib.sha256(key.encode()).hexdigest()[:32]


def receipt(ctx: Context, retry: Retry) -> int | None:
    """Its position, once the caller has used the key. No decision under that key ever runs again."""
    sql = "SELECT seq FROM receipts WHERE agent = ? AND key_hash = ?"
    seq: int | None = scalar(ctx.view, sql, ctx.agent, key_hash(retry.key))
    return seq


def once(ctx: Context, retry: Retry, decision: Decision[Any]) -> Decision[Any]:
    """Run `decision` unless this key has an outcome already. Outcomes are JSON without free text."""
    operation, seq = ctx.caller.operation, receipt(ctx, retry)
    if seq is None:
        outcome = yield from decision
        yield ISSUED(
            {"key_hash": key_hash(retry.key), "operation": operation, "outcome": outcome},
            audience=[ctx.agent],
            text={"fingerprint": retry.fingerprint},
        )
        return outcome
    first = journal.event(ctx.view, seq)
    if first is None:
        raise chain.damaged(f"Event {seq} is missing")
    differs = first.text is not None and first.text["fingerprint"] != retry.fingerprint
    if differs or first.data["operation"] != operation:
        raise Refusal(
            "invalid",
            f"Key {quote(retry.key)} was used for {first.data['operation']} with other arguments. "
            "Repeat that call exactly, or use a new key.",
        )
    return first.data["outcome"]


def covering(view: View, seq: int) -> int | None:
    """The receipt of the command that event `seq` belongs to."""
    row = view.one("SELECT seq, cmd FROM receipts WHERE seq >= ? ORDER BY seq LIMIT 1", seq)
    return row[0] if row is not None and row[1] <= seq else None


def _issued(db: Db, event: Event[Issued]) -> None:
    db.run(
        "INSERT INTO receipts VALUES (?, ?, ?, ?)", event.actor, event.data["key_hash"], event.seq, event.cmd
    )


def _dump(view: View) -> Iterator[dict[str, Any]]:
    for agent, hashed, seq in view.stream("SELECT agent, key_hash, seq FROM receipts ORDER BY seq"):
        yield {"agent": agent, "key_hash": hashed, "seq": seq}


PROJECTION = Projection(
    name="receipts",
    version=1,
    tables=(
        Table(
            "receipts",
            "agent TEXT, key_hash TEXT, seq INTEGER NOT NULL, cmd INTEGER NOT NULL",
            "agent, key_hash",
            indexes=("(seq)",),
        ),
    ),
    apply={ISSUED: _issued},
    dump=_dump,
)
