"""A worker on a branch and a lander, as the board sees them. The commits are made up."""

import hashlib

TARGET = "tallyboard/landed"


def commit(name):
    return hashlib.sha1(name.encode()).hexdigest()


BASE = commit("base")


async def on_branch(agent, task_id):
    task = (await agent.claim_task(id=task_id))["task"]
    started = await agent.start_branch(
        id=task_id, fence=task["fence"], target=TARGET, branch=f"task/{task_id}", base=BASE
    )
    assert started["ok"], started
    return task


async def hand_in(agent, task_id, at=None):
    """Gives the task as it was claimed, with the `state` and `commit` of its release."""
    task = await on_branch(agent, task_id)
    git = {"branch": f"task/{task_id}", "commit": at or commit(f"{task_id} {task['attempt']}")}
    released = await agent.end(task, git=git)
    assert released["ok"], released
    return task | {"state": released["state"], "commit": git["commit"], "git": git}


class Lander:
    def __init__(self, agent, fence):
        self.agent, self.lease = agent, {"target": TARGET, "fence": fence}

    @classmethod
    async def start(cls, agent, ttl_s=60):
        return cls(agent, (await agent.claim_landing(target=TARGET, ttl_s=ttl_s))["fence"])

    async def begin(self, *tasks, files=("a.py",), checks=(), to="tip"):
        merges = [
            {"id": t["id"], "fence": t["fence"], "merge_commit": commit(f"merge {t['id']}"), "files": files}
            for t in tasks
        ]
        return await self.agent.begin_landing(
            **self.lease, base=BASE, commit=commit(to), tasks=merges, checks=checks
        )

    async def finish(self, landed=True, to="tip"):
        return await self.agent.finish_landing(**self.lease, commit=commit(to), landed=landed)

    async def land(self, *tasks, to="tip", **merged):
        begun = await self.begin(*tasks, to=to, **merged)
        assert begun["ok"], begun
        return await self.finish(to=to)

    async def fail(self, task, why="conflict", **report):
        return await self.agent.fail_landing(
            **self.lease, id=task["id"], task_fence=task["fence"], why=why, **report
        )
