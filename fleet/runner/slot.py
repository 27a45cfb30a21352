"""One agent's loop: claim, attempt, and wait while more can come."""

import asyncio
import time
from dataclasses import dataclass

from tallyboard.fleet.commands.watchdog import Tell
from tallyboard.fleet.duty import unusable
from tallyboard.fleet.runner.attempt import Attempt, first_of
from tallyboard.fleet.runner.board_client import PASSING, TIMEOUT_S, Agent, Claim
from tallyboard.fleet.runner.landing_watch import LandingWatch
from tallyboard.fleet.runner.slot_names import SlotName
from tallyboard.fleet.runner.state import RunState
from tallyboard.fleet.runner.task_branch import TaskBranch
from tallyboard.fleet.worktree import Worktree
from tallyboard.kernel import Refusal

# Not all that frees a task is an event, such as the end of a quota's minute.
_LOOK_AGAIN_S = 5
# So that idle slots do not answer every event of a busy board with a claim.
_REST_S = 0.05


@dataclass
class Slot:
    number: int
    state: RunState
    agent: Agent
    name: SlotName
    worktree: Worktree | None
    tell: Tell
    landings: LandingWatch | None
    # The board's cursor when the slot began, and whether it has had a schedule's task since.
    _began: str | None = None
    _has_had_turn: bool = False

    async def run(self) -> None:
        try:
            await self._loop()
        except Refusal as refusal:
            self.state.halt(refusal)
        except OSError as error:
            self.state.halt(unusable(error))

    async def _loop(self) -> None:
        state, answered_at = self.state, time.monotonic()
        while not state.closing.is_set():
            if state.context.fault:
                raise state.context.fault
            if not await state.spending.admit(self.agent.name):
                await self._end_at_cap()
                return
            try:
                # Taken before the claim, so that nothing that happens after it is missed.
                cursor = await self.agent.await_change(None, 0)
                attempts, self._began = state.attempts, self._began or cursor
                refusal = await self._take_turn(cursor)
            finally:
                state.spending.leave(self.agent.name)
            if refusal is None or refusal.code in ("none_ready", "paused"):
                answered_at = time.monotonic()
            elif refusal.code not in PASSING or (
                time.monotonic() - answered_at > TIMEOUT_S and not state.job.config.stay
            ):
                raise refusal
            if refusal is None:
                continue
            # A command that was running meanwhile may have added tasks.
            if not state.busy and state.attempts == attempts:
                paused = refusal.details.get("paused")
                is_over = refusal.details.get("drained") and not state.job.config.stay
                if is_over and paused:
                    raise Refusal("paused", paused)
                if is_over or state.idle_left_s() <= 0:
                    state.closing.set()
                    return
                counts = refusal.details.get("counts", {})
                if state.context.stalled.is_set() and not (state.job.config.stay or counts.get("claimed")):
                    state.gave_up_on_landing = True
                    state.closing.set()
                    return
                state.display.waiting(counts, paused)
            if state.attempts == attempts:
                pause_s = max(0, min(_LOOK_AGAIN_S, state.idle_left_s()))
                stalled = state.context.stalled
                stall = [] if stalled.is_set() else [stalled.wait()]
                await first_of(self.agent.await_change(cursor, pause_s), state.closing.wait(), *stall)
                await asyncio.sleep(_REST_S)

    async def _end_at_cap(self) -> None:
        """It is no fault if nothing is left to do."""
        status = await self.agent.require("status", topic=self.state.job.config.topic)
        if status["counts"].keys() & {"ready", "blocked"}:
            raise Refusal("paused", f"{self.state.spending.reached} Run it again to go on.")

    async def _take_turn(self, cursor: str | None) -> Refusal | None:
        """Gives the reason if there was no task to attempt."""
        self.state.busy += 1
        try:
            try:
                if self.landings:
                    await self.landings.catch_up(self.agent)
                if self.state.closing.is_set():
                    return None
                claim = await self._claim_unless_over()
            except Refusal as refusal:
                return refusal
            self._has_had_turn |= claim.schedule is not None
            self.state.display.started(self.agent.name, claim)
            context, branch = self.state.context, None
            if self.worktree is not None:
                branch = TaskBranch(self.worktree, context.target, context.config, self.agent, claim)
            attempt = Attempt(self.state, self.agent, claim, self.name.logs, branch)
            self.state.record(await attempt.run(self.number, self.tell, cursor))
            if attempt.handed_back:
                self.name.handed_back = [*self.name.handed_back, claim.id]
            return None
        finally:
            self.state.busy -= 1

    async def _claim_unless_over(self) -> Claim:
        """The board's `drained` knows nothing of the gates that this run polls. And schedules whose tasks
        outlast their intervals would keep it false for ever."""
        stays = self.state.job.config.stay
        if self._has_had_turn and not stays and await self._is_drained():
            raise Refusal("none_ready", "Only later turns of schedules are left.", {"drained": True})
        try:
            return await self._claim()
        except Refusal as refusal:
            if (
                refusal.details.get("drained")
                and self._polled_gates
                and not (stays or await self._is_drained())
            ):
                raise Refusal(refusal.code, refusal.message, {**refusal.details, "drained": False}) from None
            raise

    @property
    def _polled_gates(self) -> list[str]:
        return [name for name in self.state.job.config.gates if name not in self.state.context.hopeless_gates]

    async def _is_drained(self) -> bool:
        config = self.state.job.config
        reply = await self.agent.require(
            "drained", topic=config.topic, labels=config.labels, gates=self._polled_gates, since=self._began
        )
        return bool(reply["drained"])

    async def _claim(self) -> Claim:
        job = self.state.job
        # For some minutes the board gives an agent a task that it returned only if asked by id.
        for task_id in self.name.handed_back:
            task = (await self.agent.call("status", id=task_id)).get("task", {})
            is_ready = task.get("state") == "ready"
            if is_ready and not job.covers(task["topic"], task.get("labels", ())):
                continue
            self.name.handed_back = [other for other in self.name.handed_back if other != task_id]
            try:
                if is_ready:
                    return await self.agent.claim(id=task_id, ttl_s=job.config.ttl_s)
            except Refusal as refusal:
                # For when the budget has room again.
                if refusal.code == "paused":
                    self.name.handed_back = [*self.name.handed_back, task_id]
        return await self.agent.claim(
            topic=job.config.topic, labels=job.config.labels, ttl_s=job.config.ttl_s
        )
