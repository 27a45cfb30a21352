"""Finding the claims that overlap a path, by index."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import orjson

from tallyboard.kernel import Cache, View, marks, scalar
from tallyboard.projections.paths import events, keys
from tallyboard.projections.paths.keys import Key
from tallyboard.projections.tasks.queries import resource as task_resource

CACHE = Cache("paths")


class Claim(NamedTuple):
    key: Key
    holder: str
    fence: int
    shared: int
    path: str
    task: str | None
    reason_seq: int | None

    @property
    def resource(self) -> str:
        """The lease that it lasts by."""
        return events.resource(self.fence) if self.task is None else task_resource(self.task)


class Waiter(NamedTuple):
    agent: str
    ticket: int
    paths: list[str]
    shared: bool
    deadline_ms: int
    ttl_ms: int
    kept: bool
    reason_seq: int
    # An agent is listed once for each claim with which it got ahead of this one.
    passed_by: list[str]


SELECT = f"SELECT {', '.join(Claim._fields)} FROM path_claims"
ORDER = "stem, holder, fence, spelling"
_OWN_ORDER = "ORDER BY stem, fence, spelling"
# The stems narrow it down by index, and the keys decide.
_AT_OR_BELOW = "stem >= ? AND stem <= ? AND key >= ? AND key < ?"
_STEP_OVER = 8
_WAITERS = f"SELECT {', '.join(Waiter._fields)} FROM path_queue"


def _claims(view: View, where: str, *params: Any) -> list[Claim]:
    return [Claim(*row) for row in view.all(f"{SELECT} WHERE {where}", *params)]


def _span(key: Key) -> tuple[str, ...]:
    """The parameters of `_AT_OR_BELOW`."""
    end = keys.end(key)
    return keys.stem(key), keys.stem(end), key, end


def covering(view: View, holder: str, key: Key) -> list[Claim]:
    """The holder's own, on the path or on a folder above it."""
    return _at(view, [*keys.above(key), key], "holder = ?", holder)


def _at(view: View, wanted: Sequence[Key], where: str, *params: Any) -> list[Claim]:
    among = marks(len(wanted))
    return _claims(
        view, f"stem IN ({among}) AND key IN ({among}) AND {where}", *map(keys.stem, wanted), *wanted, *params
    )


def overlapping(view: View, key: Key, *, shared: bool, other_than: str = "", limit: int = 10) -> list[Claim]:
    """The claims that stand in the way of one on `key`. Shared claims do not stand in each other's."""
    kinds, above = "shared = 0" if shared else "shared IN (0, 1)", keys.above(key)
    order = f"ORDER BY shared, {ORDER} LIMIT ?"
    found = _at(view, above, f"{kinds} AND holder <> ? {order}", other_than, limit) if above else []
    span = _span(key)
    first = _claims(view, f"{kinds} AND {_AT_OR_BELOW} {order}", *span, limit + _STEP_OVER)
    below = [claim for claim in first if claim.holder != other_than]
    if len(below) < limit and len(first) == limit + _STEP_OVER:
        # Its own may be thousands, so the others' are sought holder by holder. The sum keeps to that index.
        where = f"holder = ? AND {_AT_OR_BELOW} AND shared + 0 <= ? {_OWN_ORDER} LIMIT ?"
        others = (holder for holder in _holders(view) if holder != other_than)
        below = [
            claim for one in others for claim in _claims(view, where, one, *span, int(not shared), limit)
        ]
        below.sort(key=lambda claim: (claim.shared, *claim[:3]))
    return found + below[:limit]


def _holders(view: View) -> Iterator[str]:
    holder = ""
    while holder := scalar(view, "SELECT min(holder) FROM path_claims WHERE holder > ?", holder):
        yield holder


def own(view: View, holder: str, key: Key | None = None, limit: int = 2**31) -> list[Claim]:
    """At or below `key`."""
    if key is None:
        return _claims(view, f"holder = ? {_OWN_ORDER} LIMIT ?", holder, limit)
    return _claims(view, f"holder = ? AND {_AT_OR_BELOW} {_OWN_ORDER}", holder, *_span(key))


def held(view: View, agent: str) -> list[str]:
    """The paths that it has claimed itself, without those of its tasks."""
    return [claim.path for claim in own(view, agent) if claim.task is None]


def direct(view: View, holder: str, key: Key) -> list[Claim]:
    """The holder's claims on just that path, without those of its tasks."""
    where = f"holder = ? AND stem = ? AND key = ? AND task IS NULL {_OWN_ORDER}"
    return _claims(view, where, holder, keys.stem(key), key)


def count(view: View) -> int:
    return int(scalar(view, "SELECT count(*) FROM path_claims"))


def count_own(view: View, holder: str) -> int:
    return int(scalar(view, "SELECT count(*) FROM path_claims WHERE holder = ?", holder))


def under_fence(view: View, fence: int) -> list[Claim]:
    return _claims(view, "fence = ? ORDER BY stem, spelling", fence)


def every(view: View) -> list[Claim]:
    return _claims(view, f"1 = 1 ORDER BY {ORDER}")


@CACHE
def any_held(view: View) -> bool:
    return view.one("SELECT 1 FROM path_claims LIMIT 1") is not None


def _waiters(rows: Iterable[Sequence[Any]]) -> list[Waiter]:
    return [
        Waiter(a, t, orjson.loads(p), bool(s), d, ttl, bool(k), r, orjson.loads(by))
        for a, t, p, s, d, ttl, k, r, by in rows
    ]


def waiters(view: View) -> list[Waiter]:
    """In the order that they are served."""
    return _waiters(view.all(f"{_WAITERS} ORDER BY ticket"))


def waiter(view: View, agent: str) -> Waiter | None:
    return next(iter(_waiters(view.all(f"{_WAITERS} WHERE agent = ?", agent))), None)


@CACHE
def next_deadline(view: View) -> int | None:
    deadline_ms: int | None = scalar(view, "SELECT min(deadline_ms) FROM path_queue")
    return deadline_ms


def tasks_with_free_paths(agent: str, wanted: Sequence[Key]) -> tuple[str, tuple[Any, ...]]:
    """A condition on the tasks of a lane. The database passes over thousands faster than Python would."""
    sql = """NOT EXISTS (SELECT 1 FROM task_path_spans s CROSS JOIN path_claims c
        WHERE s.task = lane.id AND c.stem >= s.low_stem AND c.stem <= s.high_stem
        AND c.key >= s.low AND c.key < s.high AND c.holder <> ?)"""
    if wanted:
        within = " OR ".join(["(s.low <= ? AND s.high > ?)"] * len(wanted))
        sql += f" AND NOT EXISTS (SELECT 1 FROM task_path_spans s WHERE s.task = lane.id AND ({within}))"
    return sql, (agent, *(key for key in wanted for _ in range(2)))
