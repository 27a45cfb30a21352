"""One agent's loop: claim, attempt, and wait while more can come."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass

from tallyboard.board.workspace.locate import Place
from tallyboard.fleet.commands.watchdog import Tell
from tallyboard.fleet.runner.attempt import Attempt, first_of
from tallyboard.fleet.runner.board_client import PASSING, TIMEOUT_S, Agent, Claim
from tallyboard.fleet.runner.job import Report
from tallyboard.fleet.runner.slot_names import SlotName
from tallyboard.fleet.runner.state import RunState
from tallyboard.fleet.runner.worktrees import Worktree
from tallyboard.kernel import Refusal

# Not all that frees a task is an event, such as the end of a quota's minute.
_LOOK_AGAIN_S = 5
# So that idle slots do not answer every event of a busy board with a claim.
_REST_S = 0.05


def _was_given_up(report: Report) -> bool:
    if report.outcome == "released":
        return report.state not in ("done", "review", None)
    return report.outcome == "failed" or (report.outcome == "lost" and report.state is not None)


@dataclass
class Slot:
    number: int
    state: RunState
    agent: Agent
    name: SlotName
    place: Place
    worktree: Worktree | None
    tell: Tell

    async def run(self) -> None:
        try:
            await self._loop()
        except Refusal as refusal:
            self.state.halt(refusal)
        except OSError as error:
            message = f"Cannot use {error.filename or 'a file'}: {error.strerror}. Fix that, then run again."
            self.state.halt(Refusal("unavailable", message))

    async def _loop(self) -> None:
        state, answered_at = self.state, time.monotonic()
        while not state.closing.is_set():
            # Taken before the claim, so that nothing that happens after it is missed.
            cursor = await self.agent.await_change(None, 0)
            attempts = state.attempts
            refusal = await self._take_turn(cursor)
            if refusal is None or refusal.code in ("none_ready", "paused"):
                answered_at = time.monotonic()
            elif refusal.code not in PASSING or (
                time.monotonic() - answered_at > TIMEOUT_S and not state.job.stay
            ):
                raise refusal
            if refusal is None:
                continue
            # A command that was running meanwhile may have added tasks.
            if not state.busy and state.attempts == attempts:
                if (refusal.details.get("drained") and not state.job.stay) or state.idle_left_s() <= 0:
                    state.closing.set()
                    return
                state.display.waiting(refusal.details.get("counts", {}))
            if state.attempts == attempts:
                pause_s = max(0, min(_LOOK_AGAIN_S, state.idle_left_s()))
                await first_of(self.agent.await_change(cursor, pause_s), state.closing.wait())
                await asyncio.sleep(_REST_S)

    async def _take_turn(self, cursor: str | None) -> Refusal | None:
        """Gives the reason if there was no task to attempt."""
        self.state.busy += 1
        try:
            if self.worktree is not None:
                self.place = self.agent.session.place = await asyncio.to_thread(self.worktree.prepare)
            try:
                claim = await self._claim()
            except Refusal as refusal:
                return refusal
            self.state.display.started(self.agent.name, claim)
            if self.worktree is not None and await asyncio.to_thread(self.worktree.has_changes):
                left = f"earlier work has left uncommitted changes in {self.worktree.path}"
                self.state.display.say(f"{self.agent.name}  {claim.id}  {left}")
            attempt = Attempt(self.state, self.agent, claim, self.name.logs)
            before = await asyncio.to_thread(self.worktree.snapshot) if self.worktree else None
            report = await attempt.run(self.place.folder, self.number, self.tell, cursor)
            self.state.record(report)
            if self.worktree and before and _was_given_up(report):
                # Or the next task would commit it as its own.
                branch = await asyncio.to_thread(self.worktree.set_aside, before, claim.id)
                if branch:
                    self.state.display.say(f"{self.agent.name}  {claim.id}  its changes are now in {branch}")
            if attempt.handed_back:
                self.name.handed_back = [*self.name.handed_back, claim.id]
            return None
        finally:
            self.state.busy -= 1

    async def _claim(self) -> Claim:
        job = self.state.job
        # For some minutes the board gives an agent a task that it returned only if asked by id.
        for task_id in self.name.handed_back:
            task = (await self.agent.call("status", id=task_id)).get("task", {})
            is_ready = task.get("state") == "ready"
            if is_ready and not job.covers(task["topic"], task.get("labels", ())):
                continue
            self.name.handed_back = [other for other in self.name.handed_back if other != task_id]
            with suppress(Refusal):
                if is_ready:
                    return await self.agent.claim(id=task_id, ttl_s=job.ttl_s)
        return await self.agent.claim(topic=job.topic, labels=job.labels, ttl_s=job.ttl_s)
