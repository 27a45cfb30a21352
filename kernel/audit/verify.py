"""Verifying a board or an export, and comparing a board's projections with a replay."""

import sqlite3
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import zip_longest
from typing import Any, BinaryIO, NamedTuple

import orjson

from tallyboard.kernel import artifacts, chain, erasure, journal, schema
from tallyboard.kernel.audit.check import Anchor, ChainCheck, fault
from tallyboard.kernel.audit.export_reader import Exported, drain
from tallyboard.kernel.canonical import canonical
from tallyboard.kernel.chain import Record
from tallyboard.kernel.clock import system_clock
from tallyboard.kernel.event import Event
from tallyboard.kernel.refusal import Refusal, quote
from tallyboard.kernel.registry import load_rules
from tallyboard.kernel.replay import Progress, replay
from tallyboard.kernel.rules import Catalog, Rules
from tallyboard.kernel.storage import Connection, Store, View
from tallyboard.kernel.stores.sqlite.connection import SqliteConnection
from tallyboard.kernel.stores.sqlite.errors import on_scratch

Checked = Iterable[tuple[Record, dict[str, Any]]]


class Verified(NamedTuple):
    events: int
    cursor: str
    erased: int


def verify_export(
    file: BinaryIO,
    against: str | None = None,
    deep: Catalog | None = None,
    progress: Progress | None = None,
    anchors: Sequence[Anchor] = (),
) -> Verified:
    """With `deep`, also show that the export replays."""
    check = ChainCheck(against, anchors)
    checked = Exported(file, check)
    if deep is None:
        deque(checked, maxlen=0)
    else:
        with scratch(load_rules(deep)) as db:
            replay_checked(db, load_rules(deep), checked, check, 0, progress)
    return Verified(check.head.seq, check.head.cursor, check.erased)


def verify_board(
    store: Store,
    against: str | None = None,
    deep: Catalog | None = None,
    progress: Progress | None = None,
    anchors: Sequence[Anchor] = (),
) -> Verified:
    """With `deep`, also compare every row of every projection with a replay."""
    check = ChainCheck(against, anchors)
    with store.reading() as view:
        checked = _stored(view, store, check)
        if deep is None:
            deque(checked, maxlen=0)
        else:
            rules = schema.current_rules(view, deep)
            schema.refuse_if_newer(view, rules)
            rules.require_complete()
            total = view.all("SELECT coalesce(max(seq), 0) FROM journal")[0][0]
            with scratch(rules) as db:
                replay_checked(db, rules, checked, check, total, progress, view)
                _compare(store, view, db, rules)
    return Verified(check.head.seq, check.head.cursor, check.erased)


def replay_checked(
    db: Connection,
    rules: Rules,
    checked: Checked,
    check: ChainCheck,
    total: int,
    progress: Progress | None,
    source: Connection | None = None,
) -> None:
    """A well-chained journal can still be nonsense, since anyone can compute hashes.

    `source` is the transaction that the events are read from, if any.
    """

    def events() -> Iterator[Event[Any]]:
        return (chain.as_event(record, fields) for record, fields in checked)

    try:
        replay(db, rules, events(), total, progress)
    except Exception as error:
        failed = db.is_failure(error) or (source and source.is_failure(error))
        if failed or isinstance(error, Refusal | OSError | sqlite3.OperationalError):
            raise
        raise fault(check.head.seq, f"it cannot be applied ({type(error).__name__}: {error})") from error


def parsed(record: Record, check: ChainCheck) -> dict[str, Any]:
    """The fields of the stored record that `check` gets next."""
    try:
        fields = orjson.loads(record.body)
        if type(fields) is dict and canonical(fields) == record.body:
            return fields
    except ValueError:
        pass
    raise fault(check.head.seq + 1, "its bytes are not canonical JSON")


def read_artifact(
    store: Store, seq: int, artifact: artifacts.Artifact, keep: Callable[[str, Iterable[bytes]], None] = drain
) -> bool:
    """False if it has been erased since its event was read: no snapshot covers artifacts."""
    try:
        keep(artifact.id, artifacts.load(store.artifacts, artifact))
    except Refusal as refusal:
        if refusal.code != "damaged":
            raise
        with store.reading() as now:
            if journal.has_text(now, seq):
                raise fault(seq, "its artifact is missing or does not match its hash") from None
        return False
    return True


def _stored(view: View, store: Store, check: ChainCheck) -> Checked:
    for record in journal.records(view):
        yield record, check_stored(view, store, check, record)
    check_end(view, check)


def check_stored(view: View, store: Store, check: ChainCheck, record: Record) -> dict[str, Any]:
    """The next record of a board, with its text and artifact. Gives its fields."""
    seq, fields = record.seq, parsed(record, check)
    sha256 = check.feed(record, fields)
    if record.text is not None and not journal.text_is_sound(view, seq):
        raise fault(seq, "the hash that is stored beside its text is wrong")
    if sha256 is not None:
        read_artifact(store, seq, artifacts.Artifact(fields["data"]["artifact"], sha256))
    if fields["type"] == erasure.ERASED.name:
        for erased in fields["data"]["seqs"]:
            if journal.text(view, erased) is not None:
                raise fault(erased, f"its text is still there, although event {seq} erased it")
    return fields


def check_end(view: View, check: ChainCheck) -> None:
    check.finish()
    if stray := view.one("SELECT seq FROM texts WHERE seq > ? ORDER BY seq LIMIT 1", check.head.seq):
        raise fault(check.head.seq + 1, f"it is missing, although the text of event {stray[0]} is there")


@contextmanager
def scratch(rules: Rules) -> Iterator[Connection]:
    # With no name, SQLite keeps the database in a temporary file that nothing can outlive.
    with on_scratch(), closing(sqlite3.connect("", isolation_level=None, cached_statements=512)) as raw:
        raw.execute("PRAGMA journal_mode = OFF")
        raw.execute("BEGIN")
        db = SqliteConnection(raw, system_clock)
        journal.create(db)
        schema.create(db, rules)
        yield db


def _compare(store: Store, live: Connection, replayed: View, rules: Rules) -> None:
    if not schema.is_current(live, rules):
        raise Refusal("damaged", "The projections are missing or out of date. Run `tallyboard rebuild`.")
    store.inspect(live, [table for one in rules.projections for table in (*one.tables, *one.side_tables)])
    for projection in rules.projections:
        for table in projection.tables:
            sql = f"SELECT * FROM {table.name} ORDER BY {table.key}"
            for found, expected in zip_longest(live.stream(sql), replayed.stream(sql)):
                if found != expected:
                    raise Refusal(
                        "damaged",
                        f"The journal is sound, but the {projection.name} projection differs from a replay: "
                        f"table {table.name} has {quote(found, 300)} where the replay has "
                        f"{quote(expected, 300)}. Run `tallyboard rebuild`.",
                        {"projection": projection.name},
                    )
        if projection.find_damage and (damage := projection.find_damage(live)):
            raise Refusal(
                "damaged",
                f"The journal is sound, but {damage}. Run `tallyboard rebuild`.",
                {"projection": projection.name},
            )
