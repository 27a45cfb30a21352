"""What every request must pass: the Host and Origin checks, its token or the page's cookie, the limits."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import lru_cache

from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send

from tallyboard.board.peers.routes import PATH as MAIL_PATH
from tallyboard.board.protocol.session import Session, token_hash
from tallyboard.board.remote import wire
from tallyboard.kernel import Refusal
from tallyboard.policies.access import BadToken
from tallyboard.transports.http import openapi
from tallyboard.transports.http.auth import Authenticator, bearer, required_bearer
from tallyboard.transports.http.bind import Binding
from tallyboard.transports.http.rate_limit import RateLimiter
from tallyboard.transports.http.responses import refuse
from tallyboard.transports.web import routes as web
from tallyboard.transports.web.sign_in import SignIns, is_from_the_page

SESSION = "tallyboard.session"

_PROBES = ("/healthz", "/readyz")
_MONITORED = (*_PROBES, "/metrics")
_STREAMS = ("/v1/wake", f"{wire.PREFIX}/follow")


class Middleware:
    def __init__(
        self,
        app: ASGIApp,
        binding: Binding,
        is_open: bool,
        authenticator: Authenticator,
        limiter: RateLimiter,
        sign_ins: SignIns,
        turned_away: Callable[[Refusal], None],
    ) -> None:
        self._app = app
        self._binding = binding
        # Nearly every request has the same headers. A refusal is not remembered.
        self._check_host = lru_cache(16)(binding.check)
        self._is_open = is_open
        self._authenticator = authenticator
        self._limiter = limiter
        self._sign_ins = sign_ins
        self._turned_away = turned_away
        self._sessions: dict[str | None, Session] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with ExitStack() as held:
            try:
                if scope["type"] == "http":
                    await self._let_in(HTTPConnection(scope), held)
            except Refusal as refusal:
                self._turned_away(refusal)
                await refuse(refusal)(scope, receive, send)
            else:
                await self._app(scope, receive, send)

    async def _let_in(self, request: HTTPConnection, held: ExitStack) -> None:
        scope, path, headers = request.scope, request.scope["path"], request.headers
        self._check_host(headers.get("host", ""), headers.get("origin"), path in _MONITORED)
        if self._binding.is_https:
            # Also where a proxy does the TLS: the cookie is then Secure, and no redirect leaves it.
            scope["scheme"] = "https"
        # Generators of clients send no token. But strangers need not learn which plug-ins are on.
        is_public = path in _PROBES or (path == openapi.PATH and not self._binding.is_shared)
        if path == MAIL_PATH:
            # It has no token, so the limits of one apply to its address.
            sender = f"mail from {request.client and request.client.host}"
            self._limiter.spend(sender)
            held.enter_context(self._limiter.holding(sender, False))
        elif not (is_public or web.is_own(path)):
            scope[SESSION] = session = await self._caller(request)
            held.enter_context(self._limiter.holding(session.token_sha256, path in _STREAMS))

    async def _caller(self, request: HTTPConnection) -> Session:
        if request.scope["path"] == "/mcp":
            return replace(await self._session(request), via="mcp-http")
        if "authorization" not in request.headers and is_from_the_page(request):
            return await self._sign_ins.session(request)
        return await self._session(request)

    async def _session(self, request: HTTPConnection) -> Session:
        token = bearer(request) if self._is_open else required_bearer(request)
        key = None if token is None else token_hash(token)
        session = self._sessions.get(key) or Session("http", key, spans_processes=True)
        try:
            await self._authenticator.admit(request, session)
        except BadToken:
            self._sessions.pop(key, None)
            raise
        return self._sessions.setdefault(key, session)
