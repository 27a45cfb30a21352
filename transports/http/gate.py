"""What every request must pass: the Host and Origin checks, and its token or the page's cookie."""

import ipaddress
from dataclasses import replace
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send

from tallyboard.board.session import Session, token_hash
from tallyboard.kernel import Refusal
from tallyboard.kernel.kernel import Kernel
from tallyboard.policies.access import BadToken
from tallyboard.transports.http.responses import refuse
from tallyboard.transports.web import routes as web
from tallyboard.transports.web.sign_in import SignIns, is_from_the_page

SESSION = "tallyboard.session"

_PROBES = ("/healthz", "/readyz")


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def _check_browser(headers: Headers) -> None:
    """A web page can aim a browser at loopback, by its own name or from its own origin."""
    try:
        host = urlsplit(f"//{headers.get('host', '')}")
        origin = urlsplit(headers["origin"]) if "origin" in headers else host
        if "@" not in host.netloc and is_loopback(host.hostname):
            if is_loopback(origin.hostname) and origin.port == host.port:
                return
            raise Refusal(
                "forbidden", "Requests from another origin are refused. Call without an Origin header."
            )
    except ValueError:
        pass
    raise Refusal("forbidden", "The Host or Origin header is not this server's. Use 127.0.0.1 or localhost.")


class Gate:
    def __init__(self, app: ASGIApp, kernel: Kernel, is_open: bool, sign_ins: SignIns) -> None:
        self._app = app
        self._kernel = kernel
        self._is_open = is_open
        self._sign_ins = sign_ins
        self._sessions: dict[str | None, Session] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            headers = Headers(scope=scope)
            try:
                _check_browser(headers)
                if scope["path"] not in _PROBES and not web.is_own(scope["path"]):
                    scope[SESSION] = await self._caller(HTTPConnection(scope))
            except Refusal as refusal:
                await refuse(refusal)(scope, receive, send)
                return
        await self._app(scope, receive, send)

    async def _caller(self, request: HTTPConnection) -> Session:
        authorization = request.headers.get("authorization")
        if request.scope["path"] == "/mcp":
            return replace(await self._session(authorization), via="mcp-http")
        if authorization is None and is_from_the_page(request):
            return await self._sign_ins.session(request)
        return await self._session(authorization)

    async def _session(self, authorization: str | None) -> Session:
        scheme, _, token = (authorization or "").partition(" ")
        if scheme.lower() == "bearer" and token.strip():
            key = token_hash(token)
        elif self._is_open:
            key = None
        else:
            raise BadToken(
                "forbidden",
                "Send the header `Authorization: Bearer TOKEN`. `tallyboard grant` makes a token.",
            )
        session = self._sessions.get(key) or Session("http", key, spans_processes=True)
        if key is not None:
            try:
                await self._kernel.peek(session.authenticate)
            except BadToken:
                self._sessions.pop(key, None)
                raise
        return self._sessions.setdefault(key, session)
