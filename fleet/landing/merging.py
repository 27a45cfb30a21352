"""Merging waiting tasks, one on top of the other. No branch moves, and no checkout is touched."""

import asyncio
import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from tallyboard.fleet import copies, git
from tallyboard.fleet.landing.repository import TRAILER
from tallyboard.fleet.landing.target import Target

_SUBJECT_CHARS = 120
# A runner pushes the branch only after its command has released the task.
_PUSH_PAUSES_S = (1, 2, 4, 8)
# An agent names the branch, and the name goes into a refspec.
_PLAIN_BRANCH = re.compile(r"[^\x00-\x20\x7f~^:?*\[\\]+")


class Waiting(NamedTuple):
    id: str
    fence: int
    title: str
    topic: str
    branch: str | None
    commit: str
    base: str | None
    needs_checks: bool | None


class Merge(NamedTuple):
    task: Waiting
    onto: str
    commit: str


class Rejection(NamedTuple):
    task: Waiting
    why: Literal["conflict", "missing"]
    detail: str
    files: Sequence[str] = ()


def message(task: Waiting) -> str:
    """The title stays inside the first line, where nothing is read as a trailer."""
    subject = "".join(char if char.isprintable() else " " for char in f"Land {task.id}: {task.title}")
    return f"{' '.join(subject.split())[:_SUBJECT_CHARS]}\n\n{TRAILER}: {task.id}"


class Merger:
    def __init__(self, target: Target) -> None:
        self._target, self._repository = target, target.repository
        self._tip = ""
        # So that a batch that is tried again is the very commit that was checked.
        self._made: dict[tuple[str, Waiting], Merge | Rejection] = {}

    async def chain(self, tip: str, tasks: Sequence[Waiting]) -> tuple[list[Merge], list[Rejection]]:
        """A task that conflicts only with one before it is in neither list, since that one may yet fail."""
        if tip != self._tip:
            self._tip, self._made = tip, {}
        rejections = await self._missing(tasks)
        missing, merges = [one.task for one in rejections], list[Merge]()
        bases = [task.base for task in tasks if task.base and task.base != tip]
        unmerged = (
            await self._repository.read("rev-list", "--ignore-missing", *bases, f"^{tip}") if bases else ""
        )
        for task in (task for task in tasks if task not in missing):
            may_be_stale = not task.base or task.base in unmerged
            result = await self._merged(merges[-1].commit if merges else tip, task, may_be_stale)
            if isinstance(result, Merge):
                merges.append(result)
            elif isinstance(alone := await self._merged(tip, task, may_be_stale), Rejection):
                rejections.append(alone)
        return merges, rejections

    async def files(self, merges: Sequence[Merge]) -> dict[str, list[str]]:
        """What each merge commit changes."""
        options = (
            "--stdin",
            "--always",
            "-r",
            "-z",
            "--name-only",
            "--no-renames",
            "--ignore-submodules=none",
        )
        listed = await self._repository.run(
            "diff-tree", *options, lines=[f"{m.commit} {m.onto}" for m in merges]
        )
        changed: dict[str, list[str]] = {merge.commit: [] for merge in merges}
        current: list[str] = []
        for name in listed.names:
            if name in changed:
                current = changed[name]
            else:
                current.append(name)
        for task, onto, commit in merges:
            # An agent that commits on the target itself has still changed something.
            if task.base and not changed[commit] and await self._repository.contains(onto, task.commit):
                own = ("diff-tree", *options[2:], task.base, task.commit)
                changed[commit] = (await self._repository.run(*own, check=False)).names
        return changed

    async def _missing(self, tasks: Sequence[Waiting]) -> list[Rejection]:
        found = await self._repository.resolve(*(task.commit for task in tasks))
        absent = [task for task, commit in zip(tasks, found, strict=True) if commit is None]
        branches = [task.branch for task in absent if task.branch and _PLAIN_BRANCH.fullmatch(task.branch)]
        may_follow = self._target.remote and any(name.startswith("tallyboard/task/") for name in branches)
        for pause_s in (0, *(_PUSH_PAUSES_S if may_follow else ())):
            if not (branches and absent):
                break
            await asyncio.sleep(pause_s)
            await self._target.fetch_published(*branches)
            found = await self._repository.resolve(*(task.commit for task in absent))
            absent = [task for task, commit in zip(absent, found, strict=True) if commit is None]
        remote = self._target.remote
        where = f"on {remote.name}. Push it" if remote else "in the lander's repository. Commit there"
        return [
            Rejection(task, "missing", f"The commit {task.commit[:12]} is not {where}.") for task in absent
        ]

    async def _merged(self, onto: str, task: Waiting, may_be_stale: bool) -> Merge | Rejection:
        if (onto, task) not in self._made:
            self._made[onto, task] = await self._merge(onto, task, may_be_stale)
        return self._made[onto, task]

    async def _merge(self, onto: str, task: Waiting, may_be_stale: bool) -> Merge | Rejection:
        repository, name = self._repository, self._target.name
        dropped = await self._target.dropped_base(self._tip, task.commit) if may_be_stale else None
        merged = await repository.merge(onto, task.commit, dropped)
        if merged is None:
            return Rejection(task, "conflict", f"It shares no history with {name}. Start from that branch.")
        if merged.conflicts:
            return Rejection(task, "conflict", f"It conflicts with {name}.", merged.conflicts)
        if marked := await git.conflict_markers(repository.checkout.worktree, dropped or onto, task.commit):
            return Rejection(task, "conflict", "It still has conflict markers.", marked)
        if leaked := await copies.committed(
            repository.checkout.worktree, self._target.config, onto, task.commit
        ):
            return Rejection(
                task, "conflict", "Its commits hold files of --copy, which must not land.", leaked
            )
        work = task.commit
        if dropped:
            # As a parent, it would bring back the history that the person has squashed or reset away.
            work = await repository.commit(merged.tree, [onto], f"Carry {task.commit} over to {name}")
        return Merge(task, onto, await repository.commit(merged.tree, [onto, work], message(task)))
