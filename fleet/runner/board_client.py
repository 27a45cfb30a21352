"""A slot's calls to the board. They are all ordinary operations, so any board will do."""

import asyncio
import json
from dataclasses import dataclass
from typing import Any, NamedTuple

from tallyboard.board.protocol import reads
from tallyboard.board.protocol.gateway import Gateway
from tallyboard.board.protocol.session import Session
from tallyboard.kernel import Refusal, limits

# Refusals that say nothing about the call, which may well succeed later.
PASSING = ("busy", "unavailable", "outcome_unknown", "paused")
# Longer than a quota's minute.
TIMEOUT_S = 75
_PAUSE_S = 1


class Claim(NamedTuple):
    id: str
    title: str
    topic: str
    labels: list[str]
    fence: int
    attempt: int
    handover: str
    paths: list[str]
    # Of earlier attempts, the latest first.
    branches: list[str]
    # The last landing, if it failed.
    not_landed: dict[str, Any] | None
    # The one that added it, if any.
    schedule: str | None = None
    # Whether a runner that was killed held it under the same fence.
    is_taken_over: bool = False


@dataclass
class Agent:
    name: str
    dispatcher: Gateway
    session: Session
    # Set when nothing is worth a second try.
    hurry: asyncio.Event
    # Where it works, if not where the runner was started.
    git: dict[str, str] | None = None

    async def call(self, tool: str, /, **arguments: Any) -> dict[str, Any]:
        """Gives a refusal as a reply."""
        return await (await self.dispatcher.call(self.session, tool, arguments | {"agent": self.name})).data()

    async def retry(self, tool: str, /, **arguments: Any) -> dict[str, Any]:
        """The same, once the board has had time to recover. The call must be safe to repeat."""
        loop = asyncio.get_running_loop()
        give_up_at = loop.time() + TIMEOUT_S
        while (reply := await self.call(tool, **arguments)).get("error") in PASSING:
            if loop.time() > give_up_at or self.hurry.is_set():
                break
            await asyncio.sleep(_PAUSE_S)
        return reply

    async def require(self, tool: str, /, **arguments: Any) -> dict[str, Any]:
        """The same, and raises a refusal."""
        if not (reply := await self.retry(tool, **arguments))["ok"]:
            raise Refusal(reply["error"], reply["message"])
        return reply

    async def claim(self, **arguments: Any) -> Claim:
        """With the whole hand-over as a model would read it, however many pages that takes."""
        # Each command is a new context, which has had neither the goal nor the decisions.
        self.session.reads.note(self.name, [reads.AFRESH])
        head, text = await self._page("claim_task", arguments | {"git": self.git})
        task, pages = head["task"], [text]
        while "next_page" in head:
            head, text = await self._page("status", {"id": task["id"], "page": head["next_page"]})
            pages.append(text)
        status = await self.require("status", id=task["id"], budget_tokens=limits.BUDGET_MAX_TOKENS)
        return Claim(
            task["id"],
            task["title"],
            status["task"]["topic"],
            status["task"].get("labels", []),
            task["fence"],
            task["attempt"],
            "\n".join(pages) + "\n",
            status["task"].get("paths", []),
            [attempt["branch"] for attempt in status.get("attempts", ()) if attempt.get("branch")],
            next(iter(status.get("not_landed", ())), None),
            status["task"].get("schedule"),
            is_taken_over=task.get("already_held", False),
        )

    async def _page(self, tool: str, arguments: dict[str, Any]) -> tuple[dict[str, Any], str]:
        arguments = arguments | {"agent": self.name, "budget_tokens": limits.BUDGET_MAX_TOKENS}
        answer = await self.dispatcher.call(self.session, tool, arguments)
        if answer.refusal is not None:
            raise answer.refusal
        text = await answer.text()
        head = json.loads(text.partition("\n")[0])
        # The claim stands, so the slot's next try gets it again.
        for code in ("damaged", "unavailable"):
            if code in head:
                raise Refusal(code, head[code])
        return head, text

    async def await_change(self, cursor: str | None, timeout_s: float, *ids: str) -> str | None:
        """Gives the cursor to go on from."""
        reply = await self.call("wait", until=["change"], ids=ids, cursor=cursor, timeout_s=timeout_s)
        if not reply["ok"]:
            await asyncio.sleep(min(timeout_s, _PAUSE_S))
        return reply.get("cursor")
