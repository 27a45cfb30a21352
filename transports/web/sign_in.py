"""Who is signed in to the page, and the one-time links that sign people in. Both end with the process."""

import secrets
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection

from tallyboard.board.session import Session, token_hash
from tallyboard.kernel import Refusal
from tallyboard.kernel.clock import Clock
from tallyboard.policies.access import BadToken
from tallyboard.transports.http.admission import Admission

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

    def renew(self, secret: str, now_ms: int) -> Session | None:
        ticket = self._issued.get(token_hash(secret))
        if ticket is None or ticket.until_ms <= now_ms:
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
    return cookie_name(request) in request.cookies or request.headers.get("sec-fetch-site") == "same-origin"


def require_own_origin(request: HTTPConnection) -> None:
    """SameSite does not tell one port from another, so any local page could otherwise use the cookie."""
    if request.scope["method"] in ("GET", "HEAD"):
        return
    if request.headers.get("origin", "").partition("://")[2] != request.headers.get("host"):
        raise Refusal(
            "forbidden", "The cookie works only from the board's own page. Elsewhere, send a token instead."
        )


class SignIns:
    def __init__(self, admission: Admission, clock: Clock) -> None:
        self._admission = admission
        self._clock = clock
        self._links = _Tickets(LINK_S)
        self._cookies = _Tickets(IDLE_S)

    async def person(self, request: HTTPConnection, token: str | None) -> Session:
        """With no token, the local operator."""
        session = Session("web", None if token is None else token_hash(token), operator=True)
        await self._admission.admit(request, session)
        return session

    def link(self, session: Session) -> str:
        return self._links.issue(session, self._clock())

    def follow(self, code: str) -> Session | None:
        return self._links.take(code, self._clock())

    def begin(self, session: Session) -> str:
        """Gives the cookie's value."""
        return self._cookies.issue(session, self._clock())

    def end(self, request: HTTPConnection) -> None:
        self._cookies.take(request.cookies.get(cookie_name(request), ""), self._clock())

    async def session(self, request: HTTPConnection) -> Session:
        session = self._cookies.renew(request.cookies.get(cookie_name(request), ""), self._clock())
        if session is None:
            raise BadToken("forbidden", "You are not signed in. Run `tallyboard web`, or give a token.")
        require_own_origin(request)
        try:
            await self._admission.admit(request, session)
        except BadToken:
            self.end(request)
            raise
        return session
