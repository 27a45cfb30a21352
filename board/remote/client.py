"""The caller's half of each call: what only its machine knows is worked out here, and the rest is sent."""

import asyncio
import secrets
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Mapping
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, BinaryIO, TypeVar

import anyio
import httpx2
import orjson

from tallyboard.board import wiring
from tallyboard.board.history import time_spec
from tallyboard.board.protocol import inspection, reads
from tallyboard.board.protocol.arguments import WriteArguments
from tallyboard.board.protocol.gateway import Answered, Download
from tallyboard.board.protocol.operation import Command, Operation, Query
from tallyboard.board.protocol.request import check_size
from tallyboard.board.protocol.session import Session
from tallyboard.board.protocol.tool_schemas import Tool, tool
from tallyboard.board.protocol.waits import less_waited
from tallyboard.board.remote import board_pin, wire
from tallyboard.board.remote.http import HttpClient, RetryableError, raise_if_retryable, refusal_of
from tallyboard.board.render.answer import Answer
from tallyboard.board.render.text import json_line
from tallyboard.board.workspace.locate import Place
from tallyboard.board.workspace.sources import Source, open_source
from tallyboard.kernel import Refusal, Remedy, limits
from tallyboard.kernel.clock import Clock
from tallyboard.kernel.refusal import MAYBE_WRITTEN

T = TypeVar("T")

# A server that takes longer over an agent's call is frozen, and another may be well.
ANSWER_S = 2 * limits.LOCK_WAIT_S
# For what may replay the journal or take in a large file.
_SLOW_ANSWER_S = 900


@dataclass
class _Relayed:
    refusal: Refusal | None
    _text: str
    _data: dict[str, Any]
    # Is told which form has been handed out.
    _on_shown: Callable[[str], None]
    question: Any = None

    def add(self, fields: Mapping[str, Any]) -> None:
        """To the first line."""
        head, newline, rest = self._text.partition("\n")
        self._text = json_line(orjson.loads(head) | fields) + newline + rest
        self._data.update(fields)

    async def text(self) -> str:
        self._on_shown("text")
        return self._text

    async def data(self) -> dict[str, Any]:
        self._on_shown("data")
        return self._data


async def _json(response: httpx2.Response) -> Any:
    return orjson.loads(await response.aread())


class Remote:
    def __init__(self, location: str, place: Place, clock: Clock, only: str | None = None) -> None:
        """With `only`, it asks that one of the location's servers, whatever board it has."""
        self.location = location
        self.link = HttpClient(location, None if only else board_pin.board(location), only)
        self._place = place
        self._clock = clock
        self._has_several = "," in location and not only

    def start_upkeep(self) -> None:
        """The server does that."""

    async def identity(self) -> str:
        return self.location

    async def call(self, session: Session, name: str, given: Any, tool_set: str | None = None) -> Answered:
        operation, key = next(iter(wiring.operations(name)), None), f"r-{secrets.token_hex(8)}"
        try:
            answer = await self._call(session, name, operation, given, tool_set, key)
            place = session.place or self._place
            if answer.question and (found := await inspection.run(operation, given, place, answer.question)):
                if answer.refusal is not None:
                    return await self._call(session, name, operation, given | found, tool_set, key)
                answer.add(found)
            return answer
        except Refusal as refusal:
            return Answer.refused(refusal)
        except RetryableError as error:
            if not error.may_have_run or isinstance(operation, Query):
                return Answer.refused(error.refusal)
            return Answer.refused(_outcome_unknown(error.refusal, given.get("key") or key))

    async def tools(self, session: Session, tool_set: str) -> list[Tool]:
        try:
            listed = (await self._ask(session, "hello", tool_set=tool_set))["tools"]
        except Refusal as refusal:
            if refusal.code not in ("unavailable", "busy"):
                raise
            # A client asks once, at its start. The server may be back before the first call.
            return [tool(operation) for operation in wiring.operations() if tool_set in operation.tool_sets]
        return [Tool(**{name: one[name] for name in Tool._fields}) for one in listed]

    async def follow(
        self, session: Session, wanted: Mapping[str, Any], waking: bool
    ) -> AsyncGenerator[Any, None]:
        arguments = dict(wanted)
        while True:
            page = await self._ask(session, "follow", forever=True, arguments=arguments, waking=waking)
            arguments["after"] = page["cursor"]
            for event in page["events"]:
                yield event

    async def download(
        self, session: Session, what: Download, arguments: Mapping[str, Any], out: BinaryIO
    ) -> dict[str, Any]:
        async def save(response: httpx2.Response) -> dict[str, Any]:
            reply: dict[str, Any] = orjson.loads(response.headers[wire.REPLY_HEADER])
            try:
                async for chunk in response.aiter_bytes():
                    out.write(chunk)
            except httpx2.TransportError:
                # What has been written cannot be taken back.
                raise Refusal("unavailable", f"The {what} broke off midway. Try again.") from None
            return reply

        fields = {"what": what, "arguments": self._dated(dict(arguments))}
        return await self._post(session, "download", fields, _SLOW_ANSWER_S, save)

    async def openapi(self, session: Session) -> dict[str, Any]:
        """The server's own, since it has the plug-ins."""
        return dict(await self._ask(session, "openapi"))

    async def renew(self, session: Session) -> int:
        return int((await self._ask(session, "renew"))["pause_ms"]) if session.last_seen else 1000

    async def _call(
        self,
        session: Session,
        name: str,
        operation: Operation | None,
        given: Any,
        tool_set: str | None,
        key: str,
    ) -> _Relayed:
        check_size(given)
        await self._learn_board(session)
        place = session.place or self._place
        resolve = partial(self._resolved, operation, self._dated(given), place)
        starts_git = place.checkout and place.checkout.is_reftable
        arguments, path = await asyncio.to_thread(resolve) if starts_git else resolve()
        folders = (await self._ask(session, "hello"))["folders"] if path is not None else []
        is_slow = path is not None or "at" in arguments or (operation is not None and not operation.tool_sets)
        may_wait = operation is None or operation.timeout_s is not None
        read = _already_read(session, operation, arguments)
        loop = asyncio.get_running_loop()
        began = loop.time()

        async def attempt() -> _Relayed:
            left, wait_s = less_waited(arguments, loop.time() - began) if may_wait else (arguments, 0)
            fields = {"tool": name, "arguments": left, "tool_set": tool_set, "key": key, "reads": read}
            if name == "wait" and "timeout_s" not in left:
                wait_s = limits.WAIT_DEFAULT_S
            timeout_s = _SLOW_ANSWER_S if is_slow and not may_wait else ANSWER_S + wait_s

            async def send(content: Any) -> _Relayed:
                relayed = await self.link.post("call", session.token, content, timeout_s, _json)
                return self._read(session, relayed)

            if path is None:
                return await send(self._envelope(session, fields))
            with ExitStack() as opened:
                try:
                    source = opened.enter_context(open_source(path, place, folders, ""))
                except Refusal:
                    # A retry gets its first outcome without the file.
                    if (answer := await send(self._envelope(session, fields))).refusal is None:
                        return answer
                    raise
                envelope = self._envelope(session, fields | {"upload": source.path})
                return await send(_with_file(envelope, source))

        return await self.link.retry(attempt)

    def _resolved(self, operation: Operation | None, given: Any, place: Place) -> tuple[Any, str | None]:
        """The arguments as the server is to get them, and the file that goes with them."""
        upload = operation.upload if isinstance(operation, Command) else None
        if operation is None or not (operation.resolve or upload):
            return given, None
        at = {"at": given["at"]} if "at" in given else {}
        arguments = operation.arguments.parse({name: value for name, value in given.items() if name != "at"})
        if operation.resolve:
            operation.resolve(arguments, place)
        return arguments.model_dump(mode="json", exclude_unset=True) | at, upload and upload(arguments)

    def _dated(self, given: dict[str, Any]) -> dict[str, Any]:
        """A time of day is the caller's."""
        if not isinstance(given.get("at"), str) or not given["at"].strip():
            return given
        return given | {"at": time_spec.fixed(given["at"].strip(), self._clock())}

    def _read(self, session: Session, relayed: Any) -> _Relayed:
        try:
            data, text = relayed["data"], relayed["text"]
            refusal = None if data["ok"] else refusal_of(data | {wire.PARTS: relayed.get(wire.PARTS)})
        except (LookupError, TypeError):
            raise Refusal("unavailable", f"{self.location} is not a Tallyboard. Check the URL.") from None
        if refusal is not None:
            raise_if_retryable(refusal)
        if relayed.get("agent"):
            session.touch(relayed["agent"], self._clock())

        def note_reads(form: str) -> None:
            shown = relayed.get("reads", {}).get(form, ())
            session.reads.note(relayed.get("agent"), [reads.Read(*one) for one in shown])

        return _Relayed(refusal, text, data, note_reads, relayed.get(inspection.KEY))

    def _envelope(self, session: Session, fields: Mapping[str, Any]) -> bytes:
        whole = {"session": wire.packed(session, self._clock()), "board": self.link.board, **fields}
        try:
            return orjson.dumps(whole, option=orjson.OPT_APPEND_NEWLINE)
        except TypeError as error:
            raise Refusal(
                "invalid", f"The arguments are not plain JSON ({error}). Use valid Unicode."
            ) from None

    async def _learn_board(self, session: Session) -> None:
        """Before anything is sent that a lost reply would have repeated at a server of another board."""
        if self._has_several and self.link.board is None:
            await self._ask(session, "hello")

    async def _ask(self, session: Session, route: str, forever: bool = False, **fields: Any) -> Any:
        timeout_s = ANSWER_S + (wire.FOLLOW_S if route == "follow" else 0)
        return await self._post(session, route, fields, timeout_s, _json, forever)

    async def _post(
        self,
        session: Session,
        route: str,
        fields: Mapping[str, Any],
        timeout_s: float,
        read: Callable[[httpx2.Response], Awaitable[T]],
        forever: bool = False,
    ) -> T:
        def attempt() -> Awaitable[T]:
            return self.link.post(route, session.token, self._envelope(session, fields), timeout_s, read)

        is_first = self._has_several and self.link.board is None
        try:
            reply = await self.link.retry(attempt, forever=forever)
        except RetryableError as error:
            raise error.refusal from None
        if is_first and self.link.board:
            board_pin.remember(self.location, self.link.board)
        return reply


def _outcome_unknown(failure: Refusal, key: str) -> Refusal:
    remedy = Remedy(
        f"Once the server answers, retry with key {key}.",
        shell="Once the server answers, look at the board before you try again.",
    )
    return Refusal("outcome_unknown", failure.cause, {"key": key}, effect=MAYBE_WRITTEN, remedy=remedy)


def _already_read(session: Session, operation: Operation | None, given: Any) -> dict[str, dict[str, int]]:
    # The server words the refusal, and may know arguments that this release does not.
    with suppress(Refusal):
        hands_over = operation is not None and operation.name in reads.HANDING_OVER
        if operation is not None and (hands_over or issubclass(operation.arguments, WriteArguments)):
            asked = operation.arguments.parse(given)
            agent = asked.agent or session.agent
            named = reads.resources(asked.references() if isinstance(asked, WriteArguments) else ())
            return session.reads.concerning(
                [*named, *(session.reads.briefings(agent) if hands_over else ())], agent
            )
    return {}


async def _with_file(envelope: bytes, source: Source) -> AsyncIterator[bytes]:
    yield envelope
    chunks = source.chunks()
    while chunk := await asyncio.to_thread(next, chunks, b""):
        yield chunk


@asynccontextmanager
async def open_remote(
    location: str, place: Place, clock: Clock, only: str | None = None
) -> AsyncIterator[Remote]:
    remote = Remote(location, place, clock, only)
    try:
        yield remote
    finally:
        with anyio.CancelScope(shield=True):
            await remote.link.close()
