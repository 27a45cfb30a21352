"""Who did how much, and where time went: one pass over the journal."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from tallyboard.kernel import Event
from tallyboard.policies.tasks.imports import finishing
from tallyboard.projections import reviews
from tallyboard.projections.landing import events as landing
from tallyboard.projections.tasks import events as tasks

# Only events whose bytes hold one of these count.
NEEDLES = [b'"type":"' + kind for kind in (b"task.", b"paths.", b"lease.", b"entry.written", b"call.refused")]

_MOVES_TASK = frozenset(kind.name for kind in (tasks.ADDED, *tasks.LIFE_CYCLE))
_LEADS_TO = {kind.name: state for kind, (_, state) in tasks.LIFE_CYCLE.items()}
_ENDS_CLAIM = frozenset(kind.name for kind, (sources, _) in tasks.LIFE_CYCLE.items() if "claimed" in sources)
_ENDS_READY = frozenset(kind.name for kind, (sources, _) in tasks.LIFE_CYCLE.items() if "ready" in sources)


def _is_setback(event: Event[Any]) -> bool:
    if event.type == tasks.ATTEMPT_FAILED.name:
        # Without a fence it only follows a failed landing.
        return "fence" in event.data
    if event.type == tasks.EXPIRED.name:
        return not event.data.get("lapsed")
    if event.type == reviews.REVIEWED.name:
        return bool(event.data["verdict"] == "contest")
    return event.type == landing.FAILED.name


class Tally:
    """Counts events after the position `after`, and the part of each span that lies after `start_ms`.

    It is also fed the earlier events of whatever was under way as the period began. For tasks that were
    ready throughout, their ids and topics in `ready` do instead.
    """

    def __init__(self, after: int, start_ms: int, ready: Iterable[tuple[str, str]]) -> None:
        self.agents: dict[str, Counter[str]] = defaultdict(Counter)
        self.topics: dict[str, Counter[str]] = defaultdict(Counter)
        self.paths: dict[str, Counter[str]] = defaultdict(Counter)
        # Of the period, by task and with the latest last: who is credited with it, its landing, and the
        # events that say why an attempt came to nothing.
        self.done_by: dict[str, str] = {}
        self.landed: dict[str, Event[Any]] = {}
        self.setbacks: dict[str, list[Event[Any]]] = {}
        # Of those tasks, at the period's end.
        self.states: dict[str, tasks.State] = {}
        self._after = after
        self._start_ms = start_ms
        # What is under way: by task, by task, by agent, and by task.
        self._held: dict[str, tuple[str, str, int]] = {}
        self._ready = {task: (topic, start_ms) for task, topic in ready}
        self._queued: dict[str, tuple[int, str, int]] = {}
        self._submitted_by: dict[str, str] = {}
        # By `task:ID` or `agent:NAME`. An expiry is written only when somebody next looks.
        self._deadlines: dict[str, int] = {}
        # Those whose latest work changed nothing.
        self._unchanged: set[str] = set()
        # The latest command that added tasks, and those tasks.
        self._added: tuple[int, set[str]] = (0, set())

    def feed(self, events: Iterable[Event[Any]], end_ms: int) -> None:
        for event in events:
            if event.seq > self._after and _is_setback(event):
                self.setbacks[event.data["id"]] = [*self.setbacks.pop(event.data["id"], ()), event]
            if event.type in _MOVES_TASK:
                self._task(event)
                self._note_state(event)
            elif event.type == landing.LANDED.name:
                if not event.data["file_count"]:
                    self._unchanged.add(event.data["id"])
                elif event.seq > self._after:
                    self.landed[event.data["id"]] = event
            elif event.type == "entry.written":
                self._count(event, event.actor, "tokens", event.data["tokens"])
            elif event.type == "lease.renewed":
                if event.data["resource"] in self._deadlines:
                    self._deadlines[event.data["resource"]] = event.data["deadline_ms"]
            else:
                self._path(event)
        for task in list(self._held):
            self._end_claim(task, end_ms)
        for task in list(self._ready):
            self._end_ready(task, end_ms)
        for agent in list(self._queued):
            self._end_wait(agent, end_ms)

    def _note_state(self, event: Event[Any]) -> None:
        task = event.data["id"]
        if event.type in _LEADS_TO and (task in self.setbacks or task in self.done_by or task in self.landed):
            self.states[task] = _LEADS_TO[event.type]

    def _task(self, event: Event[Any]) -> None:
        task, kind, now_ms = event.data["id"], event.type, event.board_ms
        if kind == tasks.ADDED.name:
            self._added = self._added if self._added[0] == event.cmd else (event.cmd, set())
            self._added[1].add(task)
        elif "fence" in event.data and (
            event.by == finishing.NAME or (event.cmd == self._added[0] and task in self._added[1])
        ):
            # An import holds a done or parked task for an instant, which is nobody's work.
            self._ready.pop(task, None)
            return
        if event.data.get("git", {}).get("unchanged"):
            self._unchanged.add(task)
        if kind in _ENDS_CLAIM:
            self._end_claim(task, now_ms)
        if kind in _ENDS_READY:
            self._end_ready(task, now_ms)
        if kind == tasks.READY.name:
            self._ready[task] = (event.topic or "", now_ms)
        elif kind == tasks.CLAIMED.name:
            self._unchanged.discard(task)
            self._held[task] = (event.actor, event.topic or "", now_ms)
            self._deadlines[f"task:{task}"] = event.data["deadline_ms"]
            self._count(event, event.actor, "retries", int(event.data["attempt"] > 1))
            if waited_ms := self._since(now_ms - event.data.get("waited_ms", 0), now_ms):
                self.agents[event.actor]["waited_ms"] += waited_ms
        elif kind in (tasks.SUBMITTED.name, tasks.QUEUED.name) and "fence" in event.data:
            self._submitted_by[task] = event.actor
        elif kind == tasks.DONE.name:
            worker = self._worker(event)
            self._count_done(event, worker, 1)
            if event.seq > self._after:
                self.done_by[task] = worker
        elif kind == tasks.REOPENED.name:
            if (credited := self.done_by.pop(task, None)) and event.by == "review":
                self._count_done(event, credited, -1)
        elif kind == tasks.ATTEMPT_FAILED.name:
            self._count(event, self._worker(event), "failures")
        elif kind == tasks.EXPIRED.name:
            self._count(event, event.data["holder"], "expiries")

    def _worker(self, event: Event[Any]) -> str:
        """After a review or a landing, the one who did the work is not the event's actor."""
        worker = self._submitted_by.pop(event.data["id"], "")
        return event.actor if "fence" in event.data or not worker else worker

    def _count_done(self, event: Event[Any], worker: str, amount: int) -> None:
        self._count(event, worker, "done", amount)
        if event.data["id"] in self._unchanged:
            self._count(event, worker, "unchanged", amount)

    def _path(self, event: Event[Any]) -> None:
        kind, _, path = (event.about or "").partition(":")
        data, counts = event.data, event.seq > self._after
        if event.type == "call.refused" and kind == "path" and counts:
            self.paths[path]["refusals"] += 1
        elif event.type == "paths.queued":
            if self._queued.get(event.actor, (0,))[0] != data["ticket"]:
                self._end_wait(event.actor, event.board_ms)
                self._queued[event.actor] = (data["ticket"], path, event.board_ms)
                if counts:
                    self.paths[path]["waits"] += 1
            self._deadlines[f"agent:{event.actor}"] = data["deadline_ms"]
        elif event.type in ("paths.handed_over", "paths.left_queue"):
            self._end_wait(data.get("holder") or data["agent"], event.board_ms)
        elif event.type == "paths.released" and data["why"] == "expired":
            self._count(event, data["holder"], "expiries")

    def _count(self, event: Event[Any], agent: str, what: str, amount: int = 1) -> None:
        if event.seq > self._after:
            self.agents[agent][what] += amount
            if event.topic is not None:
                self.topics[event.topic][what] += amount

    def _since(self, from_ms: int, to_ms: int) -> int:
        return max(0, to_ms - max(from_ms, self._start_ms))

    def _end_claim(self, task: str, now_ms: int) -> None:
        now_ms = min(now_ms, self._deadlines.pop(f"task:{task}", now_ms))
        if (held := self._held.pop(task, None)) and (ms := self._since(held[2], now_ms)):
            self.agents[held[0]]["held_ms"] += ms
            self.topics[held[1]]["held_ms"] += ms

    def _end_ready(self, task: str, now_ms: int) -> None:
        if (ready := self._ready.pop(task, None)) and (ms := self._since(ready[1], now_ms)):
            self.topics[ready[0]]["waited_ms"] += ms

    def _end_wait(self, agent: str, now_ms: int) -> None:
        now_ms = min(now_ms, self._deadlines.pop(f"agent:{agent}", now_ms))
        if (queued := self._queued.pop(agent, None)) and (ms := self._since(queued[2], now_ms)):
            self.agents[agent]["waited_ms"] += ms
            self.paths[queued[1]]["waited_ms"] += ms
