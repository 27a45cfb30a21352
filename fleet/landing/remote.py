"""The remote whose branch is the target, with `--push`. No push is forced."""

from collections.abc import Mapping

from tallyboard.fleet.landing.repository import BRANCHES, Repository, complaint
from tallyboard.fleet.landing.stop import Stop

_FETCH = ("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--no-prune")


class Remote:
    def __init__(self, repository: Repository, name: str) -> None:
        self.name = name
        self._repository = repository

    def tracking(self, branch: str) -> str:
        return f"refs/remotes/{self.name}/{branch}"

    async def tips(self, *branches: str) -> dict[str, str]:
        """Of those that the remote has. A name may end in `*`."""
        listed = await self._ask("ls-remote", "--heads", "--", self.name, *(BRANCHES + b for b in branches))
        return {ref.removeprefix(BRANCHES): commit for commit, ref in map(str.split, listed.splitlines())}

    async def fetch(self, *branches: str) -> dict[str, str]:
        """The same, with their commits here."""
        if not (tips := await self.tips(*branches)):
            return {}
        refs = [self.tracking(branch) for branch in tips]
        if (known := await self._repository.resolve(*refs)) != [*tips.values()]:
            specs = (f"+{BRANCHES}{branch}:{self.tracking(branch)}" for branch in tips)
            await self._ask("-c", "core.logAllRefUpdates=true", *_FETCH, "--", self.name, *specs)
            known = await self._repository.resolve(*refs)
        return {branch: commit for branch, commit in zip(tips, known, strict=True) if commit}

    async def push(self, commits: Mapping[str, str]) -> str | None:
        """Gives git's complaint if it was refused. An empty commit deletes the branch."""
        specs = (f"{commit}:{BRANCHES}{branch}" for branch, commit in commits.items())
        options = ("--quiet", "--no-follow-tags", "--recurse-submodules=no")
        done = await self._repository.run("push", *options, "--", self.name, *specs, check=False)
        return complaint(done) if done.status else None

    async def swap(self, branch: str, old: str | None, new: str) -> bool:
        """False if the branch is no longer at `old`. The remote takes only a fast-forward."""
        if (await self.tips(branch)).get(branch) != old:
            return False
        if refused := await self.push({branch: new}):
            if (now := (await self.tips(branch)).get(branch)) != old:
                return now == new
            detail = (
                f"{self.name} refused the push to {branch} ({refused}). Allow it, or give another --into."
            )
            raise Stop("push_refused", detail)
        return True

    async def _ask(self, *arguments: str) -> str:
        if (done := await self._repository.run(*arguments, check=False)).status:
            raise Stop("remote_unreachable", f"Git cannot reach {self.name} ({complaint(done)}). Fix that.")
        return done.out
