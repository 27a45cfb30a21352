"""Who waits for whom."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tallyboard.kernel import Context, Refusal, View, journal
from tallyboard.kernel.refusal import listing
from tallyboard.policies.tasks.lookup import sees
from tallyboard.projections import leases
from tallyboard.projections.paths import keys, queries
from tallyboard.projections.paths.queries import Claim, Waiter
from tallyboard.projections.tasks import queries as tasks

_SHOWN = 5
_HOLDERS = 256


class Want(NamedTuple):
    agent: str
    paths: Sequence[str]
    shared: bool


class Contention:
    """The queue as a graph, with one more `want` at its own place or at the end.

    A want waits for the holders of its paths, and for earlier wants that overlap it. It passes an earlier
    one that is itself waiting for this agent, since standing behind that one would stall them both.
    """

    def __init__(self, view: View, queue: Sequence[Waiter], want: Want | None = None) -> None:
        wants = {one.agent: Want(one.agent, one.paths, one.shared) for one in queue}
        if want is not None:
            if wants.get(want.agent) != want:
                wants.pop(want.agent, None)
            wants[want.agent] = want
        self.holders = {agent: _in_the_way(view, one) for agent, one in wants.items()}
        self.ahead: dict[str, list[tuple[str, str]]] = {agent: [] for agent in wants}
        self._edges = {agent: {claim.holder for claim in claims} for agent, claims in self.holders.items()}
        holding = set().union(*self._edges.values())
        earlier: list[tuple[Want, dict[str, str]]] = []
        for one in wants.values():
            own = {keys.key(path): path for path in one.paths}
            for other, theirs in earlier:
                clash = None if one.shared and other.shared else _first_overlap(theirs, own)
                if clash and not (one.agent in holding and self._route(other.agent, one.agent)):
                    self.ahead[one.agent].append((other.agent, clash))
                    self._edges[one.agent].add(other.agent)
            earlier.append((one, own))

    def is_free(self, agent: str) -> bool:
        return not self._edges[agent]

    def deadlock(self, agent: str) -> list[str] | None:
        return self._route(agent, agent)

    def _route(self, start: str, goal: str) -> list[str] | None:
        routes, seen = [[start]], set[str]()
        for route in routes:
            for agent in sorted(self._edges.get(route[-1], set()) - seen):
                if agent == goal:
                    return [*route, agent]
                seen.add(agent)
                routes.append([*route, agent])
        return None


def _in_the_way(view: View, want: Want) -> list[Claim]:
    found = (
        queries.overlapping(view, path, shared=want.shared, other_than=want.agent, limit=_HOLDERS)
        for path in want.paths
    )
    return list(dict.fromkeys(claim for claims in found for claim in claims))


def _first_overlap(theirs: dict[str, str], own: dict[str, str]) -> str | None:
    return next((path for key, path in theirs.items() if any(keys.overlap(key, mine) for mine in own)), None)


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
    if (rest := len(holders) + len(ahead) - len(blocked_by)) > 0:
        details["more_blockers"] = rest
    names = listing(dict.fromkeys(one["agent"] for one in blocked_by))
    about = f"path:{blocked_by[0]['path']}"
    return Refusal(
        "held", f"Paths that this needs are taken by {names}, so none was granted.", details, about=about
    )
