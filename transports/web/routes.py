"""The page, its files, and the routes that sign people in and out."""

import hashlib
import secrets
from functools import cache
from pathlib import Path

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from tallyboard.fleet.admin import server_file
from tallyboard.kernel import Refusal
from tallyboard.policies.access import BadToken
from tallyboard.transports.http.auth import required_bearer
from tallyboard.transports.http.responses import respond
from tallyboard.transports.web import sign_in
from tallyboard.transports.web.sign_in import SignIns

_STATIC = Path(__file__).with_name("static")
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    # With no referrer at all, some browsers also blank the Origin of the page's own calls.
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}
# The server ends a sign-in that is not used. The cookie only has to outlast that.
_COOKIE_S = 365 * 86_400


def is_own(path: str) -> bool:
    """These routes hold nothing of the board, and check for themselves who is calling."""
    return path == "/" or path.startswith(("/web/", "/static/"))


@cache
def _files() -> dict[str, bytes]:
    """Read as the server starts, so that an upgrade under a running server cannot mix two versions."""
    found = (path for path in _STATIC.rglob("*") if path.suffix in _TYPES)
    return {path.relative_to(_STATIC).as_posix(): path.read_bytes() for path in found}


def _page(status: int) -> Response:
    """The same page in any case: it asks for the board, and shows how to sign in if that is refused."""
    challenge = {"WWW-Authenticate": 'Bearer realm="tallyboard"'} if status == 401 else {}
    headers = _HEADERS | challenge | {"Cache-Control": "no-store"}
    return Response(_files()["index.html"], status, headers, _TYPES[".html"])


def _set_cookie(request: Request, response: Response, value: str) -> Response:
    is_https = "https" in (request.url.scheme, request.headers.get("x-forwarded-proto"))
    response.set_cookie(
        sign_in.cookie_name(request),
        value,
        max_age=_COOKIE_S if value else 0,
        secure=is_https,
        httponly=True,
        samesite="strict",
    )
    return response


class Pages:
    def __init__(self, sign_ins: SignIns) -> None:
        self._sign_ins = sign_ins
        _files()
        self.routes = [
            Route("/", self._index),
            Route("/static/{name:path}", self._static),
            Route("/web/links", self._mint, methods=["POST"]),
            Route("/web/enter", self._enter),
            Route("/web/session", self._session, methods=["POST", "DELETE"]),
        ]

    async def _index(self, request: Request) -> Response:
        if "authorization" not in request.headers:
            return _page(200 if self._sign_ins.has_cookie(request) else 401)
        try:
            await self._sign_ins.person(request, required_bearer(request))
        except BadToken:
            return _page(401)
        except Refusal:
            # The page asks again, and shows the reason in its own form.
            return _page(503)
        return _page(200)

    async def _static(self, request: Request) -> Response:
        name = request.path_params["name"]
        if name not in _files():
            raise Refusal("not_found", "The page has no such file. Load the page again.")
        body = _files()[name]
        headers = _HEADERS | {
            "ETag": f'"{hashlib.sha256(body).hexdigest()[:16]}"',
            "Cache-Control": "no-cache",
        }
        if request.headers.get("if-none-match") == headers["ETag"]:
            return Response(None, 304, headers)
        return Response(body, 200, headers, _TYPES[Path(name).suffix])

    async def _mint(self, request: Request) -> Response:
        key = request.headers.get(server_file.KEY_HEADER, "")
        is_local = secrets.compare_digest(key.encode(), server_file.own_key().encode())
        code = self._sign_ins.link(
            await self._sign_ins.person(request, None if is_local else required_bearer(request))
        )
        return respond({"ok": True, "path": f"/web/enter?code={code}", "expires_in_s": sign_in.LINK_S})

    async def _enter(self, request: Request) -> Response:
        # Programs that preview a link ask with HEAD, and must not use it up.
        session = request.method == "GET" and self._sign_ins.follow(request.query_params.get("code", ""))
        if not session:
            return _page(401)
        cookie, key = self._sign_ins.begin(request, session)
        # A fragment reaches the page's script, and no server or log.
        response = RedirectResponse(f"/#key={key}", 303, _HEADERS | {"Cache-Control": "no-store"})
        return _set_cookie(request, response, cookie)

    async def _session(self, request: Request) -> Response:
        sign_in.require_own_origin(request)
        if request.method == "DELETE":
            self._sign_ins.end(request)
            return _set_cookie(request, respond({"ok": True}), "")
        session = await self._sign_ins.person(request, required_bearer(request))
        cookie, key = self._sign_ins.begin(request, session)
        return _set_cookie(request, respond({"ok": True, "key": key}), cookie)
