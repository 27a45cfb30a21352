"""Who waits for whom."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tallyboard.kernel import Context, Refusal, Setting, View, event_text, listing, read_event
from tallyboard.policies.tasks.lookup import sees
from tallyboard.projections import leases
from tallyboard.projections.paths import events, keys, queries
from tallyboard.projections.paths.keys import Rule
from tallyboard.projections.paths.queries import Claim, Waiter
from tallyboard.projections.tasks import queries as tasks

PASSES = Setting.integer(
    "paths.passes", 3, 0, 100, "How many new claims a holder may win ahead of an agent that waits for it."
)

_SHOWN = 5
_HOLDERS = 256


class Want(NamedTuple):
    agent: str
    paths: Sequence[str]
    shared: bool


class _Reach:
    def __init__(self, rule: Rule, paths: Sequence[str]) -> None:
        self._own = {rule.key(path): path for path in paths}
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
    one that is itself waiting for this agent, but only `paths.passes` times. After that its wait would
    close a circle, and so is refused. One that is in the queue already passes rather than stall them both.
    """

    def __init__(
        self,
        ctx: Context,
        queue: Sequence[Waiter],
        want: Want | None = None,
        waits: bool = False,
        for_task: bool = False,
    ) -> None:
        self._view, self._rule = ctx.view, keys.rule(ctx.view)
        self._for_task = want if for_task else None
        queued = {one.agent: Want(one.agent, one.paths, one.shared) for one in queue}
        wants = dict(queued)
        if want is not None:
            if wants.get(want.agent) != want:
                wants.pop(want.agent, None)
            wants[want.agent] = want
        # One that touches no waiter and does not wait itself is spared the whole graph.
        reach = {agent: _Reach(self._rule, one.paths) for agent, one in wants.items()}
        if (
            want is not None
            and not waits
            and not any(reach[want.agent].meets(reach[a]) for a in wants if a != want.agent)
        ):
            wants = {want.agent: want}
        most = _HOLDERS if len(wants) > 1 else _SHOWN + 1
        self.holders = {agent: _in_the_way(ctx.view, self._rule, one, most) for agent, one in wants.items()}
        self.ahead: dict[str, list[tuple[str, str]]] = {agent: [] for agent in wants}
        # For each agent, the waiters that its want gets ahead of, and those that it may pass no more.
        self.passed: dict[str, list[str]] = {agent: [] for agent in wants}
        self.yields_to: dict[str, list[str]] = {agent: [] for agent in wants}
        self._edges = {agent: {claim.holder for claim in claims} for agent, claims in self.holders.items()}
        holding = set().union(*self._edges.values())
        passed_by = {one.agent: one.passed_by for one in queue}
        for index, one in enumerate(line := list(wants.values())):
            gain = None
            for other in line[:index]:
                clash = None if one.shared and other.shared else reach[other.agent].meets(reach[one.agent])
                if not clash:
                    continue
                if one.agent in holding and _route(self._edges, other.agent, one.agent):
                    gain = gain or self._gain(one)
                    if not gain.meets(reach[other.agent]):
                        continue
                    if passed_by[other.agent].count(one.agent) < ctx.setting(PASSES) or (
                        queued.get(one.agent) == one and _route(self._needs(), other.agent, one.agent)
                    ):
                        self.passed[one.agent].append(other.agent)
                        continue
                    self.yields_to[one.agent].append(other.agent)
                self.ahead[one.agent].append((other.agent, clash))
                self._edges[one.agent].add(other.agent)

    def _gain(self, want: Want) -> _Reach:
        """What the agent does not hold already. One task's paths give no right to the next task's."""

        def is_held(path: str) -> bool:
            return any(
                claim.shared <= want.shared
                and not (claim.task and (want is self._for_task or self._is_in_review(claim)))
                for claim in queries.covering(self._view, want.agent, self._rule.key(path))
            )

        return _Reach(self._rule, [path for path in want.paths if not is_held(path)])

    def is_free(self, agent: str) -> bool:
        return not self._edges[agent]

    def place(self, agent: str) -> int:
        return len(self.ahead[agent]) + 1

    def behind(self, agent: str) -> list[str]:
        """The waiter just ahead of it, or else the first who hold what it wants."""
        holders = list(dict.fromkeys(one.holder for one in self.holders[agent]))
        return [one for one, _ in self.ahead[agent][-1:]] or holders[:_SHOWN]

    def deadlock(self, agent: str) -> list[str] | None:
        return _route(self._edges, agent, agent) and _route(self._needs(), agent, agent)

    def _needs(self) -> dict[str, set[str]]:
        """For each waiter, the agents that must act before it is served."""
        return {
            waiter: {other for other, _ in self.ahead[waiter]} | {one.holder for one in self._in_use(waiter)}
            for waiter in self.holders
        }

    def _is_in_review(self, claim: Claim) -> bool:
        """A task in review or landing gives up its paths without its worker."""
        return claim.task is not None and tasks.state_of(self._view, claim.task) in ("review", "landing")

    def _in_use(self, waiter: str) -> list[Claim]:
        return [one for one in self.holders[waiter] if not self._is_in_review(one)]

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


def _in_the_way(view: View, rule: Rule, want: Want, most: int) -> list[Claim]:
    found = (
        queries.overlapping(view, rule.key(path), shared=want.shared, other_than=want.agent, limit=most)
        for path in want.paths
    )
    return list(dict.fromkeys(claim for claims in found for claim in claims))


def site_in(view: View, seq: int) -> events.Site:
    """That of the event which claimed or queued."""
    event = read_event(view, seq)
    return events.site(event.data.get("site") or event.data.get("git") or {}) if event else {}


def describe(ctx: Context, claim: Claim) -> dict[str, Any]:
    """A task that is in review keeps its paths, and has no deadline."""
    reason = event_text(ctx.view, claim.reason_seq, "reason")
    if claim.task is not None:
        task = tasks.get(ctx.view, claim.task)
        # Its worker has moved on, so it is no use to ask them.
        state = " (landing)" if task.state == "landing" else ""
        reason = f"task {task.id}{state}: {tasks.title(ctx.view, task)}" if sees(ctx, task) else "a task"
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
    message = f"Paths that this needs are taken by {names}, so none was granted."
    if waiters := contention.yields_to[agent]:
        message += f" You have had your turns ahead of {listing(waiters)}, waiting for paths that you hold."
    return Refusal("held", message, details, about=about)
