"""Threads: their state, who is in them, and how much has been said."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple, NotRequired, TypedDict

from tallyboard.kernel import Db, Event, EventType, Projection, Table, View
from tallyboard.projections.mail import events as mail

State = Literal["pending", "active", "paused", "closed"]


class Moved(TypedDict):
    thread: str
    # On resuming: agents of another board, whose turns only their own operator gives back.
    kept: NotRequired[list[str]]


class Renewed(TypedDict):
    thread: str
    agents: list[str]


CONFIRMED = EventType[Moved]("thread.confirmed", guarded=False, describe=lambda d: f"confirmed {d['thread']}")
PAUSED = EventType[Moved](
    "thread.paused", guarded=False, describe=lambda d: f"reached the limit of {d['thread']}"
)
RESUMED = EventType[Moved]("thread.resumed", describe=lambda d: f"resumed {d['thread']}")
CLOSED = EventType[Moved]("thread.closed", guarded=False, describe=lambda d: f"closed {d['thread']}")
RENEWED = EventType[Renewed](
    "mail.turns_renewed", guarded=False, describe=lambda d: f"gave its agents new turns in {d['thread']}"
)

# A governed thread begins pending, and any other active.
LIFE_CYCLE: dict[EventType[Any], tuple[tuple[State, ...], State]] = {
    CONFIRMED: (("pending",), "active"),
    PAUSED: (("active",), "paused"),
    RESUMED: (("pending", "paused"), "active"),
    CLOSED: (("pending", "active", "paused"), "closed"),
}

_OPERATOR = "operator"


class Thread(NamedTuple):
    id: str
    state: State
    # Of its first message, whose text has the subject and any charter.
    seq: int
    opener: str
    # Messages for each participant. None unless it is governed.
    turns: int | None
    messages: int
    # Agents' messages since the operator's last word.
    unattended: int
    last_seq: int


class Member(NamedTuple):
    agent: str
    # Reached only by Bcc so far.
    hidden: int
    # Named when a governed thread was opened.
    participant: int
    # Since it was opened, or last resumed.
    said: int


_SELECT = f"SELECT {', '.join(Thread._fields)} FROM threads"


def find(view: View, thread_id: str) -> Thread | None:
    row = view.one(f"{_SELECT} WHERE id = ?", thread_id)
    return Thread(*row) if row else None


def get(view: View, thread_id: str) -> Thread:
    """For an id that the board itself supplied."""
    found = find(view, thread_id)
    if found is None:
        raise LookupError(f"no thread {thread_id}")
    return found


def newest(view: View, member: str | None = None) -> list[Thread]:
    where = "WHERE id IN (SELECT thread FROM thread_members WHERE agent = ?)" if member else ""
    rows = view.all(f"{_SELECT} {where} ORDER BY last_seq DESC", *filter(None, [member]))
    return [Thread(*row) for row in rows]


def page(
    view: View, member: str | None, state: State | None, offset: int, limit: int
) -> tuple[list[Thread], int]:
    """Of one member's threads, or of all: the latest to be written in first, and how many there are."""
    conditions = {
        "state = ?": state,
        "EXISTS (SELECT 1 FROM thread_members m WHERE m.thread = threads.id AND m.agent = ?)": member,
    }
    given = {sql: value for sql, value in conditions.items() if value is not None}
    where = f"WHERE {' AND '.join(given) or '1 = 1'}"
    rows = view.all(
        f"{_SELECT} {where} ORDER BY last_seq DESC LIMIT ? OFFSET ?", *given.values(), limit, offset
    )
    total = view.all(f"SELECT count(*) FROM threads {where}", *given.values())[0][0]
    return [Thread(*row) for row in rows], int(total)


def count_paused(view: View) -> int:
    return int(view.all("SELECT count(*) FROM threads WHERE state = 'paused'")[0][0])


def members(view: View, thread_id: str) -> dict[str, Member]:
    sql = f"SELECT {', '.join(Member._fields)} FROM thread_members WHERE thread = ? ORDER BY agent"
    return {row[0]: Member(*row) for row in view.all(sql, thread_id)}


def _admit(db: Db, thread: str, agents: list[str], hidden: bool, participants: bool = False) -> None:
    db.many(
        """INSERT INTO thread_members VALUES (?, ?, ?, ?, 0)
        ON CONFLICT (thread, agent) DO UPDATE SET hidden = thread_members.hidden * excluded.hidden""",
        [(thread, agent, int(hidden), int(participants and agent != _OPERATOR)) for agent in agents],
    )


def _sent(db: Db, event: Event[mail.Sent]) -> None:
    data, thread = event.data, event.data["thread"]
    db.run(
        "INSERT INTO threads VALUES (?, ?, ?, ?, ?, 0, 0, 0) ON CONFLICT (id) DO NOTHING",
        *(thread, "pending" if "turns" in data else "active", event.seq, event.actor, data.get("turns")),
    )
    unattended = "0" if event.actor == _OPERATOR else "unattended + 1"
    sql = f"UPDATE threads SET messages = messages + 1, unattended = {unattended}, last_seq = ? WHERE id = ?"
    db.run(sql, event.seq, thread)
    parties = list(dict.fromkeys((event.actor, *data["recipients"])))
    if "observers" in data:
        _admit(db, thread, data["observers"], hidden=False)
    _admit(db, thread, parties, hidden=data.get("aside", False), participants="turns" in data)
    db.run("UPDATE thread_members SET said = said + 1 WHERE thread = ? AND agent = ?", thread, event.actor)


def _copied(db: Db, event: Event[mail.Copied]) -> None:
    _admit(db, event.data["thread"], [event.data["to"]], hidden=True)


def _bounced(db: Db, event: Event[mail.Bounced]) -> None:
    sql = "DELETE FROM thread_members WHERE thread = ? AND agent = ? AND participant = 0"
    db.many(sql, [(event.data["thread"], agent) for agent in event.data["unknown"]])


def _moved(db: Db, event: Event[Moved]) -> None:
    thread = get(db, event.data["thread"])
    kind = next(kind for kind in LIFE_CYCLE if kind.name == event.type)
    sources, target = LIFE_CYCLE[kind]
    if thread.state not in sources:
        raise ValueError(f"{event.type} cannot happen to a thread that is {thread.state}")
    db.run("UPDATE threads SET state = ? WHERE id = ?", target, thread.id)
    if kind is RESUMED:
        db.run("UPDATE threads SET unattended = 0 WHERE id = ?", thread.id)
        _renew(db, thread.id, members(db, thread.id).keys() - event.data.get("kept", ()))


def _renew(db: Db, thread: str, agents: Iterable[str]) -> None:
    sql = "UPDATE thread_members SET said = 0 WHERE thread = ? AND agent = ?"
    db.many(sql, [(thread, agent) for agent in sorted(agents)])


def _renewed(db: Db, event: Event[Renewed]) -> None:
    _renew(db, event.data["thread"], event.data["agents"])


def _dump(view: View) -> Iterator[dict[str, Any]]:
    for thread in map(Thread._make, view.stream(f"{_SELECT} ORDER BY seq")):
        said = [
            {
                "agent": one.agent,
                "hidden": bool(one.hidden),
                "participant": bool(one.participant),
                "said": one.said,
            }
            for one in members(view, thread.id).values()
        ]
        yield thread._asdict() | {"members": said}


PROJECTION = Projection(
    name="threads",
    version=2,
    tables=(
        Table(
            "threads",
            """id TEXT, state TEXT NOT NULL, seq INTEGER NOT NULL, opener TEXT NOT NULL, turns INTEGER,
            messages INTEGER NOT NULL, unattended INTEGER NOT NULL, last_seq INTEGER NOT NULL""",
            key="id",
            indexes=("(state)",),
        ),
        Table(
            "thread_members",
            """thread TEXT, agent TEXT, hidden INTEGER NOT NULL, participant INTEGER NOT NULL,
            said INTEGER NOT NULL""",
            key="thread, agent",
        ),
    ),
    apply={
        mail.SENT: _sent,
        mail.COPIED: _copied,
        mail.BOUNCED: _bounced,
        RENEWED: _renewed,
        **dict.fromkeys(LIFE_CYCLE, _moved),
    },
    dump=_dump,
)
