"""The server's half of a remote board: the routes that Tallyboard's own client uses."""

import asyncio
import json
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, aclosing, suppress
from typing import Any, BinaryIO

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from tallyboard.board.dispatch.dispatcher import Dispatcher
from tallyboard.board.dispatch.watching import Watch
from tallyboard.board.operations.journal import Filter
from tallyboard.board.protocol import inspection
from tallyboard.board.protocol.operation import Command
from tallyboard.board.protocol.reads import Reads
from tallyboard.board.protocol.request import request_too_large
from tallyboard.board.protocol.session import Session
from tallyboard.board.remote import wire
from tallyboard.board.remote.wire import Envelope
from tallyboard.board.workspace.locate import NOWHERE, Upload
from tallyboard.board.workspace.sources import check_size
from tallyboard.kernel import Context, Refusal, limits, settings
from tallyboard.kernel.stores import errors
from tallyboard.policies import access, entries
from tallyboard.transports.http import openapi
from tallyboard.transports.http.middleware import SESSION
from tallyboard.transports.http.requests import while_connected
from tallyboard.transports.http.responses import refuse, respond

Handler = Callable[[Session, Envelope], Awaitable[Response]]


class Relay:
    """`watching` counts a watch among the server's streams for as long as its block lasts."""

    def __init__(
        self, dispatcher: Dispatcher, watching: Callable[[Watch], AbstractContextManager[None]]
    ) -> None:
        self._dispatcher = dispatcher
        self._watching = watching
        self._board: str | None = None
        handlers = (self._hello, self._call, self._follow, self._download, self._renew, self._openapi)
        self.routes = [
            Route(f"{wire.PREFIX}/{one.__name__[1:]}", self._endpoint(one), methods=["POST"])
            for one in handlers
        ]

    def _endpoint(self, handle: Handler) -> Callable[[Request], Awaitable[Response]]:
        async def endpoint(request: Request) -> Response:
            stream = request.stream()
            envelope, rest = await _first_line(stream)
            token_sha256 = request.scope[SESSION].token_sha256
            session = wire.unpacked(envelope.session, token_sha256, self._dispatcher.kernel.clock())
            board = await self._board_id()
            if envelope.board not in (None, board):
                refused = refuse(_another_board())
                refused.headers[wire.BOARD_HEADER] = board
                return refused
            with ExitStack() as held:
                if envelope.upload is not None:
                    await self._dispatcher.read(_may_upload, session.authenticate)
                    file = held.enter_context(_spool())
                    await _receive(envelope.upload, rest, stream, file)
                    session.place = NOWHERE._replace(upload=Upload(envelope.upload, file.fileno()))
                elif rest or await anext(stream, b""):
                    raise Refusal("invalid", "Send the request as one line of JSON.")

                async def work() -> Response:
                    return await handle(session, envelope)

                # A thread may be reading the upload, whose descriptor must outlive it.
                response = await (work() if envelope.upload is not None else while_connected(request, work()))
            response.headers[wire.BOARD_HEADER] = board
            return response

        return endpoint

    async def _board_id(self) -> str:
        if self._board is None:
            self._board = await self._dispatcher.kernel.read(lambda c: settings.identity(c.view).id)
        return self._board

    async def _hello(self, session: Session, envelope: Envelope) -> Response:
        tools = await self._dispatcher.tools(session, envelope.tool_set) if envelope.tool_set else []
        folders = await self._dispatcher.read(
            lambda c: c.setting(entries.ALLOWED_FOLDERS), session.authenticate
        )
        return respond({"ok": True, "folders": folders, "tools": [tool._asdict() for tool in tools]})

    async def _call(self, session: Session, envelope: Envelope) -> Response:
        arguments, operation = envelope.arguments, None
        with suppress(Refusal):
            operation = await self._dispatcher.find(envelope.tool)
        if isinstance(operation, Command) and not operation.repeatable and isinstance(arguments, dict):
            arguments["key"] = arguments.get("key") or envelope.key
        session.reads = Reads.holding(envelope.reads)
        answer = await self._dispatcher.call(session, envelope.tool, arguments, envelope.tool_set)
        # The caller keeps the record, and only it knows which of the two forms it hands out.
        reads: list[list[tuple[object, ...]]] = []
        answer.on_read = lambda shown: reads.append([tuple(read) for read in shown])
        forms = {"data": await answer.data(), "text": await answer.text()}
        about = {"agent": answer.agent, "reads": dict(zip(forms, reads, strict=False))}
        if answer.reply.inspect:
            about[inspection.KEY] = answer.reply.inspect
        return respond(forms | about | wire.parts_of(answer.refusal))

    async def _follow(self, session: Session, envelope: Envelope) -> Response:
        """The next page of events, once there is one. Without `after`, only where to begin."""
        wanted = Filter.parse(envelope.arguments)
        watch = Watch(self._dispatcher.kernel, session, wanted, envelope.waking)
        page: Mapping[str, Any] = {"events": [], "cursor": await watch.open()}
        if wanted.after is not None:
            with self._watching(watch), suppress(TimeoutError):
                async with asyncio.timeout(wire.FOLLOW_S), aclosing(watch.wakes()) as wakes:
                    await anext(wakes, None)
            page = await watch.page(page["cursor"])
        return respond(dict(page))

    async def _download(self, session: Session, envelope: Envelope) -> Response:
        """Through a file, so that a slow reader holds no transaction, and a fault is a clean refusal."""
        if not isinstance(envelope.arguments, dict):
            raise Refusal("invalid", "The arguments must be one JSON object.")
        with ExitStack() as held:
            file = held.enter_context(_spool())
            reply = await self._dispatcher.download(session, envelope.what, envelope.arguments, file)
            headers = {
                wire.REPLY_HEADER: json.dumps(reply),
                "Content-Length": str(file.tell()),
                "Cache-Control": "no-store",
            }
            held.pop_all()
        return StreamingResponse(_chunks(file), headers=headers, media_type="application/octet-stream")

    async def _openapi(self, session: Session, envelope: Envelope) -> Response:
        return respond(await openapi.of_board(self._dispatcher))

    async def _renew(self, session: Session, envelope: Envelope) -> Response:
        return respond({"ok": True, "pause_ms": await self._dispatcher.renew(session)})


def _another_board() -> Refusal:
    return Refusal(
        "not_found",
        "This server has another board than the one that you were set up for, or were using. "
        "If the team has moved, run `tallyboard install --board URL` again.",
    )


def _may_upload(ctx: Context) -> None:
    access.require(ctx, "work", "Storing a file")


def _spool() -> BinaryIO:
    try:
        return tempfile.TemporaryFile()
    except OSError as error:
        raise errors.from_os(error, "the server's temporary folder") from None


async def _first_line(stream: AsyncIterator[bytes]) -> tuple[Envelope, bytes]:
    line = bytearray()
    async for chunk in stream:
        start, newline, rest = chunk.partition(b"\n")
        line += start
        if len(line) > wire.ENVELOPE_BYTES:
            raise request_too_large()
        if newline:
            return Envelope.parse(bytes(line)), rest
    return Envelope.parse(bytes(line)), b""


async def _receive(name: str, start: bytes, stream: AsyncIterator[bytes], file: BinaryIO) -> None:
    try:
        file.write(start)
        async for chunk in stream:
            check_size(name, file.tell() + len(chunk))
            file.write(chunk)
        file.seek(0)
    except OSError as error:
        raise errors.from_os(error, "the server's temporary folder") from None


def _chunks(file: BinaryIO) -> Iterator[bytes]:
    with file:
        file.seek(0)
        # Small, since under TLS a slow reader shows its progress only by whole chunks.
        while chunk := file.read(64 * limits.KIB):
            yield chunk
