"""Keeping a claim alive while its command runs, and noticing when it has ended."""

import asyncio
from contextlib import suppress
from typing import Any, Literal

from tallyboard.fleet.runner.board_client import PASSING, Agent, Claim
from tallyboard.fleet.runner.task_branch import TaskBranch
from tallyboard.kernel import Refusal

_RENEWALS_PER_LIFETIME = 3


class Heartbeat:
    def __init__(self, agent: Agent, claim: Claim, ttl_s: float, branch: TaskBranch | None) -> None:
        self.fence = claim.fence
        # `released` is by the command itself.
        self.standing: Literal["held", "released", "lost"] = "held"
        self.why_lost = ""
        self._agent = agent
        self._claim = claim
        self._branch = branch
        self._ttl_s = ttl_s
        self._loop = asyncio.get_running_loop()
        self._renewed_at = self._loop.time()
        self._checking = asyncio.Lock()

    async def keep(self, cursor: str | None) -> None:
        """Returns once the claim is lost. `cursor` is from before the claim."""
        while self.standing != "lost":
            pause_s = self._ttl_s / _RENEWALS_PER_LIFETIME
            cursor = await self._agent.await_change(cursor, pause_s, self._claim.id)
            # A check that was broken off might have claimed the task again, under a fence that nobody knows.
            await asyncio.shield(self.check())

    async def check(self) -> None:
        async with self._checking:
            if self.standing != "lost":
                before = self.standing, self.fence
                await self._renew()
                if self._branch and before != (self.standing, self.fence):
                    # The attempt does both again at its end, and deals with a refusal then.
                    with suppress(Refusal):
                        if self.standing == "held":
                            await self._branch.announce(self.fence)
                        elif self.standing == "released":
                            await self._branch.publish()

    async def _renew(self) -> None:
        began_at = self._loop.time()
        reply = await self._agent.call("renew_task", id=self._claim.id, ttl_s=self._ttl_s)
        if reply.get("held"):
            self.standing, self.fence, self._renewed_at = "held", reply["fence"], began_at
            return
        if reply["ok"]:
            reply = await self._agent.call("status", id=self._claim.id)
        if reply["ok"]:
            await self._find_out(reply)
        elif self.standing == "held" and (
            reply["error"] not in PASSING or self._loop.time() - self._renewed_at > self._ttl_s
        ):
            self.standing, self.why_lost = "lost", f"It could not be renewed: {reply['message']}"

    async def _find_out(self, status: dict[str, Any]) -> None:
        task = status["task"]
        last: dict[str, Any] = next(iter(status.get("attempts", ())), {})
        has_expired = (last.get("agent"), last.get("outcome")) == (self._agent.name, "expired")
        # Work that was handed in shows its fence too, to whoever reviews it.
        is_ours = task["state"] == "claimed" and "fence" in task
        if not is_ours and self._claim.id not in status.get("lost", ()) and not has_expired:
            self.standing = "released"
        elif is_ours or (has_expired and task["state"] in ("ready", "failed")):
            # The machine slept, and nobody else has touched the task. Or the command has just claimed it.
            reply = await self._agent.retry(
                "claim_task", id=self._claim.id, ttl_s=self._ttl_s, git=self._agent.git
            )
            if reply["ok"]:
                self.standing, self.fence, self._renewed_at = (
                    "held",
                    reply["task"]["fence"],
                    self._loop.time(),
                )
            else:
                self.standing, self.why_lost = "lost", reply["message"]
        else:
            holder = f" by {task['holder']}" if "holder" in task else ""
            self.standing, self.why_lost = "lost", f"The task is now {task['state']}{holder}."
