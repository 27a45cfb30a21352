"""One `tallyboard mcp`'s connection, and what lets another process take it over."""

import asyncio
import gc
import json
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from importlib import import_module
from typing import Any

from tallyboard.board.dispatch.dispatcher import Dispatcher
from tallyboard.board.protocol import waits
from tallyboard.board.protocol.gateway import Answered, Gateway
from tallyboard.board.protocol.operation import Operation
from tallyboard.board.protocol.session import Session
from tallyboard.board.render.answer import Answer
from tallyboard.fleet.clients.hooks.handler import HookHandler
from tallyboard.kernel import Refusal
from tallyboard.kernel.clock import Clock
from tallyboard.transports.shared import retries, wire
from tallyboard.transports.shared.link import Link

_SDK = "tallyboard.transports.mcp.stdio"
# In a request's `_meta`.
_RESENT = "tallyboard/resent"
# Further requests are not read meanwhile, which bounds a connection's memory.
_CALLS_AT_ONCE = 256
_MINUTE_MS = 60_000
_READS = "reads "


class Connection:
    def __init__(
        self, board: Gateway, session: Session, handler: HookHandler, link: Link, clock: Clock
    ) -> None:
        self._board, self._session, self.handler = board, session, handler
        self._link, self._clock = link, clock
        self._saved: dict[str, Any] = {}
        self._calls = 0
        self._call_ended = asyncio.Event()

    async def serve(self, tool_set: str, pushes: bool) -> None:
        is_first = _SDK not in sys.modules
        # Hooks are answered during this import, since a client sends its first one early.
        stdio = await asyncio.to_thread(import_module, _SDK)
        if is_first:
            # Or a full collection, perhaps under the write lock, would look through all of it.
            gc.freeze()
        client = stdio.Client(self._messages(), self._send, self._link.is_there)
        pusher = self.handler if pushes else None
        await stdio.serve(self._board, self._session, tool_set, self._call, client, self._clock, pusher)

    async def _messages(self) -> AsyncIterator[bytes]:
        while line := await self._link.receive():
            yield _marked(line[1:]) if line[:1] == wire.RESENT else line[1:]
            while self._calls >= _CALLS_AT_ONCE:
                self._call_ended.clear()
                await self._call_ended.wait()

    def _send(self, message: bytes) -> None:
        self._link.send(self._changes() + wire.MESSAGE + message)

    async def _call(
        self, tool: str, arguments: dict[str, Any], meta: Mapping[str, Any], tool_set: str
    ) -> Answered:
        self._calls += 1
        try:
            if not isinstance(resent := meta.get(_RESENT), list):
                return await self.handler.call(tool, arguments, meta, tool_set)
            losses, waited_s = resent
            operation = (await self._operations()).get(tool)
            if refusal := retries.why_not_again(operation, arguments, losses):
                return Answer.refused(refusal)
            answer = await self.handler.call(tool, waits.less_waited(arguments, waited_s)[0], meta, tool_set)
            refusal = retries.instead_of(answer.refusal, operation)
            return answer if refusal is None else Answer.refused(refusal)
        finally:
            self._calls -= 1
            self._call_ended.set()

    async def _operations(self) -> Mapping[str, Operation]:
        if isinstance(self._board, Dispatcher):
            with suppress(Refusal):
                return await self._board.operations()
        return retries.built_in()

    def save(self) -> None:
        if lines := self._changes():
            self._link.send(lines)

    def _changes(self) -> bytes:
        """They go ahead of the reply that caused them, so the next process knows all that the agent does."""
        session = self._session
        # To the minute, or every call would change them.
        seen = {name: at_ms - at_ms % _MINUTE_MS for name, at_ms in session.last_seen.copy().items()}
        names = [seen, [*session.last_seen_in_process.copy()], session.default_name]
        state = {"names": names, "hooks": self.handler.saved()}
        changed: dict[str, Any] = {
            part: value for part, value in state.items() if self._saved.get(part) != value
        }
        self._saved = state
        changed |= {_READS + agent: read for agent, read in session.reads.changes().items()}
        return b"".join(_kept(part, value) for part, value in changed.items())

    async def recall(self, parts: int) -> None:
        session = self._session
        for _ in range(parts):
            if not (line := await self._link.receive()):
                return
            part, _, text = line[1:].decode().partition("\t")
            if part == "names":
                seen, earlier, session.default_name = json.loads(text)
                session.last_seen.update(seen)
                session.last_seen_in_process.update(dict.fromkeys(earlier, 0) | seen)
            elif part == "hooks":
                self.handler.restore(json.loads(text))
            elif part.startswith(_READS):
                session.reads.restore(part.removeprefix(_READS), *json.loads(text))


def _kept(part: str, value: Any) -> bytes:
    start = wire.KEPT + part.encode() + b"\t"
    line = wire.line(start, value)
    return start + b"\n" if value is None or len(line) > wire.LINE_BYTES else line


def _marked(resent: bytes) -> bytes:
    """The request, with its history where the tool's call will find it."""
    losses, waited_s, line = resent.split(b" ", 2)
    # One that cannot be marked is malformed, and the SDK refuses it.
    with suppress(LookupError, TypeError, AttributeError, ValueError, RecursionError):
        request = json.loads(line.decode(errors="replace"))
        if request["method"] == "tools/call":
            params = request["params"]
            params["_meta"] = (params.get("_meta") or {}) | {_RESENT: [int(losses), int(waited_s)]}
            return json.dumps(request, ensure_ascii=False, separators=(",", ":")).encode()
    return line
