"""The entry tables, and how each event changes them."""

from collections.abc import Iterator
from typing import Any

from tallyboard.kernel import Db, Event, Projection, Table, View, index_key, marks, read_text
from tallyboard.projections.entries import events, queries
from tallyboard.projections.entries.address import GOAL
from tallyboard.projections.entries.queries import Link, Version

_TABLES = (
    Table(
        "entries",
        """uri TEXT, topic TEXT NOT NULL, kind TEXT NOT NULL, version INTEGER NOT NULL, seq INTEGER NOT NULL,
        hidden INTEGER NOT NULL""",
        key="uri",
        indexes=("(hidden, seq)", "(kind, hidden, seq)", "(topic, kind, hidden, seq)"),
    ),
    # Of those that are not hidden.
    Table("entry_counts", "topic TEXT, kind TEXT, n INTEGER NOT NULL", "topic, kind"),
    Table(
        "entry_versions",
        """uri TEXT, version INTEGER, topic TEXT NOT NULL, seq INTEGER NOT NULL, author TEXT NOT NULL,
        owner TEXT, at INTEGER NOT NULL, base INTEGER NOT NULL, digest_seq INTEGER NOT NULL,
        bytes INTEGER NOT NULL, tokens INTEGER NOT NULL, chars INTEGER NOT NULL, artifact TEXT,
        encoding TEXT, from_file INTEGER NOT NULL""",
        key="uri, version",
    ),
    Table(
        "entry_links",
        """src TEXT, src_version INTEGER, rel TEXT, dst_key TEXT, dst_version INTEGER, dst TEXT NOT NULL,
        src_topic TEXT NOT NULL, dst_topic TEXT NOT NULL, seq INTEGER NOT NULL, author TEXT NOT NULL""",
        key="src, src_version, rel, dst_key, dst_version",
        indexes=("(dst, dst_version)",),
    ),
    Table(
        "entry_uses",
        "task TEXT, fence INTEGER, uri TEXT, version INTEGER",
        key="task, fence, uri, version",
        indexes=("(uri, version)",),
    ),
)


def hide(db: Db, uri: str, version: int, hidden: bool) -> None:
    """Take an entry out of lists, search and the brief, or put it back, if that is its current version."""
    sql = "SELECT topic, kind FROM entries WHERE uri = ? AND version = ? AND hidden <> ?"
    if row := db.one(sql, uri, version, int(hidden)):
        db.run("UPDATE entries SET hidden = ? WHERE uri = ?", int(hidden), uri)
        db.run("UPDATE entry_counts SET n = n + ? WHERE topic = ? AND kind = ?", -1 if hidden else 1, *row)


def _written(db: Db, event: Event[events.Written]) -> None:
    data = event.data
    uri, number = data["uri"], data["version"]
    topic, kind, _ = uri.split("/", 2)
    before = queries.get(db, uri, number - 1) if data["base"] < number else None
    version = Version(
        uri=uri,
        version=number,
        topic=topic,
        seq=event.seq,
        author=event.actor,
        owner=event.actor if before is None or before.owner == event.actor else None,
        at=event.at,
        base=data["base"],
        digest_seq=before.digest_seq if before and data.get("keeps_digest") else event.seq,
        bytes=data["bytes"] + (before.bytes if before else 0),
        tokens=data["tokens"] + (before.tokens if before else 0),
        chars=data["chars"],
        artifact=data.get("artifact"),
        encoding=data.get("encoding"),
        from_file=int(data.get("from_file", False)),
    )
    db.run(f"INSERT INTO entry_versions VALUES ({marks(len(version))})", *version)
    if number > 1:
        hide(db, uri, number - 1, hidden=False)
        db.run("UPDATE entries SET version = ?, seq = ? WHERE uri = ?", number, event.seq, uri)
        return
    if kind == "decision" or uri == GOAL:
        queries.BACKGROUND.forget(db)
    db.run("INSERT INTO entries VALUES (?, ?, ?, 1, ?, 0)", uri, topic, kind, event.seq)
    db.run(
        """INSERT INTO entry_counts VALUES (?, ?, 1)
        ON CONFLICT (topic, kind) DO UPDATE SET n = entry_counts.n + 1""",
        *(topic, kind),
    )


def _linked(db: Db, event: Event[events.Linked]) -> None:
    link = Link(**event.data)
    topics = (link.src.partition("/")[0], link.dst.partition("/")[0])
    row = (*link._replace(dst=index_key(link.dst)), link.dst, *topics, event.seq, event.actor)
    db.run(f"INSERT INTO entry_links VALUES ({marks(len(row))})", *row)


def _handed_over(db: Db, event: Event[events.HandedOver]) -> None:
    data = event.data
    db.many(
        "INSERT INTO entry_uses VALUES (?, ?, ?, ?)",
        [(data["task"], data["fence"], uri, version) for uri, version in data["versions"]],
    )


def _dump(view: View) -> Iterator[dict[str, Any]]:
    links = f"{queries.LINKS} WHERE src = ? AND src_version = ? ORDER BY seq"
    uses = "SELECT task, fence FROM entry_uses WHERE uri = ? AND version = ? ORDER BY fence"
    for version in map(Version._make, view.stream(f"{queries.SELECT} ORDER BY uri, version")):
        key = (version.uri, version.version)
        shown = {
            name: getattr(version, name)
            for name in ("uri", "version", "seq", "author", "at", "base", "bytes", "tokens")
        }
        shown |= read_text(view, version.seq) or {"erased": True}
        shown["digest"] = queries.digest(view, version)
        shown["links"] = [{"rel": row[2], "dst": f"{row[3]}@{row[4]}"} for row in view.all(links, *key)]
        shown["handed_to"] = [{"task": task, "fence": fence} for task, fence in view.all(uses, *key)]
        yield {name: value for name, value in shown.items() if value != []}


PROJECTION = Projection(
    name="entries",
    version=2,
    tables=_TABLES,
    apply={events.WRITTEN: _written, events.LINKED: _linked, events.HANDED_OVER: _handed_over},
    dump=_dump,
)
