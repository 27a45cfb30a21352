"""The board's side of a worker: claiming, renewing and releasing. It runs on a `Background` loop."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Callable, Coroutine, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import Any, NamedTuple, TypeVar, cast

from tallyboard.board.background import closed
from tallyboard.board.operations.tasks.replies import ClaimTaskReply
from tallyboard.board.protocol.gateway import Gateway
from tallyboard.board.protocol.reads import AFRESH
from tallyboard.board.protocol.session import Session
from tallyboard.board.render import tokens
from tallyboard.board.worker.claim import Claim, Result
from tallyboard.kernel import Refusal, limits

log = logging.getLogger("tallyboard")

TTL_S = 60

# Refusals that say nothing about the call, and how long it is tried again: longer than a quota's minute.
_PASSING = ("busy", "unavailable", "outcome_unknown", "paused")
_PATIENCE_S = 75
_PAUSE_S = 1
# For the last release, when the program is stopping.
_CLOSING_S = 15
# Not all that frees a task is an event, such as the end of a quota's minute.
_LOOK_AGAIN_S = 5
# So that idle workers do not answer every event of a busy board with a claim.
_REST_S = 0.05
_RENEWALS_PER_LIFETIME = 3
_DIGEST_CHARS = 2000

# With no delay, so that it gets the task back when it is started again.
_STOPPED = Result("The worker was stopped.", outcome="returned", delay_s=0)

Json = dict[str, Any]
T = TypeVar("T")


class Options(NamedTuple):
    topic: str | None
    labels: Sequence[str] | None
    ttl_s: float
    stay: bool
    max_tasks: int | None
    agent: str | None


@dataclass
class _Held:
    claim: Claim
    renewing: asyncio.Task[None]
    # What the release will say. Only a function that has returned can make it `done`.
    result: Result | None = _STOPPED


@dataclass(eq=False)
class Claims:
    """`at_work` has all of the board's loops, by their agents."""

    gateway: Gateway
    session: Session
    options: Options
    at_work: "dict[str, Claims]"
    outcomes: Counter[str] = field(default_factory=Counter)
    _agent: str | None = None
    _event_loop: asyncio.AbstractEventLoop = field(init=False)
    _held: _Held | None = None
    _write: asyncio.Task[Any] | None = None
    _closing: asyncio.Task[None] | None = None

    def settle(self, result: Result | None) -> None:
        """From any thread, and at once, so that no interruption can lose a result. None sends no report."""
        if (held := self._held) is not None:
            held.result = result

    async def next(self) -> Claim | None:
        """Releases the last task, and waits for another. None at the end."""
        await self._to_the_end(self._release)
        if self.options.max_tasks is not None and self.outcomes.total() >= self.options.max_tasks:
            return None
        await self._take_name()
        cursor, give_up_at = None, time.monotonic() + _PATIENCE_S
        while True:
            reply = await self._to_the_end(self._claim)
            if self._held is not None:
                return self._handed_over(self._held)
            if reply["ok"]:
                await self._leave_alone(reply["task"]["id"])
            elif reply.get("drained") and not self.options.stay:
                return None
            elif reply["error"] in ("none_ready", "paused"):
                cursor = await self._await_work(cursor)
            elif reply["error"] in _PASSING and (self.options.stay or time.monotonic() < give_up_at):
                await asyncio.sleep(_PAUSE_S)
                continue
            else:
                raise _refusal(reply)
            give_up_at = time.monotonic() + _PATIENCE_S

    async def close(self) -> None:
        """Releases what is still held. It raises no refusal, which would hide why the worker stopped."""
        self._closing = self._closing or asyncio.create_task(self._close())
        await asyncio.shield(self._closing)

    async def _close(self) -> None:
        try:
            async with asyncio.timeout(_CLOSING_S):
                if self._write is not None:
                    with suppress(Refusal):
                        await self._write
                await self._release()
        except (Refusal, TimeoutError) as error:
            log.warning("the last claim of %s is left to expire: %r", self._agent, error)
        finally:
            if self._agent is not None:
                del self.at_work[self._agent]

    async def _to_the_end(self, write: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """No cancellation breaks off a claim or a release, since its effect would then be unknown."""
        if self._closing is not None:
            raise closed()
        self._write = task = asyncio.create_task(write())
        return await asyncio.shield(task)

    async def _take_name(self) -> None:
        """The board gives an agent the task that it holds, so two loops of one name would share it."""
        if self._agent is not None:
            return
        reply = await self._retry("whoami", agent=self.options.agent)
        if not reply["ok"]:
            raise _refusal(reply)
        if (name := reply["agent"]) is None or name in self.at_work:
            raise Refusal("invalid", "Each loop needs a name of its own. Give one in `agent`.")
        self._agent, self._event_loop = name, asyncio.get_running_loop()
        self.at_work[name] = self

    async def _claim(self) -> Json:
        options = self.options
        # The function keeps nothing from one task to the next, so each gets the goal and the decisions.
        self.session.reads.note(self._agent, [AFRESH])
        reply = await self._call(
            "claim_task", topic=options.topic, labels=options.labels, ttl_s=options.ttl_s
        )
        if reply["ok"] and not reply["task"].get("already_held"):
            claim = Claim(cast(ClaimTaskReply, reply), cast(str, self._agent))
            self._held = _Held(claim, asyncio.create_task(self._renew(claim)))
        return reply

    def _handed_over(self, held: _Held) -> Claim:
        for code in ("damaged", "unavailable"):
            # The function would take a body that cannot be read for an empty one.
            if code in held.claim.handover:
                raise Refusal(code, held.claim.handover[code])
        return held.claim

    async def _leave_alone(self, task_id: str) -> None:
        """Only time tells a killed worker's claim from a live one's, and any call would renew it."""
        log.warning(
            "%s already holds %s, so this worker waits for that claim to end. "
            "Workers that run at the same time need different names.",
            self._agent,
            task_id,
        )
        await asyncio.sleep(float(self.options.ttl_s) + _PAUSE_S)

    async def _await_work(self, cursor: str | None) -> str | None:
        """Without a cursor it only gets one, so that nothing after the next claim is missed."""
        await asyncio.sleep(_REST_S if cursor else 0)
        return await self._await_change(cursor, _LOOK_AGAIN_S if cursor else 0)

    async def _await_change(self, cursor: str | None, timeout_s: float, *ids: str) -> str | None:
        reply = await self._call("wait", until=["change"], ids=ids, cursor=cursor, timeout_s=timeout_s)
        if not reply["ok"]:
            await asyncio.sleep(min(timeout_s or _PAUSE_S, _PAUSE_S))
        # The next call sees the present, so there is no need to page through the past.
        return None if reply.get("more") else reply.get("cursor")

    async def _renew(self, claim: Claim) -> None:
        """Until the claim is lost, which a change to the task shows at once."""
        ttl_s = float(self.options.ttl_s)
        cursor: str | None = claim.handover["cursor"]
        try:
            # Also when the board does not answer at all.
            async with asyncio.timeout(ttl_s) as lifetime:
                while True:
                    cursor = await self._await_change(cursor, ttl_s / _RENEWALS_PER_LIFETIME, claim.id)
                    asked_at = asyncio.get_running_loop().time()
                    reply = await self._call("renew_task", id=claim.id, ttl_s=ttl_s)
                    if reply.get("fence") == claim.fence:
                        lifetime.reschedule(asked_at + ttl_s)
                    elif reply.get("error") not in _PASSING:
                        why = reply.get("message", "It expired, or the task was taken back or released.")
                        break
        except TimeoutError:
            why = "It could not be renewed in time."
        claim._lose(f"The claim on {claim.id} is lost. {why}")

    async def _release(self) -> None:
        held, self._held = self._held, None
        if held is None:
            return
        if (result := held.result) is _STOPPED:
            # The function may be running yet, in another thread or task.
            held.claim._lose(_STOPPED.digest)
        try:
            outcome = "lost" if result is None else await self._report(held.claim, result)
        finally:
            held.renewing.cancel()
        self.outcomes[outcome] += 1

    async def _report(self, claim: Claim, result: Result) -> str:
        """Gives the outcome that counts. After a loss, the board keeps the digest for the next holder."""
        reply = await self._send(claim, result)
        if not reply["ok"] and reply["error"] not in ("stale_claim", *_PASSING):
            log.warning("the board refused %s as %s: %s", claim.id, result.outcome, reply["message"])
            # Such as a secret in its text. Doing the work again would only meet the same rule.
            result = Result(
                f"The board refused the worker's report of {result.outcome}: {reply['message']}",
                outcome="blocked" if result.outcome == "done" else result.outcome,
            )
            reply = await self._send(claim, result)
        if reply["ok"]:
            return "deferred" if reply.get("deferred") else result.outcome
        if reply["error"] == "stale_claim":
            log.warning("%s", reply["message"])
            return "lost"
        raise _refusal(reply)

    async def _send(self, claim: Claim, result: Result) -> Json:
        interrupted, result = result is _STOPPED, _mended(result)
        if not tokens.surely_fits(result.digest, limits.DIGEST_TOKENS):
            result = await asyncio.to_thread(_fitted, result)
        return await self._retry(
            "release_task",
            id=claim.id,
            fence=claim.fence,
            outcome=result.outcome,
            digest=result.digest,
            body=result.body,
            results=result.results,
            delay_s=result.delay_s,
            interrupted=interrupted or None,
        )

    async def _retry(self, tool: str, /, **arguments: Any) -> Json:
        give_up_at = time.monotonic() + _PATIENCE_S
        while (reply := await self._call(tool, **arguments)).get("error") in _PASSING:
            if time.monotonic() > give_up_at:
                break
            await asyncio.sleep(_PAUSE_S)
        return reply

    async def _call(self, tool: str, /, **arguments: Any) -> Json:
        given = {name: one for name, one in ({"agent": self._agent} | arguments).items() if one is not None}
        return await (await self.gateway.call(self.session, tool, given)).data()


async def close_all(loops: Iterable[Claims]) -> None:
    """From any event loop."""
    closing = [asyncio.run_coroutine_threadsafe(one.close(), one._event_loop) for one in loops]
    await asyncio.gather(*map(asyncio.wrap_future, closing))


def _mended(result: Result) -> Result:
    """JSON has no paths, nor the surrogates that file names and programs' output may hold."""
    body = result.body.encode(errors="replace").decode() if isinstance(result.body, str) else result.body
    results = result.results
    if isinstance(results, list | tuple):
        results = [str(one) if isinstance(one, PurePath) else one for one in results]
    return replace(result, digest=result.digest.encode(errors="replace").decode(), body=body, results=results)


def _fitted(result: Result) -> Result:
    """A digest that is too long keeps its start, and goes whole into the body."""
    if tokens.fits(result.digest, limits.DIGEST_TOKENS):
        return result
    chars = _DIGEST_CHARS
    while not tokens.fits(digest := result.digest.lstrip()[:chars] + "…", limits.DIGEST_TOKENS):
        chars = chars * 3 // 4
    if result.body is None or isinstance(result.body, str):
        return replace(result, digest=digest, body="\n\n".join(filter(None, (result.digest, result.body))))
    return replace(result, digest=digest, body={"digest": result.digest, "body": result.body})


def _refusal(reply: Json) -> Refusal:
    details = {name: value for name, value in reply.items() if name not in ("ok", "error", "message")}
    return Refusal(reply["error"], reply["message"], details)
