"""The branch that tasks start from and land on."""

import re
import shlex
from contextlib import AbstractAsyncContextManager, suppress

from tallyboard.board.user_state import files
from tallyboard.board.workspace.blame import AFRESH, BEFORE_RESET
from tallyboard.board.workspace.git import Checkout
from tallyboard.fleet import git
from tallyboard.fleet.config import Config
from tallyboard.fleet.landing import checkout as checkouts
from tallyboard.fleet.landing import source
from tallyboard.fleet.landing.remote import Remote
from tallyboard.fleet.landing.repository import BRANCHES, Merged, Repository
from tallyboard.fleet.landing.stop import Stop
from tallyboard.kernel import Refusal
from tallyboard.kernel.refusal import listing, quote

DEFAULT = "tallyboard/landed"

_OURS = "tallyboard/"
_GIT_NEEDED = (2, 39)


class Target:
    """Only the default one follows a branch of the person's, which is called its source.

    With `may_switch`, the branch that is checked out becomes the source if no landed work is lost by that.
    """

    def __init__(self, checkout: Checkout, config: Config, *, may_switch: bool = True) -> None:
        self.repository, self.config = Repository(checkout), config
        self.remote = Remote(self.repository, config.push) if config.push else None
        self.branch = config.into or DEFAULT
        self.name = f"{config.push}/{self.branch}" if config.push else self.branch
        self.ref = self.remote.tracking(self.branch) if self.remote else BRANCHES + self.branch
        started_on = checkout.facts().get("branch")
        self.started_on = None if started_on is None or started_on.startswith(_OURS) else started_on
        self._may_switch = may_switch
        self._source_file = checkout.common_dir / "tallyboard-source"
        self._is_valid = False
        # Its tip at the last look.
        self.seen: str | None = None
        # The last tips of the target and its source that were compared, and what stood between them.
        self._compared: tuple[str, str, Stop | None] | None = None

    @property
    def source(self) -> str | None:
        with suppress(FileNotFoundError):
            if self.branch == DEFAULT:
                return self._source_file.read_text(encoding="utf-8").strip() or None
        return None

    async def tip(self) -> str:
        """Where a task starts. It starts there too while the person's commits cannot be taken in."""
        try:
            return (await self.update())[0]
        except Stop as stop:
            raise Refusal("unavailable", stop.detail) from None

    async def update(self) -> tuple[str, Stop | None]:
        """Makes it if need be, and takes in the source. Gives its tip, and what prevented the latter."""
        async with self._locked():
            await self.validate()
            while True:
                tip, theirs = await self._tips(self.source)
                if tip is None:
                    await self._start(theirs)
                    continue
                try:
                    if await self._switch_source(tip, theirs) or (
                        theirs and await self._take_in(tip, theirs)
                    ):
                        continue
                except Stop as stop:
                    return tip, stop
                return tip, None

    async def current(self) -> str | None:
        async with self._locked():
            await self.validate()
            return (await self._tips(None))[0]

    async def has_had(self, tip: str, commit: str) -> bool:
        """Whether `commit` is on it, or was until the person squashed or rebased it."""
        if await self.repository.contains(tip, commit):
            return True
        return await self.repository.fork_point(self.ref, commit) == commit

    async def require_movable(self, old: str, new: str) -> None:
        if checkout := self._checkout():
            await checkouts.require_clear(self.repository, checkout, self.branch, old, new)

    async def move(self, old: str, new: str) -> bool:
        """Compare-and-swap, to a descendant. False if it is no longer at `old`."""
        async with self._locked():
            return await self._move(old, new)

    async def sync(self) -> None:
        """Makes it, and every commit that has been made so far, outlast a power cut."""
        await git.sync(self.repository.checkout, self.ref)

    async def reset(self) -> tuple[str, str | None]:
        """Starts afresh from the person's branch. Gives the new tip, and the old one's branch."""
        if self.branch != DEFAULT:
            raise Refusal(
                "invalid", f"Only {DEFAULT} can be reset, and {self.name} is yours. Use git for that."
            )
        if checkout := self._checkout():
            message = (
                f"{DEFAULT} is checked out in {checkout.worktree}. Switch that to your own branch first."
            )
            raise Refusal("conflict", message)
        async with self._locked():
            await self.validate()
            tip, theirs = await self._tips(self.started_on)
            start, kept = theirs or self._head(), None
            if tip and not await self.repository.contains(start, tip):
                kept = BEFORE_RESET + tip[:12]
                await self.repository.run("update-ref", BRANCHES + kept, tip)
                await git.sync(self.repository.checkout, BRANCHES + kept)
                if self.remote:
                    start = await self.repository.commit(f"{start}^{{tree}}", [start, tip], AFRESH)
            if not await self._move(tip, start, AFRESH):
                raise Refusal("conflict", f"{self.name} has just moved. Try again.")
            self._follow(self.started_on)
            return start, kept

    async def publish(self, branch: str) -> None:
        """So that a lander in another clone finds the commit."""
        if self.remote is None:
            return
        commit = await self.repository.read("rev-parse", "--verify", BRANCHES + branch)
        # The second name is for an attempt that did not go on from what another clone had published.
        if (refused := await self.remote.push({branch: commit})) and await self.remote.push(
            {f"{branch}@{commit[:12]}": commit}
        ):
            raise Refusal(
                "unavailable", f"{self.remote.name} refused the push of {branch} ({refused}). Fix that."
            )

    async def fetch_branch(self, branch: str) -> str | None:
        """What another clone has published of a task."""
        try:
            return (await self.fetch_published(branch)).get(branch)
        except Stop as stop:
            raise Refusal("unavailable", stop.detail) from None

    async def fetch_published(self, *branches: str) -> dict[str, str]:
        if self.remote is None:
            return {}
        async with self._locked():
            return await self.remote.fetch(*branches, *(f"{branch}@*" for branch in branches))

    async def dropped_base(self, tip: str, commit: str) -> str | None:
        """The tip that `commit` started from, if the target has been restarted without it."""
        old = await self.repository.fork_point(self.ref, commit)
        return old if old and not await self.repository.contains(tip, old) else None

    async def bridge(self, tip: str, commit: str) -> str:
        """What to merge into earlier work, so that it brings back nothing that the target has dropped."""
        if old := await self.dropped_base(tip, commit):
            return await self.repository.commit(
                f"{tip}^{{tree}}", [tip, old], f"Follow the restart of {self.name}"
            )
        return tip

    async def _tips(self, branch: str | None) -> tuple[str | None, str | None]:
        """Its own, and that of a branch of the person's. What they have not pushed stays off the remote."""
        if self.remote:
            tips = await self.remote.fetch(*filter(None, (self.branch, branch)))
            self.seen = tips.get(self.branch)
            return self.seen, tips.get(branch or "")
        found = await self.repository.resolve(self.ref, *([BRANCHES + branch] if branch else []))
        self.seen = found[0]
        return self.seen, found[1] if branch else None

    async def require_named(self) -> None:
        """Only the default one is made, since any other name may be misspelt."""
        with suppress(Stop):
            if self.branch != DEFAULT and await self.current() is None:
                raise self._absent()

    def _absent(self) -> Refusal:
        make = (
            ("push", self.remote.name, f"HEAD:{BRANCHES}{self.branch}")
            if self.remote
            else ("branch", self.branch)
        )
        return Refusal(
            "not_found",
            f"There is no branch {quote(self.name)} to land on. "
            f"Check its spelling, or make it with `git {shlex.join(make)}`.",
        )

    async def _start(self, theirs: str | None) -> None:
        if self.branch != DEFAULT:
            raise self._absent()
        if self.started_on:
            theirs = (await self._tips(self.started_on))[1]
        start = theirs or self._head()
        self._follow(self.started_on or self.source)
        await self._move(None, start)

    def _head(self) -> str:
        if commit := self.repository.checkout.facts().get("commit"):
            return commit
        raise Refusal("invalid", f"Your branch has no commit to start {self.name} from. Commit first.")

    def _follow(self, branch: str | None) -> None:
        if self.branch == DEFAULT:
            with files.atomic_write(self._source_file, mode=0o666) as file:
                file.write(f"{branch or ''}\n".encode())

    async def _switch_source(self, tip: str, theirs: str | None) -> bool:
        may_switch, self._may_switch = self._may_switch, False
        if not (may_switch and self.branch == DEFAULT and self.started_on not in (None, self.source)):
            return False
        if (start := (await self._tips(self.started_on))[1]) is None:
            return False
        if theirs and not await self.repository.contains(start, tip):
            if self.remote or self._checkout() or not await self.is_within(tip, theirs, self.source):
                return False
            await self._move(tip, start, AFRESH)
        self._follow(self.started_on)
        return True

    async def is_within(self, tip: str, theirs: str, branch: str | None) -> bool:
        """Whether the person's branch has all that has landed, by a merge, a squash or a rebase."""
        if await self.repository.contains(theirs, tip):
            return True
        merged = await self._merged(tip, theirs, await self._is_rewritten(tip, theirs, branch))
        return merged is not None and merged == (await self.repository.tree(theirs), [])

    async def _is_rewritten(self, tip: str, theirs: str, branch: str | None) -> bool:
        ref = self.remote.tracking(branch or "") if self.remote else f"{BRANCHES}{branch}"
        subject = source.subject(branch, DEFAULT)
        taken = await source.last_taken(self.repository, tip, theirs, ref, subject)
        return taken is not None and await source.is_rewritten(self.repository, tip, theirs, taken, subject)

    async def _merged(self, tip: str, theirs: str, is_rewritten: bool) -> Merged | None:
        if is_rewritten:
            return await source.replay(self.repository, self.ref, tip, theirs)
        return await source.merge(self.repository, tip, theirs)

    async def _take_in(self, tip: str, theirs: str) -> bool:
        """Whether there was anything to take in."""
        repository = self.repository
        if self._compared and self._compared[:2] == (tip, theirs):
            if stop := self._compared[2]:
                raise stop.with_traceback(None)
            return False
        is_rewritten = tip != theirs and await self._is_rewritten(tip, theirs, self.source)
        if not is_rewritten and await repository.contains(tip, theirs):
            self._compared = tip, theirs, None
            return False
        if not await repository.contains(theirs, tip):
            merged = await self._merged(tip, theirs, is_rewritten)
            if merged is None or merged.conflicts:
                stop = self._conflict(merged.conflicts if merged else [], is_rewritten)
                self._compared = tip, theirs, stop
                raise stop
            # With nothing of its own left it restarts, unless that would take force.
            if self.remote or self._checkout() or merged.tree != await repository.tree(theirs):
                theirs = await repository.commit(
                    merged.tree, [tip, theirs], source.subject(self.source, DEFAULT)
                )
        await self._move(tip, theirs)
        return True

    def _conflict(self, paths: list[str], is_rewritten: bool) -> Stop:
        how = f"conflict in {listing(paths)}" if paths else "share no history"
        if paths and is_rewritten:
            how += f": {self.source} was rewritten, and landed work no longer fits it"
        return Stop(
            "source_conflict",
            f"{self.source} and {self.name} {how}. On {self.source}, run `git merge {self.name}`"
            f"{' (which may bring back commits that you dropped)' if is_rewritten else ''}, "
            f"resolve that and commit{', then push' if self.remote else ''}. "
            "Or start afresh with `tallyboard land --reset`.",
        )

    def _checkout(self) -> Checkout | None:
        return None if self.remote else self.repository.checkouts().get(self.branch)

    async def _move(self, old: str | None, new: str, why: str = "tallyboard") -> bool:
        if self.remote:
            return await self.remote.swap(self.branch, old, new)
        await git.sync(self.repository.checkout)
        if old and (checkout := self._checkout()):
            moved = await checkouts.fast_forward(self.repository, checkout, self.branch, old, new)
        else:
            moved = await self.repository.swap(self.ref, old, new, why)
        await self.sync()
        return moved

    async def validate(self) -> None:
        if self._is_valid:
            return
        repository = self.repository
        version = await repository.read("version")
        if tuple(map(int, re.findall(r"\d+", version)[:2])) < _GIT_NEEDED:
            raise Refusal(
                "unavailable", f"Landing needs git 2.39 or later, and this is {version}. Upgrade it."
            )
        named = await repository.run("check-ref-format", "--branch", self.branch, check=False)
        if named.out.strip() != self.branch:
            raise Refusal(
                "invalid", f"{quote(self.branch)} cannot be the name of a branch. Give another --into."
            )
        if self.remote and self.remote.name not in (await repository.read("remote")).split():
            raise Refusal(
                "not_found", f"There is no remote {quote(self.remote.name)}. `git remote` lists them."
            )
        self._is_valid = True

    def _locked(self) -> AbstractAsyncContextManager[None]:
        """Two fetches or fast-forwards at once would fail on git's own locks."""
        return git.locked(self.repository.checkout, "target")
