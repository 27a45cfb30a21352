"""Who waits for whom."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tallyboard.kernel import Context, Refusal, View, journal
from tallyboard.kernel.refusal import listing
from tallyboard.policies.tasks.lookup import sees
from tallyboard.projections import leases
from tallyboard.projections.paths import events, keys, queries
from tallyboard.projections.paths.queries import Claim, Waiter
from tallyboard.projections.tasks import queries as tasks

_SHOWN = 5
_HOLDERS = 256


class Want(NamedTuple):
    agent: str
    paths: Sequence[str]
    shared: bool


class _Reach:
    def __init__(self, paths: Sequence[str]) -> None:
        self._own = {keys.key(path): path for path in paths}
        self._with_folders = {top: path for key, path in self._own.items() for top in (*keys.above(key), key)}

    def meets(self, other: "_Reach") -> str | None:
        """One of these paths that overlaps one of the other's."""
        if below := self._with_folders.keys() & other._own.keys():
            return self._with_folders[min(below)]
        above = self._own.keys() & other._with_folders.keys()
        return self._own[min(above)] if above else None


class Contention:
    """The queue as a graph, with one more `want` at its own place or at the end.

    A want waits for the holders of its paths, and for earlier wants that overlap it. It passes an earlier
    one that is itself waiting for this agent, since standing behind that one would stall them both.
    """

    def __init__(
        self, view: View, queue: Sequence[Waiter], want: Want | None = None, waits: bool = False
    ) -> None:
        wants = {one.agent: Want(one.agent, one.paths, one.shared) for one in queue}
        if want is not None:
            if wants.get(want.agent) != want:
                wants.pop(want.agent, None)
            wants[want.agent] = want
        # One that touches no waiter and does not wait itself is spared the whole graph.
        reach = {agent: _Reach(one.paths) for agent, one in wants.items()}
        if (
            want is not None
            and not waits
            and not any(reach[want.agent].meets(reach[a]) for a in wants if a != want.agent)
        ):
            wants = {want.agent: want}
        self._view = view
        most = _HOLDERS if len(wants) > 1 else _SHOWN + 1
        self.holders = {agent: _in_the_way(view, one, most) for agent, one in wants.items()}
        self.ahead: dict[str, list[tuple[str, str]]] = {agent: [] for agent in wants}
        self._edges = {agent: {claim.holder for claim in claims} for agent, claims in self.holders.items()}
        holding = set().union(*self._edges.values())
        for index, one in enumerate(line := list(wants.values())):
            for other in line[:index]:
                clash = None if one.shared and other.shared else reach[other.agent].meets(reach[one.agent])
                if clash and not (one.agent in holding and _route(self._edges, other.agent, one.agent)):
                    self.ahead[one.agent].append((other.agent, clash))
                    self._edges[one.agent].add(other.agent)

    def is_free(self, agent: str) -> bool:
        return not self._edges[agent]

    def deadlock(self, agent: str) -> list[str] | None:
        if _route(self._edges, agent, agent) is None:
            return None
        edges = {
            waiter: {other for other, _ in self.ahead[waiter]} | {one.holder for one in self._in_use(waiter)}
            for waiter in self.holders
        }
        return _route(edges, agent, agent)

    def _in_use(self, waiter: str) -> list[Claim]:
        """A task in review gives up its paths without its worker."""
        claims = self.holders[waiter]
        return [one for one in claims if not one.task or tasks.state_of(self._view, one.task) != "review"]

    def way_out(self, cycle: Sequence[str]) -> str:
        """What the first in the circle can do, so that the one who waits for it goes on."""
        if any(claim.holder == cycle[0] and claim.task for claim in self._in_use(cycle[-2])):
            return "release_task as returned, since the paths that are waited for came with your task"
        return "release_paths, then claim all that you need in one call"


def _route(edges: Mapping[str, set[str]], start: str, goal: str) -> list[str] | None:
    routes, seen = [[start]], set[str]()
    for route in routes:
        for agent in sorted(edges.get(route[-1], set()) - seen):
            if agent == goal:
                return [*route, agent]
            seen.add(agent)
            routes.append([*route, agent])
    return None


def _in_the_way(view: View, want: Want, most: int) -> list[Claim]:
    found = (
        queries.overlapping(view, path, shared=want.shared, other_than=want.agent, limit=most)
        for path in want.paths
    )
    return list(dict.fromkeys(claim for claims in found for claim in claims))


def site_in(view: View, seq: int) -> events.Site:
    """That of the event which claimed or queued."""
    event = journal.event(view, seq)
    return events.site(event.data.get("site") or event.data.get("git") or {}) if event else {}


def describe(ctx: Context, claim: Claim) -> dict[str, Any]:
    """A task that is in review keeps its paths, and has no deadline."""
    reason = journal.words(ctx.view, claim.reason_seq, "reason")
    if claim.task is not None:
        task = tasks.get(ctx.view, claim.task)
        reason = f"task {task.id}: {tasks.title(ctx.view, task)}" if sees(ctx, task) else "a task"
    lease = leases.find(ctx.view, claim.holder, claim.resource)
    shown: dict[str, Any] = {"agent": claim.holder, "path": claim.path, "reason": reason or ""}
    if lease is not None:
        shown["expires_in_s"] = ctx.seconds_until(lease.deadline_ms)
    # A fence is the position of the claim's event.
    if claim.task is None or sees(ctx, tasks.get(ctx.view, claim.task)):
        shown |= site_in(ctx.view, claim.fence)
    return shown | {"shared": True} if claim.shared else shown


def refusal(ctx: Context, contention: Contention, agent: str, options: Sequence[str]) -> Refusal:
    holders, ahead = contention.holders[agent], contention.ahead[agent]
    blocked_by = [describe(ctx, claim) for claim in holders[:_SHOWN]]
    for other, path in ahead[: _SHOWN - len(blocked_by)]:
        waiter = queries.waiter(ctx.view, other)
        left_s = ctx.seconds_until(waiter.deadline_ms) if waiter else 0
        blocked_by.append(
            {"agent": other, "path": path, "reason": "ahead of you in the queue", "expires_in_s": left_s}
        )
    details: dict[str, Any] = {"blocked_by": blocked_by, "options": list(options)}
    if len(holders) + len(ahead) > len(blocked_by):
        details["more_blockers"] = True
    names = listing(dict.fromkeys(one["agent"] for one in blocked_by))
    about = f"path:{blocked_by[0]['path']}"
    return Refusal(
        "held", f"Paths that this needs are taken by {names}, so none was granted.", details, about=about
    )
