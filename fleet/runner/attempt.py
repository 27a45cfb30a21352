"""One task from its claim to its release: run the command, file what it printed, say how it went."""

import asyncio
import os
import secrets
import shutil
import signal
import time
from collections.abc import Awaitable, Coroutine, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from tallyboard.board.operations.spend.replies import figures
from tallyboard.fleet import git, shell
from tallyboard.fleet.commands.process import Process
from tallyboard.fleet.commands.watchdog import Tell
from tallyboard.fleet.runner import checks, transcript
from tallyboard.fleet.runner.board_client import PASSING, Agent, Claim
from tallyboard.fleet.runner.heartbeat import Heartbeat
from tallyboard.fleet.runner.job import Report
from tallyboard.fleet.runner.meter import Meter
from tallyboard.fleet.runner.state import RunState
from tallyboard.fleet.runner.task_branch import CheckedOut, TaskBranch
from tallyboard.fleet.runner.transcript import Transcript
from tallyboard.kernel import Refusal
from tallyboard.projections.spend.queries import Total

T = TypeVar("T")

_ID_CHARS = 100
_REASON_CHARS = 180


class _Stopped(Exception):
    """The runner is stopping, or the claim is lost."""


class _Ending(NamedTuple):
    outcome: str
    # Why it is not simply done.
    verdict: str | None = None
    exit_status: int | None = None


async def first_of(*awaited: Awaitable[Any], timeout_s: float | None = None) -> bool:
    """False if time ran out. Futures are left running, and the rest is cancelled."""
    futures = [asyncio.ensure_future(one) for one in awaited]
    try:
        return bool((await asyncio.wait(futures, timeout=timeout_s, return_when=asyncio.FIRST_COMPLETED))[0])
    finally:
        for future in futures:
            if future not in awaited:
                future.cancel()


class Attempt:
    def __init__(
        self, run: RunState, agent: Agent, claim: Claim, logs: Path, branch: TaskBranch | None
    ) -> None:
        self._run, self._job = run, run.job
        self._agent = agent
        self._claim = claim
        self._logs = logs / str(claim.fence)
        self._heartbeat = Heartbeat(agent, claim, run.job.config.ttl_s, branch)
        self._branch = branch
        self._spent = Total()
        # Whether the task went back for a reason that has nothing to do with it.
        self.handed_back = False

    async def run(self, slot: int, tell: Tell, cursor: str | None) -> Report:
        began = time.monotonic()
        keeper = asyncio.create_task(self._heartbeat.keep(cursor))
        try:
            ending = await self._execute(slot, tell, keeper, cursor)
            ending = await self._save(ending)
            seconds = round(time.monotonic() - began, 3)
            entry, said = (None, Transcript()) if ending.exit_status is None else await self._file(ending)
            digest = await asyncio.to_thread(said.digest, ending.verdict)
        finally:
            keeper.cancel()
            with suppress(asyncio.CancelledError):
                await keeper
        outcome, state, digest = await self._release(ending, digest, entry)
        if said.is_whole:
            shutil.rmtree(self._logs, ignore_errors=True)
        claim, logs = self._claim, None if said.is_whole else str(self._logs)
        return Report(
            claim.id,
            self._agent.name,
            claim.attempt,
            outcome,
            state,
            ending.exit_status,
            seconds,
            digest,
            entry,
            logs,
            figures(self._spent) if self._spent.reports else None,
        )

    async def _execute(
        self, slot: int, tell: Tell, keeper: asyncio.Task[None], cursor: str | None
    ) -> _Ending:
        run, job, claim = self._run, self._job, self._claim
        if run.closing.is_set():
            return self._hand_back("The runner stopped before it began.")
        if not job.covers(claim.topic, claim.labels):
            # The name still held it, from a runner that was killed or by a command's own claim.
            return self._hand_back("It is not among this runner's tasks.")
        environment = {
            "TALLYBOARD_BOARD": job.board,
            "TALLYBOARD_AGENT": self._agent.name,
            "TALLYBOARD_TASK_ID": claim.id,
            "TALLYBOARD_FENCE": str(claim.fence),
            "TALLYBOARD_ATTEMPT": str(claim.attempt),
            "TALLYBOARD_SLOT": str(slot),
        }
        folder, given, inherited = run.context.place.folder, claim.handover, dict(os.environ)
        if self._branch:
            try:
                note, more = await self._unless_stopped(self._branch.start(environment), keeper)
            except _Stopped:
                return self._stopped(None)
            except CheckedOut as refusal:
                return _Ending("blocked", refusal.message)
            except Refusal as refusal:
                if refusal.code == "stale_claim":
                    return self._stopped(None)
                run.halt(refusal)
                return self._hand_back("The runner could not prepare a worktree.")
            folder, given = self._branch.folder(run.context.place), given + note
            inherited = git.environment() | more
        inherited |= job.environment
        words, logs = job.command, [self._logs / name for name in transcript.STREAMS]
        meter = Meter(run, self._agent, claim, cursor, logs[0], inherited)
        try:
            process = await Process.start(words, given, folder, inherited | environment, logs, tell)
        except OSError as error:
            message = f"Cannot start the command: {error.strerror} ({error.filename or job.command[0]}). "
            run.halt(Refusal("unavailable", message + "Fix that; a script needs a right #! line."))
            return self._hand_back("The runner could not start its command.")
        exited, watching = asyncio.create_task(process.wait()), asyncio.create_task(meter.watch())
        try:
            await first_of(exited, keeper, watching, run.stopping.wait(), timeout_s=job.config.timeout_s)
            by_itself, is_stopping, is_over_limit = exited.done(), run.stopping.is_set(), watching.done()
        finally:
            meter.end()
            status = await process.end(job.config.grace_s, run.hurry)
        limit = await watching
        await meter.settle(by_itself and status == 0, status not in (*job.not_ready, *shell.CANNOT_RUN))
        self._spent = meter.total
        if is_over_limit and not by_itself:
            return self._hand_back(f"Stopped. {limit}", status)
        if by_itself and (problem := meter.reader.problem):
            run.halt(Refusal("unavailable", f"{problem} No attempt was spent."))
            return self._hand_back("The runner's client is signed out, or out of quota.", status)
        if by_itself and (remedy := job.not_ready.get(status)):
            run.halt(Refusal("unavailable", f"{remedy.format(folder=folder)} No attempt was spent."))
            return self._hand_back(f"The runner's client could not start (exit status {status}).", status)
        if by_itself and status == 0 and job.config.check and not self._branch:
            return await self._check(environment, keeper)
        if by_itself and (status == 0 or not is_stopping):
            return self._judge(status)
        if is_stopping or keeper.done():
            return self._stopped(status)
        return _Ending("failed", f"Timed out after {job.config.timeout_s:g} s.", status)

    async def _unless_stopped(self, step: Coroutine[Any, Any, T], keeper: asyncio.Task[None]) -> T:
        running = asyncio.create_task(step)
        await first_of(running, keeper, self._run.stopping.wait())
        if running.cancel():
            with suppress(asyncio.CancelledError):
                await running
            raise _Stopped
        return running.result()

    def _stopped(self, status: int | None) -> _Ending:
        if self._run.stopping.is_set():
            return self._hand_back("The runner was stopped.", status)
        return _Ending("returned", "Stopped, since the claim was lost.", status)

    async def _check(self, environment: Mapping[str, str], keeper: asyncio.Task[None]) -> _Ending:
        run, stderr = self._run, self._logs / transcript.STREAMS[1]
        try:
            checking = checks.run(self._job.config, run.context.place.root, environment, stderr)
            failure = await self._unless_stopped(checking, keeper)
        except _Stopped:
            return self._stopped(0)
        if failure is None:
            return _Ending("done", None, 0)
        if failure.is_broken:
            run.halt(
                Refusal("unavailable", f"{failure.verdict} No attempt was spent. Fix it, then run again.")
            )
            return self._hand_back(failure.verdict, 0)
        await self._heartbeat.check()
        if self._heartbeat.standing == "released" and await self._state() in ("done", "review"):
            # Reopening gives back every attempt, so without the halt it could go round for ever.
            reply = await self._agent.call("edit_task", id=self._claim.id, state="open")
            message = f"{failure.verdict} But the command had released {self._claim.id} as done. "
            run.halt(Refusal("conflict", message + ("It is open again." if reply["ok"] else "Reopen it.")))
        return _Ending("failed", failure.verdict, 0)

    async def _save(self, ending: _Ending) -> _Ending:
        """However the command ended, what it left goes to the task's branch."""
        if self._branch is None:
            return ending
        try:
            objection = await self._branch.finish(ending.outcome == "done")
        except Refusal as refusal:
            self._run.halt(refusal)
            return self._hand_back("The runner could not commit or push its work.", ending.exit_status)
        if objection and ending.outcome == "done":
            return _Ending(*objection, ending.exit_status)
        if objection and objection.outcome == "blocked":
            self._run.display.say(f"{self._agent.name}  {self._claim.id}  {objection.verdict}")
        return ending

    async def _state(self) -> str | None:
        status = await self._agent.call("status", id=self._claim.id)
        return status["task"]["state"] if status["ok"] else None

    def _hand_back(self, why: str, status: int | None = None) -> _Ending:
        self.handed_back = True
        return _Ending("returned", why, status)

    def _judge(self, status: int) -> _Ending:
        if status == 0:
            return _Ending("done", None, status)
        if status in shell.CANNOT_RUN and not self._run.outcomes.keys() & {"done", "submitted", "released"}:
            message = f"The command exited with {status}, as a shell does that cannot find or run a program. "
            self._run.halt(Refusal("not_found", message + "No attempt was spent. Fix it, then run again."))
            return self._hand_back(f"The runner's command could not run (exit status {status}).", status)
        if status > 0:
            return _Ending("failed", f"Exit status {status}.", status)
        return _Ending("failed", f"Ended by signal {-status} ({signal.strsignal(-status)}).", status)

    async def _file(self, ending: _Ending) -> tuple[str | None, Transcript]:
        """Gives the entry, and as much of the output as the board would take."""
        claim, said = self._claim, await asyncio.to_thread(transcript.read, self._logs)
        uri = f"{claim.topic}/output/{claim.id[:_ID_CHARS]}-{claim.fence}"
        withheld = Transcript(f"[The board refused the output. It is in {self._logs}]", is_whole=False)
        key = secrets.token_hex(8)
        for lesser in (Transcript.redacted, lambda _: withheld, None):
            digest = await asyncio.to_thread(said.digest, ending.verdict)
            reply = await self._agent.retry("update_state", uri=uri, digest=digest, body=said.body, key=key)
            if reply["ok"]:
                return uri, said
            if lesser is None or reply["error"] != "invalid":
                break
            said = await asyncio.to_thread(lesser, said)
        self._run.display.say(f"The output of {claim.id} was not filed: {reply['message']}")
        return None, await asyncio.to_thread(said.redacted)

    async def _release(self, ending: _Ending, digest: str, entry: str | None) -> tuple[str, str | None, str]:
        """Gives the outcome that counts, the task's state, and the digest."""
        heartbeat, outcome = self._heartbeat, ending.outcome
        await heartbeat.check()
        if heartbeat.standing == "released":
            status = await self._agent.call("status", id=self._claim.id)
            # Its own word, such as a question, says more than the end of what it printed.
            own: dict[str, Any] = next(
                (one for one in status.get("attempts", ()) if one["agent"] == self._agent.name), {}
            )
            if own.get("outcome") == "failed":
                self._run.count_failure(self._claim.id)
            return "released", status.get("task", {}).get("state"), own.get("digest") or digest
        if self._branch and outcome == "done":
            try:
                await self._branch.announce(heartbeat.fence)
            except Refusal:
                outcome = self._hand_back("").outcome
        # After a loss too: the board keeps the digest for the next holder.
        reply = await self._send(outcome, digest, entry)
        if not reply["ok"] and reply["error"] not in ("stale_claim", *PASSING):
            reply = await self._send(outcome, ending.verdict or "Done.", entry)
        if not reply["ok"] and reply["error"] not in ("stale_claim", *PASSING):
            # Running it again would only meet the same rule.
            cause = reply["message"].encode()[: _REASON_CHARS - 40].decode(errors="ignore")
            outcome, digest = "blocked", f"The board refused it as {outcome}: {cause}"
            reply = await self._send(outcome, digest, entry)
        if reply.get("deferred"):
            return "returned", reply["state"], "It has unfinished prerequisites, so it is not done."
        if reply["ok"]:
            is_to_land = reply["state"] == "landing" or (self._branch and reply["state"] == "review")
            return "submitted" if is_to_land else outcome, reply["state"], digest
        if reply["error"] != "stale_claim":
            self._run.halt(Refusal(reply["error"], f"{self._claim.id} was not released: {reply['message']}"))
        return "lost", reply.get("state"), heartbeat.why_lost or reply["message"]

    async def _send(self, outcome: str, digest: str, entry: str | None) -> dict[str, Any]:
        return await self._agent.retry(
            "release_task",
            id=self._claim.id,
            fence=self._heartbeat.fence,
            outcome=outcome,
            digest=digest,
            results=[entry] if entry else [],
            interrupted=self.handed_back or None,
            git=(self._branch.git if self._branch else None) or self._agent.git,
        )
