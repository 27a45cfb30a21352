"""Landing as the manual describes it, beside a target that only the landers' own moves change."""

from dataclasses import dataclass, field
from typing import NamedTuple

from tests.simulation.checks import Check, require


class Landing(NamedTuple):
    """What a lander has checked. `tasks` has the commit that it merged for each id and fence."""

    target: str
    base: str
    commit: str
    tasks: dict


@dataclass
class Branch:
    target: str
    # None for an agent outside the runner, which starts no branch.
    base: str | None
    # What its holder released, which is what any reviewer saw.
    commit: str | None = None
    has_landed: bool = False
    has_failed: bool = False


@dataclass
class Target:
    commits: list = field(default_factory=lambda: ["0" * 40])
    lander: str | None = None
    fence: int | None = None
    open: Landing | None = None
    # The commits to which the board has heard that it moved.
    finished: dict = field(default_factory=dict)


class Landings:
    def __init__(self, model):
        self._model = model
        self.targets = {"main": Target(), "origin/next": Target()}
        # By the fence of the attempt.
        self.branches = {}
        # The fences of the attempts whose work is on a target.
        self.merged = set()
        # For each task whose last try at landing conflicted: the target with each file.
        self._conflicts = {}

    def waiting(self, target):
        tasks = (task for task in self._model.tasks.values() if task.phase == "landing")
        return [task for task in tasks if self.branches[task.fence].target == target]

    def is_begun(self, task):
        return any(one.open and (task.id, task.fence) in one.open.tasks for one in self.targets.values())

    def holds_back(self, agent, task):
        own = self._conflicts.get(task.id, set())
        rivals = (self._model.tasks[name] for name, files in self._conflicts.items() if files & own)
        return any(one.phase in ("claimed", "landing") for one in rivals) or self._keeps_paths_from(
            agent, task
        )

    def _keeps_paths_from(self, agent, task):
        """An agent's own paths stand in its way while their work has yet to land."""
        model = self._model
        own = (
            (claim, model.tasks[claim.task]) for claim in model.paths if claim.holder == agent and claim.task
        )
        return any(
            other.phase != "claimed"
            and other.fence in self.branches
            and model.overlap([claim.path], task.paths)
            for claim, other in own
        )

    def swap(self, landing):
        """Git's compare-and-swap, which knows no lease. Gives whether the target now contains the commit."""
        commits = self.targets[landing.target].commits
        if commits[-1] == landing.base:
            for (name, fence), commit in landing.tasks.items():
                task = self._model.tasks[name]
                is_wanted = (task.phase, task.fence) == ("landing", fence) and fence not in self.merged
                require(is_wanted, Check.LANDS_ONCE, task, "was merged by", landing)
                require(commit == self.branches[fence].commit, Check.PINNED, task, "was merged by", landing)
                self.merged.add(fence)
            commits.append(landing.commit)
        return landing.commit in commits

    def follow(self, event):
        """Before the rest of the model does."""
        data = event.data
        target = self._model.settings.get("tasks.land_into")
        is_finished = event.type in ("task.submitted", "task.queued", "task.done") and "fence" in data
        if target and is_finished and "commit" in data.get("git", ()):
            self.branches.setdefault(data["fence"], Branch(target, None))
        if handler := getattr(self, "_" + event.type.replace(".", "_"), None):
            handler(event, data)
        if event.type in ("task.submitted", "task.queued") and data.get("fence") in self.branches:
            self.branches[data["fence"]].commit = data["git"]["commit"]
        if event.type in ("task.cancelled", "task.reopened", "task.deferred", "task.attempt_failed"):
            task = self._model.tasks[data["id"]]
            require(not self.is_begun(task), Check.LANDS_ONCE, task, "may be merged, but:", event)

    def _require_lander(self, event):
        target = self.targets[event.data["target"]]
        require(target.lander == event.actor, Check.FENCE, target, "has another lander than", event)
        self._model.live_lease(event, target.fence)
        return target

    def _task_branch_started(self, event, data):
        if self._model.tasks[data["id"]].phase == "claimed":
            self._model.live_lease(event, data["fence"])
            self.branches[data["fence"]] = Branch(data["target"], data["base"])
        require(self.branches[data["fence"]].target == data["target"], Check.REPLY, "another target:", event)

    def _task_queued(self, event, data):
        task = self._model.tasks[data["id"]]
        require(task.fence in self.branches, Check.REPLY, task, "has nothing to land, at", event)

    def _task_lander_started(self, event, data):
        target = self.targets[data["target"]]
        require(target.lander is None, Check.ONE_HOLDER, target, "was claimed by", event)
        self._model.lease(event, event.actor, data["terms"])
        target.lander, target.fence = event.actor, event.seq

    def _task_lander_ended(self, event, data):
        target = self.targets[data["target"]]
        if data.get("expired"):
            require(target.fence in self._model.overdue(), Check.TIME, "too early:", event)
        else:
            self._require_lander(event)
        del self._model.leases[target.fence]
        target.lander = target.fence = None

    def _task_landing_begun(self, event, data):
        target, task = self._require_lander(event), self._model.tasks[data["id"]]
        is_waiting = (task.phase, task.fence) == ("landing", data["fence"]) and not self.is_begun(task)
        require(is_waiting, Check.LANDS_ONCE, task, "is not waiting at", event)
        waits = self._model.waits_for(task)
        require(not waits, Check.PREREQUISITES, task, "waits for", waits, "at", event)
        target.open = target.open or Landing(data["target"], data["base"], data["commit"], {})
        require(target.open.commit == data["commit"], Check.LANDS_ONCE, target.open, "is open at", event)
        target.open.tasks[task.id, task.fence] = data["task_commit"]

    def _leave(self, event, data):
        target = self._require_lander(event)
        # Landers that froze still have the whole of it.
        rest = {key: commit for key, commit in target.open.tasks.items() if key[0] != data["id"]}
        target.open = target.open._replace(tasks=rest) if rest else None
        return target

    def _task_landing_aborted(self, event, data):
        require(data["fence"] not in self.merged, Check.LANDS_ONCE, "it is merged, but:", event)
        self._leave(event, data)

    def _task_landed(self, event, data):
        self._conflicts.pop(data["id"], None)
        branch = self.branches[data["fence"]]
        require(not branch.has_landed, Check.LANDS_ONCE, "again:", event)
        require(data["task_commit"] == branch.commit, Check.PINNED, branch, "is not what landed at", event)
        if branch.commit != branch.base:
            require(data["fence"] in self.merged, Check.LANDED, "it is not on the target at", event)
            self._leave(event, data).finished.setdefault(data["commit"], []).append(event.topic)
        branch.has_landed = True

    def _task_landing_failed(self, event, data):
        self._require_lander(event)
        self.branches[data["fence"]].has_failed = True
        files = data["files"] if data["why"] == "conflict" else ()
        self._conflicts[data["id"]] = {(data["target"], name) for name in files}

    def _task_landing_stopped(self, event, data):
        self._require_lander(event)

    _task_landing_resumed = _task_landing_stopped

    def _task_done(self, event, data):
        task = self._model.tasks[data["id"]]
        branch = self.branches.get(task.fence)
        # By hand, the verdict on `finish_task` has required the person's word for it.
        is_excused = branch is None or data.get("by_hand")
        require(is_excused or branch.has_landed, Check.LANDED, task, "has not landed at", event)

    def _paths_released(self, event, data):
        task = self._model.tasks.get(self._model.attempts.get(data["fence"], (None,))[0])
        if task and (task.phase, task.fence) == ("landing", data["fence"]) and data["why"] != "forced":
            wanted = {*map(self._model.folded, task.paths)} & {*map(self._model.folded, data["paths"])}
            require(not wanted, Check.PATHS_KEPT, task, "lost paths at", event)

    def foresee(self, viewer, tool, given):
        """The outcomes that a landing operation may have."""
        model, target = self._model, self.targets[given["target"]]
        holds = (target.lander, target.fence) == (viewer.name, given.get("fence"))
        topics = [model.tasks[name].topic for name, _ in target.open.tasks] if target.open else []
        is_hidden = not all(map(viewer.sees, topics))
        task = model.tasks.get(given.get("id"))
        is_unknown = task is None or not viewer.sees(task.topic)

        def waits(name, fence):
            found = [one for one in self.waiting(given["target"]) if (one.id, one.fence) == (name, fence)]
            return bool(found) and viewer.sees(found[0].topic) and not self.is_begun(found[0])

        if tool == "start_branch":
            is_own = task and (task.phase, task.holder, task.fence) == (
                "claimed",
                viewer.name,
                given["fence"],
            )
            return "not_found" if is_unknown else "ok" if is_own else "stale_claim"
        if tool == "claim_landing":
            return "ok" if target.lander == viewer.name or not (target.lander or is_hidden) else "held"
        if tool == "release_landing":
            return "ok"
        if tool == "finish_landing" and is_hidden:
            return "held"
        if tool == "finish_landing" and not (target.open and target.open.commit == given["commit"]):
            was_heard = any(map(viewer.sees, target.finished.get(given["commit"], ())))
            return "ok" if was_heard or not given["landed"] else "conflict"
        if not holds:
            return "stale_claim"
        if tool == "begin_landing":
            can_begin = not target.open and all(waits(one["id"], one["fence"]) for one in given["tasks"])
            return "held" if is_hidden else "ok" if can_begin else "conflict"
        if tool == "fail_landing":
            branch = self.branches.get(given["task_fence"])
            is_repeat = branch and branch.has_failed and model.attempts[given["task_fence"]][0] == given["id"]
            may = is_repeat or waits(given["id"], given["task_fence"])
            return "not_found" if is_unknown else "ok" if may else "conflict"
        return "ok"
