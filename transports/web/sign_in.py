"""Who is signed in to the page, and the one-time links that sign people in. Both end with the process.

A sign-in has two halves. Browsers send the cookie to every port of the host, so it counts only beside its
key, which the page keeps in storage that is its own origin's alone.
"""

import hmac
import secrets
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection

from tallyboard.board.protocol.session import Session, token_hash
from tallyboard.kernel import Refusal
from tallyboard.kernel.clock import Clock
from tallyboard.policies.access import BadToken
from tallyboard.transports.http.auth import Authenticator

KEY_HEADER = "Tallyboard-Page-Key"
LINK_S = 120
IDLE_S = 7 * 86_400

# For each token, so that nobody can push out the sign-ins of others.
_MOST_EACH = 32


@dataclass
class _Ticket:
    session: Session
    until_ms: int


class _Tickets:
    """Secrets that stand for a session for a while. Only their hashes are kept."""

    def __init__(self, lifetime_s: int) -> None:
        self._lifetime_ms = lifetime_s * 1000
        self._issued: dict[str, _Ticket] = {}

    def issue(self, session: Session, now_ms: int) -> str:
        live = {key: one for key, one in self._issued.items() if one.until_ms > now_ms}
        own = [key for key, one in live.items() if one.session.token_sha256 == session.token_sha256]
        if len(own) >= _MOST_EACH:
            del live[min(own, key=lambda key: live[key].until_ms)]
        secret = secrets.token_urlsafe(32)
        self._issued = live | {token_hash(secret): _Ticket(session, now_ms + self._lifetime_ms)}
        return secret

    def find(self, secret: str, now_ms: int) -> _Ticket | None:
        ticket = self._issued.get(token_hash(secret))
        return ticket if ticket is not None and ticket.until_ms > now_ms else None

    def renew(self, secret: str, now_ms: int) -> Session | None:
        if (ticket := self.find(secret, now_ms)) is None:
            return None
        ticket.until_ms = now_ms + self._lifetime_ms
        return ticket.session

    def take(self, secret: str, now_ms: int) -> Session | None:
        ticket = self._issued.pop(token_hash(secret), None)
        return ticket.session if ticket is not None and ticket.until_ms > now_ms else None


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


class SignIns:
    def __init__(self, authenticator: Authenticator, clock: Clock) -> None:
        self._authenticator = authenticator
        self._clock = clock
        self._links = _Tickets(LINK_S)
        self._cookies = _Tickets(IDLE_S)
        self._secret = secrets.token_bytes(32)

    async def person(self, request: HTTPConnection, token: str | None) -> Session:
        """With no token, the local operator."""
        session = Session("web", None if token is None else token_hash(token), operator=True)
        await self._authenticator.admit(request, session)
        return session

    def link(self, session: Session) -> str:
        return self._links.issue(session, self._clock())

    def follow(self, code: str) -> Session | None:
        return self._links.take(code, self._clock())

    def begin(self, session: Session) -> tuple[str, str]:
        """Gives the cookie's value, and its key."""
        cookie = self._cookies.issue(session, self._clock())
        return cookie, self._key(cookie)

    def end(self, request: HTTPConnection) -> None:
        self._cookies.take(self._proven_cookie(request), self._clock())

    def has_cookie(self, request: HTTPConnection) -> bool:
        """Only for the status of the page itself, which a browser asks for without the key."""
        return self._cookies.find(request.cookies.get(cookie_name(request), ""), self._clock()) is not None

    async def session(self, request: HTTPConnection) -> Session:
        session = self._cookies.renew(self._proven_cookie(request), self._clock())
        if session is None:
            raise BadToken("forbidden", "You are not signed in. Run `tallyboard web`, or give a token.")
        require_own_origin(request)
        try:
            await self._authenticator.admit(request, session)
        except BadToken:
            self.end(request)
            raise
        return session

    def _key(self, cookie: str) -> str:
        return hmac.new(self._secret, token_hash(cookie).encode(), "sha256").hexdigest()

    def _proven_cookie(self, request: HTTPConnection) -> str:
        """Empty unless its key came with it."""
        cookie, key = request.cookies.get(cookie_name(request), ""), request.headers.get(KEY_HEADER, "")
        return cookie if hmac.compare_digest(key.encode(), self._key(cookie).encode()) else ""
