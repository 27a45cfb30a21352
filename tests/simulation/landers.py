"""Workers on branches, and landers that are slow, freeze or die at any point."""

from tests.simulation.checks import Check, require
from tests.simulation.landing import Landing
from tests.simulation.moves import Call, Moves

_LANDERS = ("lead", "lead", "solo", "solo", "rex", "pat")
_FILES = ("src/a.py", "src/ui/c.js", "docs/d.md", "README")


class LandingMoves(Moves):
    """A single move may come from anyone, at any time. It may be stale, but never lies about git."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._landings = self._model.landings
        self._commits = 0

    def _commit(self):
        self._commits += 1
        return f"{self._commits:040x}"

    def _target(self):
        return self.weighted({"main": 5, "origin/next": 1})

    def _lander(self, viewer, target=None):
        own = [name for name, one in self._landings.targets.items() if one.lander == viewer.name]
        target = target or (own[0] if own else self._target())
        fence = self._landings.targets[target].fence or 1
        return {"target": target, "fence": fence if self.chance(0.9) else fence - 1}

    def _agent_for(self, tool):
        landers = [one.lander for one in self._landings.targets.values() if one.lander]
        if tool.endswith("_landing") and self.chance(0.85):
            return self._pick(landers if landers and tool != "claim_landing" else _LANDERS)
        return super()._agent_for("release_task" if tool == "start_branch" else tool)

    def start_branch(self, viewer):
        held, target = self._model.held_by(viewer), self._target()
        task = self._pick(held) if held and self.chance(0.9) else self._task(viewer, "claimed", "landing")
        base = self._landings.targets[target].commits[-1]
        return {"id": task.id, "fence": task.fence or 1, "target": target, "branch": "work", "base": base}

    def release_task(self, viewer):
        given = super().release_task(viewer)
        return given | {"git": self._git(given["fence"])}

    def _git(self, fence):
        """Now and then a worker has changed nothing, or names no commit."""
        branch = self._landings.branches.get(fence)
        if self.chance(0.05 if branch or self._model.settings.get("tasks.land_into") else 0.7):
            return None
        return {
            "branch": "work",
            "commit": branch.base if branch and branch.base and self.chance(0.1) else self._commit(),
        }

    def claim_landing(self, viewer):
        return {"target": self._target(), "ttl_s": self._pick((5, 40))}

    def release_landing(self, viewer):
        return self._lander(viewer)

    resume_landing = release_landing

    def stop_landing(self, viewer):
        return self._lander(viewer) | {"why": "target_red", "detail": self._word()}

    def _begin(self, lander, attempts):
        merges = [
            {"id": name, "fence": fence, "merge_commit": self._commit(), "files": self._some(_FILES)}
            for name, fence in attempts
        ]
        return lander | {
            "base": self._landings.targets[lander["target"]].commits[-1],
            "commit": merges[-1]["merge_commit"],
            "tasks": merges,
            "checks": [{"command": "make test", "result": self._pick(("passed", "flaky"))}],
        }

    def begin_landing(self, viewer):
        task = self._task(viewer, "landing", "cancelled", "review")
        return self._begin(self._lander(viewer), [(task.id, task.fence or 1)])

    def finish_landing(self, viewer):
        lander = self._lander(viewer)
        target = self._landings.targets[lander["target"]]
        if target.open:
            return lander | {"commit": target.open.commit, "landed": self._landings.swap(target.open)}
        return lander | {"commit": target.commits[-1], "landed": True}

    def fail_landing(self, viewer):
        task = self._task(viewer, "landing")
        return self._failure(self._lander(viewer), task.id, task.fence or 1)

    def _failure(self, lander, name, fence):
        why, detail = self._pick(("conflict", "check", "missing")), self._word(self._model.tasks[name].topic)
        return lander | {
            "id": name,
            "task_fence": fence,
            "why": why,
            "detail": detail,
            "files": self._some(_FILES),
        }

    def landing_queue(self, viewer):
        return {"target": self._maybe(0.5, self._target()), "since": self._maybe(0.5, str(self._position()))}

    def why(self, viewer):
        commits = self._landings.targets["main"].commits
        return {"target": f"commit:{self._pick(commits)}"} if self.chance(0.2) else super().why(viewer)

    def worker(self):
        """Takes a task through a branch and any review. Each call that it yields is sent its reply."""
        agent = self._pick(("solo", "ann", "al", "wes", "lead"))
        topic = self._topic(self._viewer_of(agent))
        task = {"id": self._word(topic, is_name=True), "title": self._word(topic), "topic": topic}
        task |= {"review": self.chance(0.35), "paths": self._some(_FILES, 1) if self.chance(0.4) else []}
        task |= {"inputs": [self._uri(self._viewer_of(agent))]}
        dependent = task | {"id": self._word(topic, is_name=True), "after": [task["id"]]}
        yield Call("lead", "add_tasks", {"tasks": [task, dependent] if self.chance(0.4) else [task]})
        claim = yield Call(agent, "claim_task", {"id": task["id"]})
        if not claim["ok"]:
            return
        held, target = {"id": task["id"], "fence": claim["task"]["fence"]}, self._target()
        base = self._landings.targets[target].commits[-1]
        yield Call(agent, "start_branch", held | {"target": target, "branch": "work", "base": base})
        report = held | {
            "outcome": "done",
            "digest": self._word(topic),
            "git": self._git(held["fence"]) or {},
        }
        if (yield Call(agent, "release_task", report)).get("state") == "review":
            # A later commit must not take the place of the one that is being reviewed.
            yield Call(agent, "release_task", report | {"git": {"branch": "work", "commit": self._commit()}})
            yield Call("rex", "review", {"target": task["id"], "verdict": "endorse", "fence": held["fence"]})
        if dependent["id"] in self._model.tasks:
            yield Call("pat", "claim_task", {"id": dependent["id"]})

    def lander(self):
        """One round, by what the board tells it. It yields None where it may freeze or die."""
        agent, target = self._pick(_LANDERS), self._target()
        claim = yield Call(agent, "claim_landing", {"target": target, "ttl_s": self._pick((5, 40))})
        if not claim["ok"]:
            return
        lander = {"target": target, "fence": claim["fence"]}
        queue = yield Call(agent, "landing_queue", {"target": target, "budget_tokens": 20_000})
        if not queue["ok"]:
            return
        (state,), commits = (
            queue["targets"],
            {(row["id"], row["fence"]): row["commit"] for row in queue["waiting"]},
        )
        if "open_commit" in state:
            batch = {key: commit for key, commit in commits.items() if key[0] in state["open_tasks"]}
            landing = Landing(target, state["open_base"], state["open_commit"], batch)
            # With a narrow grant it is shown only a part, but git moves the whole.
            landing = landing._replace(tasks=self._landings.targets[target].open.tasks | batch)
        elif batch := dict(list(commits.items())[: self._pick((1, 2, 4))]):
            begin = self._begin(lander, batch)
            yield from self._meanwhile(target, batch)
            if self.chance(0.2):
                yield Call(agent, "fail_landing", self._failure(lander, *next(iter(batch))))
                return
            if not (yield Call(agent, "begin_landing", begin))["ok"]:
                return
            landing = Landing(target, begin["base"], begin["commit"], batch)
            yield from self._meanwhile(target, batch)
        else:
            yield Call(agent, "release_landing", lander)
            return
        landed = self._landings.swap(landing)
        yield from self._meanwhile(target, batch)
        finished = yield Call(agent, "finish_landing", lander | {"commit": landing.commit, "landed": landed})
        for name in finished.get("landed", ()):
            fences = [fence for other, fence in landing.tasks if other == name]
            require(self._landings.branches[fences[0]].has_landed, Check.LANDED, name, "is in", finished)
        yield Call(agent, "release_landing", lander)

    def _meanwhile(self, target, batch):
        """Left to chance, little would happen to a task in the moments that matter."""
        name, _ = self._pick(list(batch))
        if self.chance(0.15):
            yield Call("lead", "edit_task", {"id": name, "state": self._pick(("cancelled", "open"))})
        if self.chance(0.1):
            self._landings.targets[target].commits.append(self._commit())
        yield None
