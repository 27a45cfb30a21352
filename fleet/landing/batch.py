"""One batch: merge it, check it, land what is green, and find the one task that is not."""

from collections.abc import Callable, Sequence
from functools import partial

from tallyboard.fleet import git
from tallyboard.fleet.landing import branches
from tallyboard.fleet.landing.checks import TRIES, Checks, Verdict
from tallyboard.fleet.landing.merging import Merge, Merger, Waiting
from tallyboard.fleet.landing.queue import Queue
from tallyboard.fleet.landing.stop import Stop
from tallyboard.fleet.landing.target import Target
from tallyboard.kernel.refusal import listing

# A red batch costs a check run for each halving.
MOST_TASKS = 32

_SHOWN_CHARS = 200


class Batches:
    def __init__(self, target: Target, queue: Queue, checks: Checks, say: Callable[[str], None]) -> None:
        self._target, self._queue, self._checks, self._say = target, queue, checks, say
        self._merger = Merger(target)
        self._tip = ""
        # The log of each way in which the tip has failed. Retries go on all night, and file no more.
        self._red_logs: dict[tuple[str, int, bool], str | None] = {}

    async def settle(self, tip: str, waiting: Sequence[Waiting]) -> None:
        """Lands or fails at least one task, unless the target moves meanwhile. Otherwise raises Stop."""
        checks = self._checks
        if tip != self._tip:
            self._tip, self._red_logs = tip, {}
            checks.keep_only(tip)
        if not (merges := await self._chain(tip, waiting[:MOST_TASKS])):
            return
        await self._require_movable(tip, merges[-1].commit)
        if (verdict := await checks.verdict(merges[-1].commit)).ok:
            await self._land(merges, verdict)
            return
        before = checks.known(tip)
        if not (await checks.verdict(tip, TRIES)).ok:
            await self._repair(tip, merges, waiting)
            return
        await self._bisect(merges, is_proven=before is None)

    async def _bisect(self, merges: Sequence[Merge], is_proven: bool) -> None:
        """Lands what comes before the first bad task, and fails that one.

        `is_proven` says that the base passed since the last failure. If not, the fault may lie elsewhere.
        """
        checks = self._checks
        while len(merges) > 1:
            half = merges[: len(merges) // 2]
            verdict = await checks.verdict(half[-1].commit)
            if (is_proven := verdict.ok) and not await self._land(half, verdict):
                return
            merges = merges[len(half) :] if verdict.ok else half
        (suspect,) = merges
        if not is_proven:
            checks.forget(suspect.onto)
            if not (await checks.verdict(suspect.onto, TRIES)).ok:
                # The next batch starts from a target that is known to be red.
                return
        if (verdict := await checks.verdict(suspect.commit, TRIES)).ok:
            await self._land(merges, verdict)
        else:
            await self._queue.blame(suspect.task, verdict)
            last = verdict.runs[-1]
            self._say(f"{suspect.task.id}  did not land: `{last.command}` {last.result.verdict}")

    async def roll_forward(self, base: str, commit: str) -> None:
        """Ends a landing that was begun, so that the lander that began it can do no harm if it wakes."""
        target, repository = self._target, self._target.repository
        while (tip := await target.current()) == base:
            if await repository.resolve(commit) == [commit]:
                await target.move(base, commit)
            else:
                # It is in another clone. Moving on is what makes a late push from there fail.
                await target.move(
                    base, await repository.commit(f"{base}^{{tree}}", [base], "Drop an unfinished landing")
                )
        # The lander that moved it may have died before its sync.
        await target.sync()
        await self._finish(commit, tip is not None and await target.has_had(tip, commit))

    async def _chain(self, tip: str, tasks: Sequence[Waiting]) -> list[Merge]:
        merges, rejections = await self._merger.chain(tip, tasks)
        for one in rejections:
            await self._queue.reject(one)
            files = f" Files: {listing(one.files)}." if one.files else ""
            self._say(f"{one.task.id}  did not land: {one.detail}{files}")
        return merges

    async def _repair(self, tip: str, merges: Sequence[Merge], waiting: Sequence[Waiting]) -> None:
        """The target is red, so nobody is blamed. But a batch or a task that makes it pass lands."""
        if (verdict := await self._checks.verdict(merges[-1].commit, TRIES)).ok:
            await self._land(merges, verdict)
            return
        for task in waiting:
            alone = await self._chain(tip, [task])
            if alone and (verdict := await self._checks.verdict(alone[0].commit)).ok:
                await self._land(alone, verdict)
                return
        run = (await self._checks.verdict(tip, TRIES)).runs[-1]
        if (failure := (run.command, run.result.status, run.result.timed_out)) not in self._red_logs:
            self._red_logs[failure] = await self._queue.file(run, waiting[0].topic)
        log = self._red_logs[failure]
        said = " ".join(run.output.body[-_SHOWN_CHARS:].split())
        cause = f"`{run.command}` {run.result.verdict} on {self._target.name} alone{said and ': '}{said}."
        cause += f" The first failure's log is {log}." if log else ""
        if run.result.timed_out:
            raise Stop("check_broken", f"{cause} Fix it, or raise --check-timeout.")
        if run.result.could_not_start:
            raise Stop("check_broken", f"{cause} Fix the command, or install what it needs with --setup.")
        raise Stop(
            "target_red",
            f"{cause} Commit a fix to {self._target.source or self._target.name}, or add a task that does.",
        )

    async def _require_movable(self, old: str, new: str) -> None:
        try:
            await self._target.require_movable(old, new)
        except Stop as stop:
            stop.probe = partial(self._target.require_movable, old, new)
            raise

    async def _land(self, merges: Sequence[Merge], verdict: Verdict) -> bool:
        base, commit = merges[0].onto, merges[-1].commit
        # Whoever finds the landing begun takes the commit for whole.
        await git.sync(self._target.repository.checkout)
        await self._queue.begin(merges, await self._merger.files(merges), verdict)
        try:
            moved = await self._target.move(base, commit)
        except Stop as stop:
            # After any other, it is not known whether the target has moved.
            if stop.why in ("checkout_dirty", "push_refused"):
                await self._queue.finish(commit, landed=False)
                await self._require_movable(base, commit)
            raise
        if not moved:
            # Another lander may have made this very move.
            await self.roll_forward(base, commit)
            return False
        await self._finish(commit, landed=True)
        for run in verdict.failures:
            self._say(f"`{run.command}` is flaky: it {run.result.verdict}, and then passed.")
        await branches.delete(self._target, {merge.task.commit for merge in merges})
        return True

    async def _finish(self, commit: str, landed: bool) -> None:
        for task_id in await self._queue.finish(commit, landed):
            self._say(f"{task_id}  landed on {self._target.name} at {commit[:12]}")
