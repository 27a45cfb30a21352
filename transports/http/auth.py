"""Checking tokens, so that no caller, with a good one or without, can keep the database busy."""

import asyncio
import logging

from starlette.requests import HTTPConnection

from tallyboard.board.protocol.session import Session
from tallyboard.kernel import Refusal, limits
from tallyboard.kernel.kernel import Kernel
from tallyboard.policies.access import BadToken
from tallyboard.projections import grants
from tallyboard.transports.http.rate_limit import Buckets, RateLimiter, TooMany

log = logging.getLogger("tallyboard")

# Where a request's scope has the name of its grant, for the log.
GRANT = "tallyboard.grant"

_TOKENS_KEPT_MS = 1000


def for_strangers(refusal: Refusal) -> Refusal:
    """A store's own message names its folder or host."""
    log.warning("the board cannot be used: %s", refusal)
    return Refusal(
        refusal.code,
        "This server cannot use its board now. Try again. `tallyboard doctor`, where it runs, says why.",
    )


def bearer(request: HTTPConnection) -> str | None:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token if scheme.lower() == "bearer" and token.strip() else None


def required_bearer(request: HTTPConnection) -> str:
    if (token := bearer(request)) is None:
        raise BadToken(
            "forbidden", "Send the header `Authorization: Bearer TOKEN`. `tallyboard grant` makes a token."
        )
    return token


class Authenticator:
    def __init__(self, kernel: Kernel, limiter: RateLimiter, is_shared: bool) -> None:
        self._kernel = kernel
        self._limiter = limiter
        self._is_shared = is_shared
        # Tokens that were good when last checked.
        self._known: set[str] = set()
        self._failures = Buckets(limits.BAD_TOKENS_A_SECOND, limits.BAD_TOKENS, kernel.clock)
        self._known_tokens: tuple[int, frozenset[str]] = (0, frozenset())
        self._reading = asyncio.Lock()

    async def admit(self, request: HTTPConnection, session: Session) -> None:
        token = session.token_sha256
        try:
            if token is None:
                self._limiter.spend(None)
            elif token in self._known:
                self._limiter.spend(token)
                await self._authenticate(request, session, token)
            else:
                await self._first(request, session, token)
        except (BadToken, TooMany):
            raise
        except Refusal as refusal:
            raise (for_strangers(refusal) if self._is_shared else refusal) from None

    async def _first(self, request: HTTPConnection, session: Session, token: str) -> None:
        """Behind a proxy all callers have one address, so its failures must not shut out a good token."""
        address = request.client.host if request.client else None
        after_s = self._failures.take(address)
        if after_s and token not in await self._good_tokens():
            raise TooMany(
                "bad_tokens",
                "This token is not accepted, like too many from your address. "
                "The operator makes a new one with `tallyboard grant`.",
                after_s,
            )
        await self._authenticate(request, session, token)
        if not after_s:
            self._failures.give_back(address)
        self._limiter.spend(token)

    async def _authenticate(self, request: HTTPConnection, session: Session, token: str) -> None:
        try:
            request.scope[GRANT] = await self._kernel.read(
                lambda ctx: ctx.caller.grant, session.authenticate, is_small=True
            )
        except BadToken:
            self._known.discard(token)
            raise
        self._known.add(token)

    async def _good_tokens(self) -> frozenset[str]:
        """Read once a second at most."""
        async with self._reading:
            now_ms = self._kernel.clock()
            if abs(now_ms - self._known_tokens[0]) >= _TOKENS_KEPT_MS:
                found = await self._kernel.read(lambda ctx: grants.valid_tokens(ctx.view))
                self._known_tokens = (now_ms, found)
        return self._known_tokens[1]
