"""Who is signed in to the page, and the one-time links that sign people in.

A sign-in has two halves. Browsers send the cookie to every port of the host, so it counts only beside its
key, which the page keeps in storage that is its own origin's alone.
"""

import hmac
import secrets
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection

from tallyboard.board.protocol.session import Session, token_hash
from tallyboard.kernel import Refusal
from tallyboard.kernel.clock import Clock
from tallyboard.policies.access import BadToken
from tallyboard.transports.http.auth import Authenticator
from tallyboard.transports.web.saved_sign_ins import SavedSignIns, SignIn

KEY_HEADER = "Tallyboard-Page-Key"
LINK_S = 120
IDLE_S = 7 * 86_400

# For each token, so that nobody can push out the sign-ins of others.
_MOST_EACH = 32


class _Link(NamedTuple):
    session: Session
    until_ms: int


def cookie_name(request: HTTPConnection) -> str:
    """Browsers share cookies among the ports of a host, and each board has a port of its own."""
    port = urlsplit(f"//{request.headers.get('host', '')}").port
    return f"tallyboard_{port}" if port else "tallyboard"


def is_from_the_page(request: HTTPConnection) -> bool:
    """A page that has lost its cookie must be told so, and not pass as an open server's planner."""
    return (
        cookie_name(request) in request.cookies
        or KEY_HEADER in request.headers
        or request.headers.get("sec-fetch-site") == "same-origin"
    )


def require_own_origin(request: HTTPConnection) -> None:
    """SameSite does not tell one port from another, so the browser sends the cookie for any local page."""
    if request.scope["method"] in ("GET", "HEAD"):
        return
    if request.headers.get("origin", "").partition("://")[2] != request.headers.get("host"):
        raise Refusal(
            "forbidden", "The cookie works only from the board's own page. Elsewhere, send a token instead."
        )


def _session_of(token_sha256: str | None) -> Session:
    return Session("web", token_sha256, operator=True)


def _cookie_hash(request: HTTPConnection) -> str:
    return token_hash(request.cookies.get(cookie_name(request), ""))


class SignIns:
    def __init__(self, authenticator: Authenticator, clock: Clock, location: str) -> None:
        self._authenticator = authenticator
        self._clock = clock
        # By the hash of their code. They end with the process.
        self._links: dict[str, _Link] = {}
        self._saved = SavedSignIns(location)
        self._sessions: dict[str, Session] = {}

    async def person(self, request: HTTPConnection, token: str | None) -> Session:
        """With no token, the local operator."""
        session = _session_of(None if token is None else token_hash(token))
        await self._authenticator.admit(request, session)
        return session

    def link(self, session: Session) -> str:
        now_ms, code = self._clock(), secrets.token_urlsafe(32)
        live = {name: one for name, one in self._links.items() if one.until_ms > now_ms}
        own = [name for name, one in live.items() if one.session.token_sha256 == session.token_sha256]
        if len(own) >= _MOST_EACH:
            del live[own[0]]
        self._links = live | {token_hash(code): _Link(session, now_ms + LINK_S * 1000)}
        return code

    def follow(self, code: str) -> Session | None:
        link = self._links.pop(token_hash(code), None)
        return link.session if link is not None and link.until_ms > self._clock() else None

    def begin(self, request: HTTPConnection, session: Session) -> tuple[str, str]:
        """Gives the cookie's value, and its key. The sign-in whose cookie this one replaces ends."""
        saved = self._saved.every()
        live = {name: one for name, one in saved.items() if self._is_live(one)}
        live.pop(_cookie_hash(request), None)
        own = [name for name, one in live.items() if one.token_sha256 == session.token_sha256]
        if len(own) >= _MOST_EACH:
            del live[min(own, key=lambda name: live[name].used_ms)]
        for name in saved.keys() - live.keys():
            with suppress(OSError):
                self._saved.remove(name)
        self._sessions = {name: one for name, one in self._sessions.items() if name in live}
        cookie, key = secrets.token_urlsafe(32), secrets.token_hex(32)
        self._saved.add(token_hash(cookie), SignIn(token_hash(key), session.token_sha256, self._clock()))
        return cookie, key

    def end(self, request: HTTPConnection) -> None:
        if self._proven(request):
            try:
                self._saved.remove(_cookie_hash(request))
            except OSError as error:
                raise Refusal(
                    "unavailable",
                    f"You are still signed in: the server cannot write its state folder ({error.strerror}).",
                ) from None

    def has_cookie(self, request: HTTPConnection) -> bool:
        """Only for the status of the page itself, which a browser asks for without the key."""
        return self._find(request) is not None

    async def session(self, request: HTTPConnection) -> Session:
        if (found := self._proven(request)) is None:
            raise BadToken("forbidden", "You are not signed in. Run `tallyboard web`, or give a token.")
        require_own_origin(request)
        name = _cookie_hash(request)
        self._saved.touch(name, self._clock())
        session = self._sessions.get(name) or self._sessions.setdefault(name, _session_of(found.token_sha256))
        try:
            await self._authenticator.admit(request, session)
        except BadToken:
            with suppress(OSError):
                self._saved.remove(name)
            raise
        return session

    def _is_live(self, one: SignIn) -> bool:
        return self._clock() < one.used_ms + IDLE_S * 1000

    def _find(self, request: HTTPConnection) -> SignIn | None:
        found = self._saved.find(_cookie_hash(request))
        return found if found and self._is_live(found) else None

    def _proven(self, request: HTTPConnection) -> SignIn | None:
        """None unless its key came with the cookie."""
        found, key = self._find(request), token_hash(request.headers.get(KEY_HEADER, ""))
        return found if found and hmac.compare_digest(key.encode(), found.key_sha256.encode()) else None
