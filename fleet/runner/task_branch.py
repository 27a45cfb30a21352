"""One attempt's branch: from the target's tip at the claim, to the commit that is released."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from tallyboard.board.workspace.locate import Place
from tallyboard.fleet import copies, git
from tallyboard.fleet.config import Config
from tallyboard.fleet.landing.stop import Stop
from tallyboard.fleet.landing.target import Target
from tallyboard.fleet.runner import branch_names, slot_worktrees
from tallyboard.fleet.runner.board_client import Agent, Claim
from tallyboard.fleet.worktree import Worktree
from tallyboard.kernel import Refusal
from tallyboard.kernel.refusal import listing

_SUBJECT_CHARS = 200


class Objection(NamedTuple):
    """Why work cannot be released as done."""

    outcome: str
    verdict: str


class CheckedOut(Refusal):
    """The person has the branch checked out, and it must not move under them."""


class TaskBranch:
    def __init__(
        self, worktree: Worktree, target: Target, config: Config, agent: Agent, claim: Claim
    ) -> None:
        self._worktree, self._target, self._config = worktree, target, config
        self._agent, self._claim = agent, claim
        self._repository = target.repository.checkout.worktree
        self._name = self._base = self._commit = ""
        self._announced: int | None = None

    @property
    def git(self) -> dict[str, str] | None:
        """For the release."""
        return {"branch": self._name, "commit": self._commit} if self._commit else None

    def folder(self, place: Place) -> Path:
        """The same subfolder that the runner was started in, if the worktree has it."""
        folder = self._worktree.path / place.folder.relative_to(self._repository)
        return folder if folder.is_dir() else self._worktree.path

    async def start(self, environment: Mapping[str, str]) -> tuple[str, dict[str, str]]:
        """Gives a note for the end of the hand-over, and more for the command's environment."""
        worktree, target = self._worktree, self._target
        self._base = await target.tip()
        try:
            self._name = await branch_names.take(target, self._agent, self._claim, self._base)
        except Stop as stop:
            raise Refusal("unavailable", stop.detail) from None
        await self.announce(self._claim.fence)
        await slot_worktrees.vacate(target, self._config, self._name)
        if checkout := target.repository.checkouts().get(self._name):
            raise CheckedOut(
                "held", f"{self._name} is checked out in {checkout.worktree}. Leave it, then reopen."
            )
        earlier = await self._earlier_work()
        worktree.env, note = environment, ""
        if earlier:
            await worktree.switch(self._base)
            merged = await target.bridge(self._base, earlier[0])
            conflicts = await worktree.resume(self._name, earlier, merged)
            marked = await git.conflict_markers(self._repository, self._base, earlier[0])
            note = f"\nThis folder has the work of earlier attempts, with {target.name} merged in.\n"
            if files := sorted({*conflicts, *marked}):
                note += (
                    "These files conflict. Edit each to what it should be, with no conflict markers left, "
                    "or delete it. You need not commit.\n" + "".join(f"  {name!r}\n" for name in files)
                )
        else:
            await worktree.switch(self._base, self._name)
        own = {"TALLYBOARD_BRANCH": self._name, "TALLYBOARD_BASE": self._base}
        return note.encode(errors="replace").decode(), own | await worktree.environment()

    async def announce(self, fence: int) -> None:
        """Once for each fence, or a release as done would pass the queue by."""
        if self._name and self._announced != fence:
            await self._agent.require(
                "start_branch",
                id=self._claim.id,
                fence=fence,
                target=self._target.name,
                branch=self._name,
                base=self._base,
                needs_checks=bool(self._config.check),
            )
            self._announced = fence

    async def publish(self) -> None:
        if not (self._name and self._target.remote):
            return
        # While the command runs, nothing has taken them out.
        if not await copies.committed(self._repository, self._config, self._base, f"refs/heads/{self._name}"):
            await self._target.publish(self._name)

    async def finish(self, has_succeeded: bool) -> Objection | None:
        """Commits what the command has left, and lets go of the branch."""
        worktree, claim = self._worktree, self._claim
        if not self._name:
            return None
        if worktree.branch != self._name:
            await self._delete_if_empty()
            return Objection("returned", f"The worktree was no longer on {self._name}.")
        title = " ".join(claim.title.split())[:_SUBJECT_CHARS]
        saved = await worktree.save(title if has_succeeded else f"Unfinished: {title}")
        self._commit = saved.commit
        if not await self._delete_if_empty():
            await self.publish()
        if saved.elsewhere:
            return Objection(
                "blocked", f"Some work cannot land from here, and is kept in {saved.elsewhere[0]}."
            )
        if not has_succeeded:
            return None
        if files := saved.untouched or await git.conflict_markers(self._repository, self._base, saved.commit):
            return Objection("failed", f"Conflicts are not resolved in {listing(files, 5)}.")
        if claim.paths:
            span = f"{self._base}...{saved.commit}"
            if (await git.run(self._repository, "diff", "--quiet", span, "--", check=False)).ok:
                return Objection("blocked", "It names paths, but its command changed nothing.")
        return None

    async def _earlier_work(self) -> list[str]:
        found = [await git.resolve(self._repository, f"refs/heads/{self._name}")]
        if self._claim.attempt > 1 or self._claim.branches:
            found.append(await self._target.fetch_branch(self._name))
        # That of an agent outside the runner, which had a branch of its own.
        if (failure := self._claim.not_landed) and failure.get("branch") != self._name:
            found.append(await git.resolve(self._repository, failure["commit"]))
        commits = dict.fromkeys(filter(None, found))
        return [commit for commit in commits if not await self._target.has_had(self._base, commit)]

    async def _delete_if_empty(self) -> bool:
        """Also if the command released the task itself, and it landed while the branch was checked out."""
        ref = f"refs/heads/{self._name}"
        commit = await git.resolve(self._repository, ref)
        if commit is None:
            return True
        if commit != self._base and not await git.contains(self._repository, self._target.ref, commit):
            return False
        if self._name not in self._target.repository.checkouts():
            await git.run(self._repository, "update-ref", "-d", ref, commit, check=False)
        return True
