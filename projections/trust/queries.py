"""Reading the evidence."""

from typing import Any, NamedTuple

from tallyboard.kernel import Cache, Topics, View, index_key, scalar
from tallyboard.projections.entries.queries import Version
from tallyboard.projections.trust import score
from tallyboard.projections.trust.events import Key, Step
from tallyboard.projections.trust.score import Doubt, Standing, Status, TrackRecord


class Ballot(NamedTuple):
    voter: str
    agent: str
    vote: str
    weight: int
    seq: int


OF_ROOT = "root_uri = ? AND root_version = ?"
_KEY = "uri = ? AND version = ?"
_CURRENT = "CROSS JOIN entries e WHERE e.uri = s.uri AND e.version = s.version"
# For each kind of trouble, the listed entries `e` that are in it.
_TROUBLES = {
    "contested": f"standings s {_CURRENT} AND e.hidden = 0 AND s.trouble = 'contested'",
    # As in `score.assess`: its own dispute comes first, and only a later refutation unsettles a verdict.
    "doubtful": f"""doubts s {_CURRENT} AND e.hidden = 0
        AND (s.root_uri <> s.uri OR s.root_version <> s.version) AND NOT EXISTS (
        SELECT 1 FROM standings own WHERE own.uri = s.uri AND own.version = s.version
        AND (own.trouble = 'contested' OR own.verdict = 'verified' AND NOT EXISTS (
            SELECT 1 FROM standings root WHERE root.uri = s.root_uri AND root.version = s.root_version
            AND root.verdict = 'refuted' AND root.verdict_seq > own.verdict_seq)))""",
    "stale": f"standings s {_CURRENT} AND e.hidden = 0 AND s.trouble = 'stale'",
    # A link stays with a body that is appended to.
    "dangling": """standings gone CROSS JOIN entry_links l CROSS JOIN entries e CROSS JOIN entry_versions v
        WHERE gone.trouble IN ('hidden', 'contested')
        AND (gone.trouble = 'hidden' OR gone.superseded > 0 OR gone.archived = 1)
        AND l.dst = gone.uri AND l.dst_version = gone.version AND l.rel IN ('depends_on', 'part_of', 'cites')
        AND e.uri = l.src AND e.hidden = 0 AND v.uri = e.uri AND v.version = e.version
        AND l.src_version >= v.base""",
}

CACHE = Cache("trust")


def key(version: Version) -> Key:
    return version.uri, version.version


def standing(view: View, version: Key) -> Standing:
    return Standing(
        *view.one(f"SELECT {', '.join(Standing._fields)} FROM standings WHERE {_KEY}", *version) or ()
    )


def ballots(view: View, version: Key) -> list[Ballot]:
    sql = f"SELECT {', '.join(Ballot._fields)} FROM votes WHERE {_KEY} ORDER BY seq"
    return [Ballot(*row) for row in view.all(sql, *version)]


def record(view: View, agent: str) -> TrackRecord:
    return TrackRecord(*view.one("SELECT rights, wrongs FROM records WHERE agent = ?", agent) or ())


def outcomes(view: View, agent: str) -> list[tuple[int, str, bool]]:
    sql = "SELECT seq, subject, was_right FROM outcomes WHERE agent = ? ORDER BY seq"
    return [(seq, subject, bool(right)) for seq, subject, right in view.all(sql, agent)]


def roots(view: View, version: Key) -> list[Doubt]:
    """The disputed versions whose doubt has reached this one. A disputed version is among its own."""
    sql = """SELECT d.root_uri, d.root_version, d.seq, CASE WHEN s.verdict = 'refuted' THEN s.verdict_seq END
        FROM doubts d LEFT JOIN standings s ON s.uri = d.root_uri AND s.version = d.root_version
        WHERE d.uri = ? AND d.version = ? ORDER BY d.seq, d.root_uri, d.root_version"""
    return [Doubt(*row) for row in view.all(sql, *version)]


def doubts(view: View, version: Key) -> list[Doubt]:
    return [doubt for doubt in roots(view, version) if doubt[:2] != version]


def assess(view: View, version: Version) -> tuple[int, Status]:
    """A version's score and status."""
    return score.assess(
        standing(view, key(version)), doubts(view, key(version)), record(view, version.author)
    )


def is_reached(view: View, root: Key, version: Key) -> bool:
    sql = f"SELECT 1 FROM doubts WHERE {_KEY} AND root_key = ? AND root_version = ?"
    return view.one(sql, *version, index_key(root[0]), root[1]) is not None


def count_doubts(view: View, version: Key) -> int:
    return int(scalar(view, f"SELECT count(*) FROM doubts WHERE {_KEY}", *version))


def heirs(view: View, step: Step, limit: int) -> list[Key]:
    """Those after the step's last: what links to its version as a source, and a version that appends."""
    sql = """SELECT src, src_version FROM entry_links
        WHERE dst = ? AND dst_version = ? AND (src, src_version) > (?, ?) AND rel = 'derived_from'
        UNION SELECT uri, version FROM entry_versions
        WHERE uri = ? AND version = ? + 1 AND (uri, version) > (?, ?) AND base < version
        ORDER BY 1, 2 LIMIT ?"""
    return [(uri, number) for uri, number in view.all(sql, *step, *step, limit)]


@CACHE
def next_to_spread(view: View) -> Key | None:
    """The latest first. In a chain that leaves each entry with the disputes nearest to it."""
    row = view.one(
        "SELECT root_uri, root_version FROM doubt_steps WHERE parked = 0 ORDER BY seq DESC LIMIT 1"
    )
    return (row[0], row[1]) if row else None


def count_spreading(view: View, topics: Topics) -> int:
    """The disputes whose doubt has yet to be carried to some entry of these topics, or past one."""
    condition, params = topics.sql("e.topic")
    sql = f"""SELECT DISTINCT s.root_uri, s.root_version FROM doubt_steps s CROSS JOIN entries e
        WHERE s.parked = 0 AND e.uri = s.uri AND {condition}"""
    return len(view.all(sql, *params))


def queued_steps(view: View, root: Key, limit: int) -> list[Step]:
    sql = f"""SELECT uri, version, heir_uri, heir_version FROM doubt_steps
        WHERE {OF_ROOT} AND parked = 0 ORDER BY step_key LIMIT ?"""
    return [(row[0], row[1], row[2], row[3]) for row in view.all(sql, *root, limit)]


def successors(view: View, version: Key) -> list[Key]:
    """Those that supersede it, and have not been refuted, before an append or after."""
    sql = """SELECT l.src, l.src_version FROM entry_links l
        WHERE l.dst = ? AND l.dst_version = ? AND l.rel = 'supersedes' AND NOT EXISTS (
            SELECT 1 FROM standings s CROSS JOIN entry_versions v
            WHERE s.uri = l.src AND s.version >= l.src_version AND s.verdict = 'refuted'
            AND v.uri = s.uri AND v.version = s.version AND v.base <= l.src_version)
        ORDER BY l.seq"""
    return [(uri, number) for uri, number in view.all(sql, *version)]


def contradictions(view: View, version: Version) -> list[Key]:
    one_way = """SELECT {1}, {1}_version FROM entry_links
        WHERE {0} = ? AND {0}_version >= ? AND {0}_version <= ? AND rel = 'contradicts'"""
    span = (version.uri, version.base, version.version)
    sql = f"{one_way.format('src', 'dst')} UNION {one_way.format('dst', 'src')} ORDER BY 1, 2"
    return [(uri, number) for uri, number in view.all(sql, *span, *span)]


def users(view: View, version: Key) -> list[tuple[str, int]]:
    """The tasks, with the fence of the attempt, that were handed this version."""
    return [
        (task, fence)
        for task, fence in view.all(f"SELECT task, fence FROM entry_uses WHERE {_KEY}", *version)
    ]


def users_in_doubt(view: View, root: Key) -> list[tuple[str, int]]:
    """As `users`, of every version that the root's doubt has reached."""
    sql = """SELECT u.task, u.fence FROM doubts d CROSS JOIN entry_uses u
        WHERE d.root_uri = ? AND d.root_version = ? AND u.uri = d.uri AND u.version = d.version"""
    return [(task, fence) for task, fence in view.all(sql, *root)]


def doubted_inputs(view: View, task: str, fence: int | None) -> list[Key]:
    sql = """SELECT DISTINCT u.uri, u.version FROM entry_uses u CROSS JOIN doubts d
        WHERE u.task = ? AND u.fence = ? AND d.uri = u.uri AND d.version = u.version ORDER BY 1, 2"""
    return [(uri, number) for uri, number in view.all(sql, task, fence)]


def was_told(view: View, root: Key, agent: str) -> bool:
    return (
        view.one("SELECT 1 FROM told WHERE root_uri = ? AND root_version = ? AND agent = ?", *root, agent)
        is not None
    )


def health(view: View, topics: Topics) -> dict[str, int]:
    """How many current entries are in each kind of trouble."""
    condition, params = topics.sql("e.topic")
    return {
        name: int(scalar(view, f"SELECT count(DISTINCT e.uri) FROM {source} AND {condition}", *params))
        for name, source in _TROUBLES.items()
    } | {"doubt_spreading": count_spreading(view, topics)}


def troubled(view: View, topics: Topics) -> list[tuple[str, str]]:
    """What `health` counts, as the trouble and the entry."""
    condition, params = topics.sql("e.topic")
    return [
        (name, uri)
        for name, source in _TROUBLES.items()
        for (uri,) in sorted(view.all(f"SELECT DISTINCT e.uri FROM {source} AND {condition}", *params))
    ]


def disputed(view: View) -> list[Key]:
    sql = """SELECT uri, version FROM standings
        WHERE trouble = 'contested' OR (trouble = 'hidden' AND verdict = 'refuted')"""
    return sorted((uri, version) for uri, version in view.all(sql))


def spreading(view: View) -> list[Key]:
    """The versions whose doubt is recorded."""
    sql = "SELECT DISTINCT root_uri, root_version FROM doubts"
    return sorted((uri, version) for uri, version in view.all(sql))


def oldest_ms(view: View, kind: str) -> int | None:
    at_ms: int | None = scalar(view, "SELECT min(from_ms) FROM ageing WHERE kind = ?", kind)
    return at_ms


def aged(view: View, kind: str, before_ms: int, limit: int) -> list[str]:
    sql = "SELECT uri FROM ageing WHERE kind = ? AND from_ms <= ? ORDER BY from_ms, uri LIMIT ?"
    return [uri for (uri,) in view.all(sql, kind, before_ms, limit)]


def stale(view: View, topics: Topics) -> list[Key]:
    condition, params = topics.sql("e.topic")
    sql = f"""SELECT s.uri, s.version FROM standings s {_CURRENT}
        AND s.stale = 1 AND s.archived = 0 AND {condition}"""
    return sorted((uri, version) for uri, version in view.all(sql, *params))


def is_stale(view: View, version: Key) -> bool:
    """Whether `stale` would list it."""
    sql = f"""SELECT 1 FROM standings s {_CURRENT}
        AND s.uri = ? AND s.version = ? AND s.stale = 1 AND s.archived = 0"""
    return view.one(sql, *version) is not None


def is_pinned(view: View, uri: str) -> bool:
    return view.one("SELECT 1 FROM pins WHERE uri = ?", uri) is not None


def is_depended_on(view: View, uri: str) -> bool:
    """By an unfinished task, or by the current body of another entry that is listed and not stale."""
    by_task = """SELECT 1 FROM task_inputs i CROSS JOIN tasks t
        WHERE i.uri_key = ? AND t.id = i.task AND t.state NOT IN ('done', 'cancelled') LIMIT 1"""
    by_entry = """SELECT 1 FROM entry_links l CROSS JOIN entries e CROSS JOIN entry_versions v
        WHERE l.dst = ? AND l.src <> l.dst AND l.rel NOT IN ('supersedes', 'contradicts')
        AND e.uri = l.src AND e.hidden = 0 AND v.uri = e.uri AND v.version = e.version
        AND l.src_version >= v.base AND NOT EXISTS (
            SELECT 1 FROM standings s WHERE s.uri = e.uri AND s.version = e.version AND s.stale = 1)
        LIMIT 1"""
    return bool(view.one(by_task, index_key(uri)) or view.one(by_entry, uri))


def crowded(view: View, topics: Topics, least: int) -> list[Any]:
    condition, params = topics.sql()
    sql = f"""SELECT topic, sum(n) FROM entry_counts WHERE {condition}
        GROUP BY topic HAVING sum(n) >= ? ORDER BY topic"""
    return [(topic, int(count)) for topic, count in view.all(sql, *params, least)]


def contested(view: View, topics: Topics, limit: int) -> tuple[list[Key], int]:
    """The latest current entries whose dispute nobody has settled, and how many there are."""
    condition, params = topics.sql("e.topic")
    source = f"FROM standings s {_CURRENT} AND e.hidden = 0 AND s.trouble = 'contested' AND {condition}"
    rows = view.all(f"SELECT s.uri, s.version {source} ORDER BY e.seq DESC LIMIT ?", *params, limit)
    return [(uri, version) for uri, version in rows], int(scalar(view, f"SELECT count(*) {source}", *params))
