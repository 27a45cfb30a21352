"""One command's usage: reported to the board while it runs, and held against the caps and budgets."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from tallyboard.board.operations.spend.replies import total_of
from tallyboard.fleet.clients.usage.counts import Models
from tallyboard.fleet.clients.usage.output import OutputReader
from tallyboard.fleet.runner import transcript
from tallyboard.fleet.runner.board_client import Agent, Claim
from tallyboard.fleet.runner.state import RunState
from tallyboard.kernel import Refusal, limits
from tallyboard.projections.spend.budgets import Unit
from tallyboard.projections.spend.queries import Total

Call = Callable[..., Awaitable[dict[str, Any]]]

POLL_S = 1.0
# With no limit to keep, a report only has to outlast a runner that is killed.
_UNLIMITED_REPORT_S = 30


class Meter:
    """Make it before the command starts. `cursor` is from before the claim."""

    def __init__(
        self,
        run: RunState,
        agent: Agent,
        claim: Claim,
        cursor: str | None,
        stdout: Path,
        environment: Mapping[str, str],
    ) -> None:
        self.reader = OutputReader(environment, show=self._show)
        # As the board has it, so with what the command reports itself.
        self.total = Total()
        self._run, self._agent, self._claim, self._stdout = run, agent, claim, stdout
        self._since = cursor or str(claim.fence)
        self._sent: dict[str, tuple[Models, bool]] = {}
        self._rises = 0
        self._budgeted: list[Unit] = []
        self._paused: str | None = None
        self._ended = asyncio.Event()

    @property
    def _is_limited(self) -> bool:
        return bool(self._budgeted or self._run.spending.units)

    async def watch(self) -> str | None:
        """Gives the reason once the command must be stopped, or None after `end`."""
        reason, due_at = None, 0.0
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._ended.wait(), POLL_S)
            if self._ended.is_set():
                return None
            await asyncio.to_thread(self.reader.follow, self._stdout)
            # It has had one more poll in which to finish.
            if reason and self._is_streaming():
                return reason
            if self._is_limited or time.monotonic() >= due_at:
                due_at = time.monotonic() + _UNLIMITED_REPORT_S
                await self._report(self._agent.call)
                await self._ask(self._agent.call)
            reason = (self._run.spending.reached or self._paused) if self._is_streaming() else None

    def _show(self, text: str) -> None:
        if text and self.reader.client:
            transcript.extend(self._stdout, text)

    def _is_streaming(self) -> bool:
        """To stop any other would lose its usage, or save nothing."""
        return not self.reader.is_final if self.reader.totals else self._rises > 1

    def end(self) -> None:
        self._ended.set()

    async def settle(self, has_succeeded: bool, has_run: bool) -> None:
        """Once the command is gone and `watch` has returned. Without `has_run`, silence means no usage."""
        run, reader = self._run, self.reader
        await asyncio.to_thread(reader.follow, self._stdout)
        await asyncio.to_thread(reader.close)
        has_run = has_run and not reader.problem
        refused = await self._report(self._agent.retry)
        await self._ask(self._agent.retry if self._is_limited else self._agent.call)
        if not (self.total.reports or has_run):
            return
        is_silent = not self.total.reports and (reader.client or run.job.config.with_)
        # What a killed runner had not reported is lost, so then too the attempt's figures are only a floor.
        if is_silent or (self._claim.is_taken_over and reader.client):
            refused = refused or await self._send(self._agent.retry, f"work:{self._claim.fence}", {}, True)
        if is_silent:
            self.total = Total(partials=1, reports=1)
        if refused:
            run.display.say(f"The usage of {self._claim.id} was not recorded: {refused}")
        void = run.spending.count(self._agent.name, self.total, has_succeeded, self._budgeted)
        # A command that was interrupted has had no chance to report.
        if void and not run.stopping.is_set():
            run.halt(Refusal("invalid", f"No more tasks were taken. {void}"))
        for missed in run.spending.missed:
            run.say_once(missed)

    async def _report(self, call: Call) -> str | None:
        """Gives the board's reason, if it refused. The next try makes up for that."""
        refused, is_partial = None, not self.reader.is_final
        for source, models in self.reader.totals.items():
            if self._sent.get(source) != (models, is_partial):
                if message := await self._send(call, source, models, is_partial):
                    refused = message
                else:
                    self._sent[source] = dict(models), is_partial
        return refused

    async def _send(self, call: Call, source: str, models: Models, is_partial: bool) -> str | None:
        used = [
            {
                "model": model,
                "input_tokens": min(one.input, limits.USAGE_TOKENS),
                "cache_read_tokens": min(one.cache_read, limits.USAGE_TOKENS),
                "cache_write_tokens": min(one.cache_write, limits.USAGE_TOKENS),
                "output_tokens": min(one.output, limits.USAGE_TOKENS),
                "cost_usd": one.cost_usd and min(one.cost_usd, limits.COST_USD),
            }
            for model, one in models.items()
        ]
        claim = self._claim
        reply = await call(
            "report_usage", task=claim.id, fence=claim.fence, source=source, models=used, partial=is_partial
        )
        return None if reply["ok"] else str(reply["message"])

    async def _ask(self, call: Call) -> None:
        reply = await call(
            "spend_totals", of=self._agent.name, since=self._since, budgets_of=self._claim.topic
        )
        if reply["ok"]:
            before, self.total = self.total, total_of(reply["total"])
            self._rises += (self.total.tokens, self.total.micro_usd) != (before.tokens, before.micro_usd)
            self._budgeted, self._paused = reply.get("budgeted", []), reply.get("paused")
            self._run.spending.update(self._agent.name, self.total)
