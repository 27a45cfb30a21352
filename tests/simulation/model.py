"""The board as the manual describes it. It shares no code with the product.

It follows the journal, and objects to an event that the manual rules out. It takes outcomes from events, such
as who won, and works out what follows from them: readiness, attempts, collisions and who sees what.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from tests.simulation.checks import Check, require
from tests.simulation.landing import Landings
from tests.simulation.schedules import Schedules
from tests.simulation.spend import BUDGETS, Spend

FINISHED = ("done", "failed", "cancelled")
HANDED_IN = ("review", "landing", "done")
OUTCOMES = {
    "task.done": "done",
    "task.submitted": "done",
    "task.queued": "done",
    "task.deferred": "done",
    "task.attempt_failed": "failed",
    "task.returned": "returned",
    "task.parked": "blocked",
}
_PHASES = {"task.done": "done", "task.submitted": "review", "task.queued": "landing"}
_CHANGES = ("task.added", "task.edited", "task.claimed")
RIGHTS = {
    "reader": {"read"},
    "worker": {"read", "work"},
    "planner": {"read", "work", "plan"},
    "reviewer": {"read", "work", "settle"},
    "auditor": {"read", "audit"},
    "operator": {"read", "work", "plan", "settle", "audit", "operate"},
}
_DEFAULTS = {
    "claims.ttl_s": 1800,
    "claims.kept_ttl_s": 300,
    "paths.ignore_case": True,
    "paths.passes": 3,
    "review.max_rejections": 3,
    "tasks.backoff_s": 5,
    "tasks.max_returns": 3,
    "tasks.max_waits": 12,
    "tasks.skip_returned_s": 300,
}
_UNCONFIRMED_MS = 60_000


def covers(patterns, topic):
    return _covers(tuple(patterns), topic)


@cache
def _covers(patterns, topic):
    words = topic.split(".")
    for pattern in patterns:
        *root, last = pattern.split(".")
        if pattern == topic or (last == "*" and words[:-1] == root):
            return True
        if last == "**" and words[: len(root)] == root:
            return True
    return False


def is_interruption(event):
    """Of a return: it does not count against the task."""
    return not {"returns", "waits"} & set(event.data)


class Viewer(NamedTuple):
    """An agent under its grant. With a token that has ended, it has no rights and no topics."""

    name: str
    rights: set
    topics: tuple

    def sees(self, topic):
        return "audit" in self.rights or covers(self.topics, topic)

    def sees_event(self, event):
        if "audit" in self.rights:
            return True
        addressed = event.audience is None or self.name in event.audience
        return addressed and all(self.sees(topic) for topic in (event.topic, *event.also) if topic)


@dataclass
class Task:
    id: str
    topic: str
    author: str
    seq: int
    priority: int = 2
    max_attempts: int = 3
    after: list = field(default_factory=list)
    parent: str | None = None
    assignee: str | None = None
    labels: list = field(default_factory=list)
    paths: list = field(default_factory=list)
    gates: list = field(default_factory=list)
    not_before_ms: int = 0
    # One of claimed, review, landing, done and cancelled; or open, which the model resolves for itself.
    phase: str = "open"
    parked: bool = False
    # How often it has come back at no cost, by the setting that bounds that.
    rounds: Counter = field(default_factory=Counter)
    is_failed: bool = False
    spent: int = 0
    holder: str | None = None
    fence: int | None = None
    expired_under: str | None = None
    results: list = field(default_factory=list)
    # The last edit of its title, body or results since its work was released.
    rewritten: int | None = None
    # When it was last added, edited or claimed.
    changed: int = 0
    grant: str | None = None
    # The unfinished import that holds it back, and whether its plan has it as done.
    held_by_import: int | None = None
    done_in_plan: bool = False
    children: list = field(default_factory=list)


@dataclass
class Lease:
    holder: str
    deadline_ms: int
    provisional: bool
    ttl_ms: int
    kept: bool
    topic: str | None


class PathClaim(NamedTuple):
    holder: str
    path: str
    task: str | None


@dataclass
class Wait:
    ticket: int
    paths: list
    shared: bool
    passed_by: list = field(default_factory=list)


@dataclass
class Message:
    seq: int
    author: str
    thread: str
    recipients: set
    blind: set = field(default_factory=set)
    read_by: set = field(default_factory=set)

    @property
    def readers(self):
        return {self.author, *self.recipients, *self.blind}


class Version(NamedTuple):
    seq: int
    author: str
    appends: bool


class Model:
    def __init__(self, wall_ms):
        self.wall_ms, self.now_ms = wall_ms, 0
        self.events = []
        self.settings = dict(_DEFAULTS)
        self.grants = {}
        self.tasks = {}
        self.ended_imports = set()
        self.leases = {}
        # For each fence of a task: the task, its holder, and how the holder released it.
        self.attempts = {}
        self.returned = defaultdict(dict)
        # The fence of each claim, and whether it is shared.
        self.paths = {}
        self.waits = {}
        self.entries = defaultdict(list)
        self.mailed = defaultdict(list)
        self.messages = {}
        self.erased = set()
        self.landings = Landings(self)
        self.open_gates, self.gate_seqs = set(), {}
        # Those who have claimed a task that another added.
        self.workers = set()
        self.schedules = Schedules(self)
        self.spend = Spend(self, covers)

    def move_clock(self, ms):
        self.wall_ms += ms
        self.now_ms += max(0, ms)

    def viewer(self, name, grant, token_sha256):
        if grant is None:
            return Viewer(name, RIGHTS["operator" if name == "operator" else "planner"], ("**",))
        terms = self.grants.get(grant)
        if not terms or terms["token_sha256"] != token_sha256 or self.now_ms >= terms["deadline_ms"]:
            return Viewer(name, set(), ())
        return Viewer(name, RIGHTS[terms["role"]], tuple(terms["topics"]))

    def open_children(self, task):
        return [child for child in task.children if self.tasks[child].phase not in ("done", "cancelled")]

    def waits_for(self, task):
        unmet = self.open_children(task)
        while task:
            unmet += (needed for needed in task.after if self.tasks[needed].phase != "done")
            unmet += (f"gate {name}" for name in task.gates if name not in self.open_gates)
            task = self.tasks.get(task.parent)
        return unmet

    def state(self, task):
        if task.phase in ("review", "landing") and self.waits_for(task) and not self.landings.is_begun(task):
            return "blocked"
        if task.phase != "open":
            return task.phase
        if task.spent >= task.max_attempts:
            return "failed"
        is_held = task.parked or task.held_by_import or task.not_before_ms > self.now_ms
        return "blocked" if is_held or self.waits_for(task) else "ready"

    def held_by(self, viewer):
        mine = (
            task for task in self.tasks.values() if task.phase == "claimed" and task.holder == viewer.name
        )
        return sorted((task for task in mine if viewer.sees(task.topic)), key=lambda task: task.fence)

    @property
    def queue(self):
        return set(self.waits)

    def folded(self, path):
        return f"{path.lower() if self.settings['paths.ignore_case'] else path}".rstrip("/") + "/"

    def within(self, inner, outer):
        return (
            not inner.startswith("@") if outer == "." else self.folded(inner).startswith(self.folded(outer))
        )

    def overlap(self, some, others):
        return any(self.within(one, other) or self.within(other, one) for one in some for other in others)

    def in_the_way(self, agent, paths, shared=False):
        return [
            claim
            for claim, (_, is_shared) in self.paths.items()
            if claim.holder != agent and not (shared and is_shared) and self.overlap(paths, [claim.path])
        ]

    def on_offer(self, viewer, topic=None, labels=()):
        """What a claim without an id may get, best first."""
        fitting = (
            task
            for task in self.tasks.values()
            if task.phase == "open"
            and viewer.sees(task.topic)
            and covers([topic or "**"], task.topic)
            and task.assignee in (None, viewer.name)
            and set(labels) <= set(task.labels)
            and self.returned[viewer.name].get(task.id, 0) <= self.now_ms
            and self.state(task) == "ready"
            and not task.done_in_plan
            and not self.spend.holds_back(task)
            and not self.in_the_way(viewer.name, task.paths)
            and not self.landings.holds_back(viewer.name, task)
        )
        return sorted(fitting, key=lambda task: (task.priority, task.seq))

    def unread(self, agent):
        return [
            name
            for name, message in self.messages.items()
            if (agent in message.recipients or agent in message.blind) and agent not in message.read_by
        ]

    def overdue(self):
        claims = [fence for fence, lease in self.leases.items() if lease.deadline_ms <= self.now_ms]
        return (
            claims
            + self.schedules.overdue()
            + [name for name, one in self.grants.items() if one and one["deadline_ms"] <= self.now_ms]
        )

    def past_half(self, viewer):
        """The fences of its claims that the holder's next call must renew."""
        return {
            fence
            for fence, lease in self.leases.items()
            if lease.holder == viewer.name
            and (lease.topic is None or viewer.sees(lease.topic))
            and 2 * (lease.deadline_ms - self.now_ms) < lease.ttl_ms
        }

    def has_quotas(self):
        on = self.settings.get("policy.quotas", True)
        quotas = (name for name in self.settings if name.startswith("quotas.") and name not in BUDGETS)
        return on and any(self.settings[name] for name in quotas)

    def follow(self, event):
        require(event.seq == len(self.events) + 1, Check.REPLAY, "a gap before", event)
        require(event.board_ms == self.now_ms, Check.TIME, "board time is", self.now_ms, "at", event)
        self.events.append(event)
        listed = (*event.data.get("inputs", ()), *event.data.get("results", ()))
        require(all(" " not in item for item in listed), Check.ERASURE, "prose that cannot be erased:", event)
        self.landings.follow(event)
        self.schedules.follow(event)
        self.spend.follow(event)
        if event.type in OUTCOMES:
            self._released(event, self.tasks[event.data["id"]])
        elif handler := getattr(self, "_" + event.type.replace(".", "_"), None):
            handler(event, event.data)
        if event.type in _CHANGES:
            self.tasks[event.data["id"]].changed = event.seq

    def _setting_changed(self, event, data):
        self.settings[data["name"]] = data["value"]
        if data["value"] is None:
            del self.settings[data["name"]]
            self.settings = _DEFAULTS | self.settings

    def _grant_issued(self, event, data):
        lasts_ms = (data["expires_at"] or 2**53) - self.wall_ms
        self.grants[data["name"]] = data | {"deadline_ms": self.now_ms + lasts_ms}

    def _grant_expired(self, event, data):
        require(self.grants[data["name"]]["deadline_ms"] <= self.now_ms, Check.TIME, "too early:", event)
        self.grants[data["name"]] = None

    def stall(self, ms):
        """The lock was held up to now, and no claim is the worse for it."""
        self.move_clock(ms)
        self.extend(ms)

    def extend(self, ms):
        for lease in self.leases.values():
            if lease.deadline_ms < self.now_ms + ms:
                lease.deadline_ms += ms

    def _grant_revoked(self, event, data):
        self.grants[data["name"]] = None

    def _content_erased(self, event, data):
        self.erased.update(data["seqs"])

    def _task_added(self, event, data):
        require(data["id"] not in self.tasks, Check.RETRY, "added again:", event)
        self.tasks[data["id"]] = Task(data["id"], event.topic, event.actor, event.seq)
        self._task_edited(event, data)

    def _task_edited(self, event, data):
        task = self.tasks[data["id"]]
        if "parent" in data and task.parent:
            self.tasks[task.parent].children.remove(task.id)
        if data.get("parent"):
            self.tasks[data["parent"]].children.append(task.id)
        for name in (
            "priority",
            "max_attempts",
            "after",
            "parent",
            "assignee",
            "labels",
            "gates",
            "paths",
            "results",
            "not_before_ms",
        ):
            setattr(task, name, data.get(name, getattr(task, name)))
        task.not_before_ms = task.not_before_ms or 0
        if data.get("rewrites") and task.phase in HANDED_IN:
            task.rewritten = event.seq

    _task_linked = _task_edited

    def lease(self, event, holder, terms):
        require(terms["fence"] == event.seq, Check.FENCE, "not higher than any before:", event)
        provisional = terms.get("provisional", False)
        lasts_ms = min(terms["ttl_ms"], _UNCONFIRMED_MS) if provisional else terms["ttl_ms"]
        self.leases[terms["fence"]] = Lease(
            holder,
            self.now_ms + lasts_ms,
            provisional,
            terms["ttl_ms"],
            terms.get("kept", False),
            event.topic,
        )

    def live_lease(self, event, fence):
        lease = self.leases.get(fence)
        require(lease and lease.holder == event.actor, Check.FENCE, "not the holder's fence:", event)
        require(lease.deadline_ms > self.now_ms, Check.TIME, "the claim had run out:", event)
        return lease

    def _lease_renewed(self, event, data):
        lease = self.live_lease(event, data["fence"])
        lease.deadline_ms, lease.provisional = self.now_ms + data["ttl_ms"], False
        lease.ttl_ms, lease.kept = data["ttl_ms"], data.get("kept", False)

    def _task_claimed(self, event, data):
        task = self.tasks[data["id"]]
        require(task.phase == "open", Check.ONE_HOLDER, task, "was claimed by", event)
        if event.by == "task_imports":
            # It is held for an instant, to be parked or finished. The release is judged like any other.
            self._hold(event, task)
            return
        require(not task.done_in_plan, Check.REPLY, task, "needs no work, but was claimed by", event)
        require(not self.waits_for(task), Check.PREREQUISITES, task, "waits for", self.waits_for(task))
        if data.get("resumed"):
            require(task.expired_under == event.actor, Check.REPLY, task, "was resumed by", event)
            task.spent -= 1
        require(self.state(task) == "ready", Check.PREREQUISITES, task, "is", self.state(task))
        require(task.assignee in (None, event.actor), Check.REPLY, task, "was claimed by", event)
        require(data["attempt"] == task.spent + 1, Check.REPLY, task, "has another attempt than", event)
        require(not self.in_the_way(event.actor, task.paths), Check.NO_OVERLAP, task, "in", self.paths)
        self.workers |= {event.actor} - {task.author}
        self._hold(event, task)

    def _hold(self, event, task):
        self.lease(event, event.actor, event.data)
        task.phase, task.holder, task.fence, task.expired_under = "claimed", event.actor, event.seq, None
        self.attempts[task.fence] = (task.id, event.actor, None)
        task.rewritten, task.grant, task.is_failed = None, event.grant, False

    def _task_gate_opened(self, event, data):
        self.open_gates.add(data["gate"])
        self.gate_seqs[data["gate"]] = event.seq

    def _task_gate_closed(self, event, data):
        self.open_gates.remove(data["gate"])
        self.gate_seqs[data["gate"]] = event.seq

    def _task_import_held(self, event, data):
        for name in data["ids"]:
            self.tasks[name].held_by_import = data["import_id"]

    def _task_import_ended(self, event, data):
        self.ended_imports.add(data["import_id"])

    def _task_import_released(self, event, data):
        require(data["import_id"] in self.ended_imports, Check.PREREQUISITES, "it is unfinished:", event)
        for name in data["ids"]:
            self.tasks[name].held_by_import = None

    def _task_import_marked_done(self, event, data):
        for name in data["ids"]:
            self.tasks[name].done_in_plan = True

    def _task_progressed(self, event, data):
        self.live_lease(event, data["fence"])

    def _come_back(self, task, bound):
        task.rounds[bound] += 1
        task.parked = task.rounds[bound] >= self.settings[bound] and task.spent < task.max_attempts

    def _task_set_aside(self, event, data):
        task = self.tasks[data["id"]]
        require(task.parked or event.by == "task_imports", Check.REPLY, "too soon:", event)
        task.parked, task.expired_under = True, None

    def _task_answered(self, event, data):
        author = self.events[data.get("message", event.seq) - 1]
        asked = self.events[data["parked"] - 1] if "parked" in data else None
        is_question = asked and asked.data.get("fence", asked.cmd) < asked.cmd
        if author.actor != "operator":
            is_own = is_question and (author.actor == asked.actor or (author.grant or 0) == asked.grant)
            grant = self.grants.get(author.grant)
            require(not is_own, Check.GRANT, "answered its own question:", event)
            require(not author.grant or "plan" in RIGHTS[grant["role"]], Check.GRANT, "no planner:", event)

    def _task_failed(self, event, data):
        self.tasks[data["id"]].is_failed = True

    def _released(self, event, task):
        if event.data.get("by_hand"):
            require(self.state(task) == "ready", Check.PREREQUISITES, task, "was called done by", event)
            task.phase, task.holder, task.fence, task.grant = "done", event.actor, event.seq, event.grant
            task.results, task.rewritten, task.expired_under = [], None, None
            self.attempts[event.seq] = (task.id, event.actor, "done")
            return
        if task.phase == "landing" and event.type != "task.deferred":
            # What is on the target is done, whatever it has come to wait for since its landing began.
            task.phase = "done" if event.type == "task.done" else "open"
            task.spent += event.type == "task.attempt_failed"
            return
        if OUTCOMES[event.type] == "done":
            waits = self.waits_for(task)
            is_right = bool(waits) == (event.type == "task.deferred")
            require(is_right, Check.PREREQUISITES, task, "waits for", waits, "at", event)
        if task.phase in ("review", "landing") and event.type == "task.deferred":
            task.phase = "open"
            return
        if task.phase == "review" and event.type in ("task.done", "task.queued"):
            require(event.actor != task.holder, Check.REPLY, "reviewed its own work:", event)
            require(event.grant is None or event.grant != task.grant, Check.REPLY, "by its own token:", event)
            task.phase = _PHASES[event.type]
            return
        is_current = task.phase == "claimed" and task.fence == event.data.get("fence")
        require(is_current, Check.FENCE, task, "was released by", event)
        self.live_lease(event, task.fence)
        del self.leases[task.fence]
        outcome = OUTCOMES[event.type]
        self.attempts[task.fence] = (task.id, task.holder, outcome)
        task.results = event.data.get("results", [])
        task.phase = _PHASES.get(event.type, "open")
        task.parked = outcome == "blocked"
        if outcome == "failed":
            task.spent += 1
            if task.spent < task.max_attempts:
                pause_s = self.settings["tasks.backoff_s"] * 2 ** min(task.spent - 1, 6)
                task.not_before_ms = self.now_ms + pause_s * 1000
        if (outcome == "returned" and not is_interruption(event)) or event.type == "task.deferred":
            is_waiting = "not_before_ms" in event.data or self.waits_for(task)
            self._come_back(task, "tasks.max_waits" if is_waiting else "tasks.max_returns")
        if outcome == "returned" and "not_before_ms" in event.data:
            task.not_before_ms = event.data["not_before_ms"]
        elif outcome == "returned":
            self.returned[task.holder][task.id] = self.now_ms + self.settings["tasks.skip_returned_s"] * 1000
        elif outcome != "blocked" and event.type != "task.deferred":
            self.returned[task.holder].clear()

    def _task_expired(self, event, data):
        task, lease = self.tasks[data["id"]], self.leases.pop(data["fence"], None)
        require(lease and lease.deadline_ms <= self.now_ms, Check.TIME, lease, "was ended by", event)
        task.phase = "open"
        if not lease.provisional:
            task.spent, task.expired_under = task.spent + 1, lease.holder

    def _task_cancelled(self, event, data, phase="cancelled"):
        task = self.tasks[data["id"]]
        self.leases.pop(task.fence, None)
        task.phase, task.parked, task.not_before_ms, task.expired_under = phase, False, 0, None
        task.done_in_plan = task.is_failed = False

    def _task_reopened(self, event, data):
        task = self.tasks[data["id"]]
        is_finished = self.state(task) in FINISHED or task.is_failed
        if event.by != "review" and (is_finished or task.parked):
            task.rounds.clear()
        # One that has only been given more attempts keeps its count.
        if event.by != "review" and is_finished and (self.state(task) in FINISHED or not data["spent"]):
            task.spent = 0
        self._task_cancelled(event, data, "open")
        if event.by == "review" and event.actor != "operator":
            self._come_back(task, "review.max_rejections")

    def _paths_claimed(self, event, data):
        holder, shared = data["holder"], data.get("shared", False)
        others = self.in_the_way(holder, data["paths"], shared)
        require(not others, Check.NO_OVERLAP, others, "are held at", event)
        self._count_passing(event, holder, data["paths"], shared)
        if "terms" in data:
            self.lease(event, holder, data["terms"])
        for path in data["paths"]:
            self.paths[PathClaim(holder, path, data.get("task"))] = (data.get("terms", data)["fence"], shared)
        self._drop_empty_leases()

    def _count_passing(self, event, holder, paths, shared):
        own = self.waits.get(holder)
        if own and ({*map(self.folded, own.paths)}, own.shared) == ({*map(self.folded, paths)}, shared):
            # It waited its turn, or passes so that neither stalls.
            return
        held = [claim.path for claim in self.paths if claim.holder == holder]
        new = [path for path in paths if not any(self.within(path, one) for one in held)]
        for agent, wait in self.waits.items():
            if agent != holder and not (shared and wait.shared) and self.overlap(new, wait.paths):
                may = wait.passed_by.count(holder) < self.settings["paths.passes"]
                require(may, Check.PASSING, agent, wait, "was passed again by", event)
                wait.passed_by.append(holder)

    def _paths_handed_over(self, event, data):
        require(data["holder"] in self.queue, Check.REPLY, "it was not waiting:", event)
        self._paths_claimed(event, data)
        del self.waits[data["holder"]]

    def _paths_released(self, event, data):
        if data["why"] == "expired":
            require(data["fence"] in self.overdue(), Check.TIME, "too early:", event)
        if data["why"] == "released":
            self.live_lease(event, data["fence"])
        self.paths = {
            claim: terms
            for claim, terms in self.paths.items()
            if not (terms[0] == data["fence"] and claim.path in data["paths"])
        }
        self._drop_empty_leases()

    def _drop_empty_leases(self):
        used = {fence for fence, _ in self.paths.values()}
        used |= {target.fence for target in self.landings.targets.values()}
        self.leases = {f: lease for f, lease in self.leases.items() if f in used or f in self.attempts}

    def _paths_queued(self, event, data):
        before = self.waits.get(event.actor)
        if not before or before.ticket != data["ticket"]:
            self.waits[event.actor] = Wait(data["ticket"], data["paths"], data["shared"])

    def _paths_left_queue(self, event, data):
        self.waits.pop(data["agent"], None)

    def _entry_written(self, event, data):
        versions = self.entries[data["uri"]]
        versions.append(Version(event.seq, event.actor, appends=data["base"] != data["version"]))
        require(data["version"] == len(versions), Check.REPLY, "a version out of turn:", event)
        for task in () if data.get("keeps_digest") else self.tasks.values():
            if task.phase in HANDED_IN and data["uri"] in task.results:
                task.rewritten = event.seq

    def _mail_sent(self, event, data):
        if event.actor not in ("board", "operator"):
            times = self.mailed[event.grant or ("agent", event.actor)]
            times[:] = [*(at_ms for at_ms in times if at_ms > self.now_ms - 3_600_000), self.now_ms]
            require(
                len(times) <= self.settings.get("mail.per_hour", 120), Check.REPLY, "over the rate:", event
            )
        self.messages[data["id"]] = Message(event.seq, event.actor, data["thread"], set(data["recipients"]))

    def _mail_copied(self, event, data):
        self.messages[data["id"]].blind.add(data["to"])

    def _mail_marked(self, event, data):
        self.messages[data["id"]].read_by.add(event.actor)
