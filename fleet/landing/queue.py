"""A lander's calls to the board. They are all ordinary operations, so any board will do."""

import asyncio
import os
import secrets
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, NamedTuple

from tallyboard.fleet.landing.checks import Run, Verdict
from tallyboard.fleet.landing.merging import Merge, Rejection, Waiting
from tallyboard.fleet.landing.stop import Stop
from tallyboard.fleet.runner.board_client import Agent
from tallyboard.kernel import Refusal, limits
from tallyboard.policies.landing.files import fold

_RENEWALS_PER_LIFETIME = 3
_LISTS = ("targets", "waiting", "landed", "failed")


class State(NamedTuple):
    waiting: list[Waiting]
    # The base and the commit of a landing that was begun and not finished.
    open: tuple[str, str] | None
    is_stopped: bool


def printable(text: str) -> str:
    """A file's name need not be UTF-8."""
    return os.fsencode(text).decode(errors="backslashreplace")


async def read_all(agent: Agent, **arguments: Any) -> dict[str, Any]:
    """Every page of `landing_queue`, as one reply."""
    arguments["budget_tokens"] = limits.BUDGET_MAX_TOKENS
    page = await agent.require("landing_queue", **arguments)
    whole = page | {name: [*page.get(name, ())] for name in _LISTS}
    while "next_page" in page:
        page = await agent.require("landing_queue", **arguments | {"page": page["next_page"]})
        for name in _LISTS:
            whole[name] += page.get(name, ())
    return whole


class Queue:
    """That of one target."""

    def __init__(self, agent: Agent, target: str, ttl_s: float) -> None:
        self._agent, self._target, self._ttl_s = agent, target, ttl_s
        self._fence: int | None = None
        # The entry of each run that was filed lately, so that trying again files nothing twice.
        self._filed: dict[Run, str | None] = {}

    async def read(self, wait_s: float = 0) -> State:
        """With `wait_s`, it waits that long for a task."""
        reply = await read_all(self._agent, target=self._target, wait_s=wait_s)
        row = reply["targets"][0]
        # A task can move from one page to the next between two reads.
        tasks = {one["id"]: Waiting(*map(one.get, Waiting._fields)) for one in reply["waiting"]}
        begun = (row["open_base"], row["open_commit"]) if "open_commit" in row else None
        return State([*tasks.values()], begun, "stopped" in row)

    async def is_more_coming(self) -> bool:
        counts = (await self._agent.call("status", state="claimed")).get("counts", {})
        return bool(counts.get("claimed") or counts.get("ready"))

    @asynccontextmanager
    async def held(self) -> AsyncIterator[None]:
        """Takes the lease, or is refused with `held`, and keeps it alive however long the checks take."""
        await self._claim()
        ended = asyncio.Event()
        keeper = asyncio.create_task(self._keep(ended))
        try:
            yield
        finally:
            # Not cancelled, since a renewal that was broken off could take the lease again afterwards.
            ended.set()
            await keeper
            await self._agent.call("release_landing", target=self._target, fence=self._fence)

    async def _claim(self) -> None:
        reply = await self._agent.require("claim_landing", target=self._target, ttl_s=self._ttl_s)
        self._fence = reply["fence"]

    async def _keep(self, ended: asyncio.Event) -> None:
        while not ended.is_set():
            try:
                await asyncio.wait_for(ended.wait(), self._ttl_s / _RENEWALS_PER_LIFETIME)
            except TimeoutError:
                # If another lander has taken over, our next command is refused.
                reply = await self._agent.call("claim_landing", target=self._target, ttl_s=self._ttl_s)
                self._fence = reply["fence"] if reply["ok"] else self._fence

    async def begin(self, merges: Sequence[Merge], files: Mapping[str, list[str]], verdict: Verdict) -> None:
        tasks = [
            {"id": merge.task.id, "fence": merge.task.fence, "merge_commit": merge.commit}
            | {"files": fold(map(printable, files[merge.commit])), "file_count": len(files[merge.commit])}
            for merge in merges
        ]
        topic, checks = merges[0].task.topic, []
        for run in verdict.runs:
            # Of a flake, the output worth reading is that of the failure.
            flake = next((failure for failure in verdict.failures if failure.command == run.command), None)
            checks.append(await self._check(flake or run, "flaky" if flake else "passed", topic))
        await self._command(
            "begin_landing", base=merges[0].onto, commit=merges[-1].commit, tasks=tasks, checks=checks
        )

    async def finish(self, commit: str, landed: bool) -> list[str]:
        self._filed = {} if landed else self._filed
        reply = await self._command("finish_landing", commit=commit, landed=landed)
        return [*reply.get("landed", ())]

    async def reject(self, rejection: Rejection) -> None:
        files = fold(map(printable, rejection.files))
        await self._fail(rejection.task, why=rejection.why, files=files, detail=rejection.detail)

    async def blame(self, task: Waiting, verdict: Verdict) -> None:
        checks = [
            await self._check(run, "passed" if run.result.ok else "failed", task.topic)
            for run in verdict.runs
        ]
        last = verdict.runs[-1]
        detail = f"{last.output.body[-limits.LANDING_DETAIL_CHARS :].rstrip()}\n[It {last.result.verdict}.]"
        await self._fail(task, why="check", checks=checks, detail=detail)

    async def stop(self, stop: Stop) -> None:
        await self._command("stop_landing", why=stop.why, detail=printable(stop.detail))

    async def resume(self) -> None:
        await self._command("resume_landing")

    async def file(self, run: Run, topic: str) -> str | None:
        """Gives the entry with its output. Landing goes on without one that the board refuses."""
        if run not in self._filed:
            uri, self._filed[run] = f"{topic}/output/check-{secrets.token_hex(6)}", None
            said = run.output._replace(stdout=run.output.stdout or "[No output.]")
            digest = await asyncio.to_thread(said.digest, f"A check {run.result.verdict}.")
            with suppress(Refusal):
                await self._agent.require(
                    "update_state", uri=uri, digest=digest, body=said.body, key=uri[-12:]
                )
                self._filed[run] = uri
        return self._filed[run]

    async def _check(self, run: Run, result: str, topic: str) -> dict[str, Any]:
        log = await self.file(run, topic)
        return {
            "command": printable(run.command),
            "result": result,
            "seconds": run.result.seconds,
            "log": log,
        }

    async def _fail(self, task: Waiting, **arguments: Any) -> None:
        await self._command("fail_landing", id=task.id, task_fence=task.fence, **arguments)

    async def _command(self, operation: str, /, **arguments: Any) -> dict[str, Any]:
        return await self._agent.require(operation, target=self._target, fence=self._fence, **arguments)
