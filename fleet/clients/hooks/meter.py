"""Reports what a conversation has used, from its client's own record, for the task that its agent held."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from tallyboard.fleet.clients.hooks import delivery_state
from tallyboard.fleet.clients.hooks.dialects import Request
from tallyboard.fleet.clients.usage import counts, rows
from tallyboard.fleet.clients.usage.output import STREAMS
from tallyboard.kernel import Refusal

# Each report is an event, so within a turn there is one only this often, and when a task is let go.
_EVERY_MS = 60_000


def is_metered(request: Request) -> bool:
    is_known = request.client in STREAMS and rows.is_identifier(request.conversation)
    return is_known and request.moment not in ("edit", "compact")


class Meter:
    """Two files of marks: a small one that every hook reads, and where the reading of the record stands."""

    def __init__(
        self,
        request: Request,
        board: str,
        report: Callable[..., Awaitable[object]],
        variables: Mapping[str, str],
    ) -> None:
        self._request, self._report, self._variables = request, report, variables
        self._key = ("usage", board, request.client, request.conversation)

    async def tick(self, now_ms: int, agent: str, held: Sequence[Mapping[str, Any]] | None) -> None:
        """`agent` is the one that acted. `held` is its claims now, or None if this hook did not ask."""
        request = self._request
        if request.is_under_runner:
            # The runner counts. If the conversation is resumed without it, counting begins anew.
            with delivery_state.editing(*self._key) as marks:
                marks.clear()
            return
        with delivery_state.editing(*self._key) as marks:
            is_due = bool(marks) and (request.moment != "tool" or abs(now_ms - marks["read_ms"]) >= _EVERY_MS)
            marks.setdefault("since_ms", now_ms)
            marks.setdefault("holders", {"": {"agent": agent}})
            marks["read_ms"] = now_ms if is_due else marks.get("read_ms", now_ms)
            if request.transcript and not request.helper:
                marks["path"] = request.transcript
        before = marks["holders"].get(request.helper, {})
        holder = before if held is None else _holder(agent, held)
        if is_due or ("task" in before and holder != before):
            # For those who held the tasks until now. What is not recorded goes with a later report.
            await self._send(marks)
        if holder != before and (not request.helper or "task" in holder | before):
            with delivery_state.editing(*self._key) as marks:
                if marks:
                    marks["holders"][request.helper] = holder
                    if request.helper and "task" not in holder:
                        del marks["holders"][request.helper]

    async def _send(self, marks: Mapping[str, Any]) -> None:
        request, kind = self._request, STREAMS[self._request.client].RECORD
        path = Path(marks["path"]) if "path" in marks else kind.locate(request.conversation, self._variables)
        record, key = (
            kind(request.conversation, marks["since_ms"], path),
            (*self._key, str(marks["since_ms"])),
        )
        saved = delivery_state.read(*key)
        record.restore(saved)
        sent = saved.get("sent", {})
        await asyncio.to_thread(record.read)
        try:
            for helper, models in record.parts.items():
                if sent.get(helper) != (tokens := sum(sum(used.tokens) for used in models.values())):
                    # A helper that holds no task works for its conversation.
                    holder = marks["holders"].get(helper) or marks["holders"][""]
                    with suppress(Refusal):
                        await self._report(
                            source=":".join([*key[2:], helper]), models=counts.reported(models), **holder
                        )
                        sent[helper] = tokens
        finally:
            # Whole, since hooks that run at once each have their own reading. Totals may be sent twice.
            with delivery_state.editing(*key) as kept:
                kept |= record.saved() | {"sent": sent}


def _holder(agent: str, held: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    latest = max(held, key=lambda claim: claim["fence"], default=None)
    return {"agent": agent} | ({"task": latest["id"], "fence": latest["fence"]} if latest else {})
