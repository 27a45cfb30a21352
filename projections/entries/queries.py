"""Reading entries, their versions and their links."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from tallyboard.kernel import Cache, Topics, View, event_text, index_key, scalar
from tallyboard.projections.entries.address import GOAL, LOG_KIND
from tallyboard.projections.entries.events import BINARY

# Forgotten only when the goal or a decision is first written.
BACKGROUND = Cache("entry_background")


class Version(NamedTuple):
    """One version of an entry."""

    uri: str
    version: int
    topic: str
    seq: int
    author: str
    # Who wrote all of the body. None once another agent has appended to it.
    owner: str | None
    at: int
    base: int
    digest_seq: int
    # Of the whole body.
    bytes: int
    tokens: int
    # Of what this version added.
    chars: int
    artifact: str | None
    encoding: str | None
    from_file: int

    @property
    def address(self) -> str:
        return f"{self.uri}@{self.version}"

    @property
    def is_binary(self) -> bool:
        return self.encoding == BINARY


class Link(NamedTuple):
    src: str
    src_version: int
    rel: str
    dst: str
    dst_version: int


SELECT = f"SELECT {', '.join(Version._fields)} FROM entry_versions"
LINKS = f"SELECT {', '.join(Link._fields)} FROM entry_links"


def find(view: View, uri: str, version: int | None = None) -> Version | None:
    """A version of an entry, by default the latest, or None."""
    if version is None:
        row = view.one(f"{SELECT} WHERE uri = ? ORDER BY version DESC LIMIT 1", uri)
    else:
        row = view.one(f"{SELECT} WHERE uri = ? AND version = ?", uri, version)
    return Version(*row) if row else None


def get(view: View, uri: str, version: int | None = None) -> Version:
    """For an address that the board itself supplied."""
    found = find(view, uri, version)
    if found is None:
        raise LookupError(f"no entry {uri}@{version}")
    return found


def as_of(view: View, uri: str, version: int | None, seq: int) -> Version | None:
    """What an address stood for at a position."""
    if version is not None:
        return find(view, uri, version)
    row = view.one(f"{SELECT} WHERE uri = ? AND seq <= ? ORDER BY version DESC LIMIT 1", uri, seq)
    return Version(*row) if row else None


def versions(view: View, uri: str, first: int, last: int) -> list[Version]:
    sql = f"{SELECT} WHERE uri = ? AND version >= ? AND version <= ? ORDER BY version"
    return [Version(*row) for row in view.all(sql, uri, first, last)]


def chars(view: View, version: Version) -> int:
    """Of the whole body."""
    sql = "SELECT sum(chars) FROM entry_versions WHERE uri = ? AND version >= ? AND version <= ?"
    return int(scalar(view, sql, version.uri, version.base, version.version))


@BACKGROUND
def has_background(view: View) -> bool:
    """Whether a goal or a decision has ever been written. Every claim asks."""
    sql = (
        "SELECT 1 FROM entries WHERE kind = 'decision' UNION ALL SELECT 1 FROM entries WHERE uri = ? LIMIT 1"
    )
    return view.one(sql, GOAL) is not None


def is_hidden(view: View, uri: str) -> bool:
    return bool(scalar(view, "SELECT hidden FROM entries WHERE uri = ?", uri))


def digest(view: View, version: Version) -> str:
    return event_text(view, version.digest_seq, "digest") or ""


def neighbours(view: View, uri: str, limit: int) -> list[str]:
    """Addresses of the same topic that sort near this one."""
    topic = uri.partition("/")[0]
    before = "SELECT uri FROM entries WHERE uri > ? AND uri < ? ORDER BY uri DESC LIMIT ?"
    rows = view.all(before, f"{topic}/", uri, limit) + view.all(
        before.replace(" DESC", ""), uri, f"{topic}0", limit
    )
    return [row[0] for row in rows]


def newest(
    view: View, topics: Topics, kind: str | None, before_seq: int, limit: int, hidden: bool = False
) -> list[Version]:
    """From the few topic and kind pairs that match, or else by walking back from the newest of all."""
    condition, params = _where(topics, kind)
    places = (
        []
        if topics.is_all
        else view.all(f"SELECT topic, kind FROM entry_counts WHERE {condition} LIMIT 33", *params)
    )
    if topics.is_all or len(places) > 32:
        # The expression keeps the planner off the topic's index, with which it would sort every entry.
        wheres = [_where(topics, kind, "(topic || '')")]
    else:
        wheres = [("topic = ? AND kind = ?", place) for place in places]
    sql = (
        "SELECT seq, uri, version FROM entries WHERE {} AND hidden = ? AND seq < ? ORDER BY seq DESC LIMIT ?"
    )
    rows = [
        row
        for where, values in wheres
        for row in view.all(sql.format(where), *values, int(hidden), before_seq, limit)
    ]
    return [get(view, uri, version) for _, uri, version in sorted(rows, reverse=True)[:limit]]


def count(
    view: View, topics: Topics, kind: str | None = None, from_seq: int = 0, hidden: bool = False
) -> int:
    """Those written at `from_seq` or later."""
    condition, params = _where(topics, kind)
    if not (from_seq or hidden):
        return int(scalar(view, f"SELECT sum(n) FROM entry_counts WHERE {condition}", *params) or 0)
    sql = f"SELECT count(*) FROM entries WHERE {condition} AND hidden = ? AND seq >= ?"
    return int(scalar(view, sql, *params, int(hidden), from_seq))


def has_link(view: View, link: Link) -> bool:
    sql = f"{LINKS} WHERE {' = ? AND '.join(Link._fields)} = ? AND dst_key = ?"
    return view.one(sql, *link, index_key(link.dst)) is not None


def links(view: View, version: Version, end: str, topics: Topics, limit: int) -> tuple[list[Link], int]:
    """Those with this body at their `end` (src or dst), and how many there are.

    A link stays with a body that is appended to.
    """
    other = "dst" if end == "src" else "src"
    condition, params = topics.sql(f"{other}_topic")
    where = f"WHERE {end} = ? AND {end}_version >= ? AND {end}_version <= ? AND {condition}"
    params = (version.uri, version.base, version.version, *params)
    found = [Link(*row) for row in view.all(f"{LINKS} {where} ORDER BY seq DESC LIMIT ?", *params, limit)]
    return found, len(found) if len(found) < limit else scalar(
        view, f"SELECT count(*) FROM entry_links {where}", *params
    )


def handed_over(view: View, task: str, fence: int) -> Iterator[tuple[str, int]]:
    sql = "SELECT uri, version FROM entry_uses WHERE task = ? AND fence = ?"
    return ((uri, version) for uri, version in view.all(sql, task, fence))


def _where(topics: Topics, kind: str | None, column: str = "topic") -> tuple[str, tuple[Any, ...]]:
    condition, params = topics.sql(column)
    return f"kind {'=' if kind else '<>'} ? AND {condition}", (kind or LOG_KIND, *params)
