"""The routes."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, asynccontextmanager, contextmanager, nullcontext, suppress
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from mcp.server.streamable_http_manager import StreamableHTTPASGIApp, StreamableHTTPSessionManager
from sse_starlette import EventSourceResponse, ServerSentEvent
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp

from tallyboard.board.dispatch.dispatcher import Dispatcher
from tallyboard.board.dispatch.watching import Watch
from tallyboard.board.operations.journal import Filter
from tallyboard.board.peers.routes import PATH as MAIL_PATH
from tallyboard.board.protocol.request import decode
from tallyboard.board.remote import wire
from tallyboard.board.workspace.locate import NOWHERE
from tallyboard.kernel import Refusal, limits
from tallyboard.transports.http import mail, openapi
from tallyboard.transports.http.auth import Authenticator, for_strangers
from tallyboard.transports.http.bind import LOCAL, Binding, open_and_shared
from tallyboard.transports.http.cancellation import Cancellable
from tallyboard.transports.http.middleware import SESSION, Middleware
from tallyboard.transports.http.rate_limit import LOCAL_CAPS, Caps, RateLimiter
from tallyboard.transports.http.relay import Relay
from tallyboard.transports.http.request_log import RequestLog, Write
from tallyboard.transports.http.requests import BoundedMcp, body, while_connected
from tallyboard.transports.http.responses import refuse, respond
from tallyboard.transports.mcp.server import make_server
from tallyboard.transports.web.evidence import Evidence
from tallyboard.transports.web.routes import Pages
from tallyboard.transports.web.sign_in import SignIns

if TYPE_CHECKING:
    from tallyboard.transports.http.metrics import Metrics

# How long a client may leave what it was sent unread before it is dropped.
STALL_S = 10


class Routes:
    def __init__(
        self,
        dispatcher: Dispatcher,
        tool_set: str,
        is_open: bool,
        binding: Binding = LOCAL,
        caps: Caps = LOCAL_CAPS,
        log: Write | None = None,
    ) -> None:
        if binding.is_shared:
            if is_open:
                raise open_and_shared()
            # On the dispatcher, so that no route, now or later, can forget it.
            dispatcher.place = NOWHERE
        self._dispatcher = dispatcher
        self._is_shared = binding.is_shared
        self._checking: asyncio.Task[Refusal | None] | None = None
        self.draining = False
        self._watches: set[Watch] = set()
        self._ending = False
        self._mcp = StreamableHTTPSessionManager(
            make_server(dispatcher, tool_set, lambda ctx: ctx.request.scope[SESSION]),  # type: ignore[union-attr]
            json_response=True,
            stateless=True,
            max_request_body_size=limits.REQUEST_BYTES,
        )
        kernel = dispatcher.kernel
        limiter = RateLimiter(caps, kernel.clock)
        authenticator = Authenticator(kernel, limiter, binding.is_shared)
        sign_ins = SignIns(authenticator, kernel.clock, kernel.store.location)
        self._metrics = _metrics(dispatcher, limiter)
        self.routes = routes = [
            Route("/mcp", BoundedMcp(Cancellable(StreamableHTTPASGIApp(self._mcp)))),
            *Pages(sign_ins).routes,
            Route("/v1/tools/{name}", self._tool, methods=["POST"]),
            *Relay(dispatcher, self._watching).routes,
            Route(MAIL_PATH, self._mail, methods=["POST"]),
            *Evidence(dispatcher).routes,
            Route("/v1/events", self._events),
            Route("/v1/wake", self._wake),
            Route(openapi.PATH, self._openapi),
            Route("/metrics", self._measures),
            Route("/healthz", self._health),
            Route("/readyz", self._ready),
        ]
        handlers: dict[Any, Any] = {Refusal: _refused, HTTPException: _no_route, ClientDisconnect: _gone}
        app = Starlette(routes=routes, exception_handlers=handlers, lifespan=self._lifespan)
        turned_away = self._metrics.turned_away if self._metrics else lambda refusal: None
        middleware = Middleware(app, binding, is_open, authenticator, limiter, sign_ins, turned_away)
        self.app: ASGIApp = RequestLog(middleware, routes, kernel, log) if log else middleware

    def end(self) -> None:
        """Streams and waiting calls would otherwise hold up a shutdown."""
        self.draining = self._ending = True
        self._dispatcher.waiting.end()
        for watch in self._watches:
            watch.end()

    @asynccontextmanager
    async def _lifespan(self, app: Starlette) -> AsyncIterator[None]:
        with self._metrics.observing() if self._metrics else nullcontext():
            async with self._mcp.run():
                yield

    async def _tool(self, request: Request) -> Response:
        arguments = decode(await body(request))
        return await while_connected(request, self._call(request, request.path_params["name"], arguments))

    async def _mail(self, request: Request) -> Response:
        return await mail.receive(self._dispatcher.kernel, request)

    async def _events(self, request: Request) -> Response:
        return await self._call(request, "events", _query(request))

    async def _call(self, request: Request, name: str, arguments: Any) -> Response:
        answer = await self._dispatcher.call(request.scope[SESSION], name, arguments)
        return respond(await answer.data() | _parts(request, answer.refusal), answer.refusal)

    async def _wake(self, request: Request) -> Response:
        arguments = _query(request)
        # A client that reconnects repeats its URL, so the header is the later of the two.
        arguments["after"] = request.headers.get("last-event-id") or arguments.get("after")
        watch = Watch(self._dispatcher.kernel, request.scope[SESSION], Filter.parse(arguments))
        await watch.open()
        return EventSourceResponse(self._stream(watch), sep="\n", send_timeout=2 * STALL_S)

    async def _stream(self, watch: Watch) -> AsyncIterator[ServerSentEvent]:
        # When the grant ends, so does the stream. Reconnecting tells the client why.
        with suppress(Refusal), self._watching(watch):
            yield ServerSentEvent(comment="watching", sep="\n")
            async with aclosing(watch.wakes()) as wakes:
                async for cursor in wakes:
                    yield ServerSentEvent(f'{{"cursor":"{cursor}"}}', event="wake", id=cursor, sep="\n")

    @contextmanager
    def _watching(self, watch: Watch) -> Iterator[None]:
        if self._ending:
            raise _stopping()
        self._watches.add(watch)
        try:
            yield
        finally:
            self._watches.discard(watch)

    async def _openapi(self, request: Request) -> Response:
        return respond(await openapi.of_board(self._dispatcher))

    async def _health(self, request: Request) -> Response:
        return respond({"ok": True})

    async def _ready(self, request: Request) -> Response:
        if self.draining:
            return refuse(_stopping())
        # It needs no token, so those who ask at once share one look at the board.
        if self._checking is None or self._checking.done():
            self._checking = asyncio.create_task(self._trouble())
        trouble = await asyncio.shield(self._checking)
        return refuse(trouble, 503) if trouble else respond({"ok": True})

    async def _trouble(self) -> Refusal | None:
        try:
            await self._dispatcher.kernel.check()
        except Refusal as refusal:
            return for_strangers(refusal) if self._is_shared else refusal
        return None

    async def _measures(self, request: Request) -> Response:
        if self._metrics is None:
            advice = "Install Tallyboard with its `metrics` extra, then restart the server."
            return refuse(Refusal("unavailable", f"Metrics need prometheus-client. {advice}"), 501)
        return await self._metrics.page(request.scope[SESSION])


def _metrics(dispatcher: Dispatcher, limiter: RateLimiter) -> "Metrics | None":
    if find_spec("prometheus_client") is None:
        return None
    from tallyboard.transports.http.metrics import Metrics

    return Metrics(dispatcher, limiter)


def _stopping() -> Refusal:
    return Refusal("unavailable", "This server is stopping. Try again, or try another.")


def _query(request: Request) -> dict[str, Any]:
    return {
        **request.query_params,
        "types": [types for types in request.query_params.getlist("types") if types],
    }


def _parts(request: Request, refusal: Refusal | None) -> dict[str, Any]:
    return wire.parts_of(refusal) if wire.PARTS_HEADER in request.headers else {}


async def _refused(request: Request, refusal: Refusal) -> Response:
    return respond(refusal.reply() | _parts(request, refusal), refusal)


async def _no_route(request: Request, error: HTTPException) -> Response:
    routes = "/mcp, POST /v1/tools/NAME, /v1/events, /v1/wake, /openapi.json, /metrics, /healthz or /readyz"
    message = f"{error.detail}. Use {routes}."
    response = refuse(
        Refusal("not_found" if error.status_code == 404 else "invalid", message), error.status_code
    )
    response.headers.update(error.headers or {})
    return response


async def _gone(request: Request, error: ClientDisconnect) -> Response:
    return Response(status_code=499)
