"""Requests to a board's servers, repeated until one answers or time runs out."""

import asyncio
import os
import random
import ssl
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar, get_args

import httpx2
import orjson
from pydantic import ValidationError

from tallyboard.board.remote import wire
from tallyboard.board.workspace import remote_config
from tallyboard.kernel import Refusal
from tallyboard.kernel.refusal import Code
from tallyboard.policies.access import BadToken

T = TypeVar("T")

# Long enough for a restart, and short enough that an MCP client has not yet given up.
TIMEOUT_S = 30
# A server that has never answered is more likely a wrong address.
FIRST_TIMEOUT_S = 2
CA_VARIABLE = "TALLYBOARD_CA_FILE"

_CONNECT_S = 5
_LONGEST_PAUSE_S = 2
_NOT_DETAILS = ("ok", "error", "message", wire.PARTS)
_PASSING: tuple[Code, ...] = ("busy", "unavailable", "outcome_unknown")


class RetryableError(Exception):
    """This try failed, and another may not. `may_have_run` unless it is certain that nothing was written."""

    def __init__(self, refusal: Refusal, may_have_run: bool, after_s: float = 0) -> None:
        self.refusal = refusal
        self.may_have_run = may_have_run
        self.after_s = after_s


def refusal_of(reply: dict[str, Any], status: int = 200) -> Refusal:
    details = {name: value for name, value in reply.items() if name not in _NOT_DETAILS}
    code: Any = reply["error"] if reply["error"] in get_args(Code) else "internal"
    try:
        parts = wire.RefusalParts.model_validate(reply.get(wire.PARTS))
    except ValidationError:
        # A request that is turned away at the door gets only the message.
        parts = wire.RefusalParts(cause=str(reply["message"]))
    return parts.refusal(code, details, BadToken if status == 401 else Refusal)


def raise_if_retryable(refusal: Refusal, after_s: float = 0) -> None:
    if refusal.code in _PASSING:
        raise RetryableError(refusal, refusal.code == "outcome_unknown", after_s)


class _WrongServer(RetryableError):
    """It has another board, or takes the token for another board's. The next server may be right."""

    def __init__(self, url: str, refusal: Refusal) -> None:
        super().__init__(refusal.replace(where=url), False)
        self.url = url


class HttpClient:
    """`location` is one server's URL, or those of several with commas between. `only` picks one of them."""

    def __init__(self, location: str, board: str | None, only: str | None = None) -> None:
        # The id that a server's board must have. If none is given, that of the first to answer.
        self.board = board
        self._urls = [only] if only else [*dict.fromkeys(location.split(","))]
        self._took_the_token: set[str] = set()
        self._has_answered = False
        self._client = client(location, limits=httpx2.Limits(max_connections=None, keepalive_expiry=30))

    async def close(self) -> None:
        await self._client.aclose()

    async def retry(self, attempt: Callable[[], Awaitable[T]], *, forever: bool = False) -> T:
        """Each server gets a try. Raises the last `RetryableError`, marked if any try may have run."""
        loop = asyncio.get_running_loop()
        give_up_at, pause_s, may_have_run, tries = None, 0.05, False, 0
        wrong: dict[str, RetryableError] = {}
        while True:
            tries += 1
            try:
                return await attempt()
            except RetryableError as error:
                may_have_run = error.may_have_run = may_have_run or error.may_have_run
                if isinstance(error, _WrongServer):
                    wrong[error.url] = error
                    if len(wrong) == len(self._urls):
                        raise
                give_up_at = give_up_at or loop.time() + (
                    TIMEOUT_S if self._has_answered else FIRST_TIMEOUT_S
                )
                wait_s = max(error.after_s, pause_s) * random.uniform(1, 1.5)
                is_over = loop.time() + wait_s > give_up_at and tries >= len(self._urls)
                if is_over and not (forever and self._has_answered):
                    # That one server refuses says more than that another is down.
                    last = next(iter(wrong.values()), error)
                    raise RetryableError(last.refusal, may_have_run) from None
                await asyncio.sleep(wait_s)
                pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)

    async def post(
        self,
        route: str,
        token: str | None,
        content: Any,
        timeout_s: float,
        read: Callable[[httpx2.Response], Awaitable[T]],
    ) -> T:
        """One try. A redirect is not followed, so that the token goes nowhere else."""
        url = self._urls[0]
        headers = {wire.PARTS_HEADER: "1"} | ({"Authorization": f"Bearer {token}"} if token else {})
        timeout = httpx2.Timeout(timeout_s, connect=_CONNECT_S)
        try:
            async with self._client.stream(
                "POST", f"{url}{wire.PREFIX}/{route}", content=content, headers=headers, timeout=timeout
            ) as response:
                if response.status_code != 200:
                    await self._refuse(url, response)
                self._has_answered = True
                self._took_the_token.add(url)
                self.board = self.board or response.headers.get(wire.BOARD_HEADER)
                return await read(response)
        except httpx2.TransportError as error:
            self._pass_over(url)
            refuse_bad_certificate(url, error)
            cause = str(error) or type(error).__name__
            refusal = Refusal(
                "unavailable",
                f"Cannot reach the board at {url} ({cause}).",
                remedy="Check the URL and the server, then try again.",
            )
            is_unsent = isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout)
            raise RetryableError(refusal, not is_unsent) from None
        except (orjson.JSONDecodeError, LookupError, TypeError, httpx2.DecodingError):
            raise _stranger(url, "not as a Tallyboard does") from None

    async def _refuse(self, url: str, response: httpx2.Response) -> None:
        status, after_s = response.status_code, 0.0
        with suppress(ValueError):
            after_s = min(float(response.headers.get("retry-after", 0)), TIMEOUT_S)
        try:
            refusal = refusal_of(orjson.loads(await response.aread()), status)
        except (orjson.JSONDecodeError, LookupError, TypeError, AttributeError):
            if status not in (429, 502, 503, 504):
                raise _stranger(url, f"with status {status}") from None
            self._pass_over(url)
            cause = f"The proxy at {url} cannot reach the board (status {status})."
            refusal = Refusal("unavailable", cause, remedy="Check the server.")
            raise RetryableError(refusal, status != 429, after_s) from None
        is_wrong = response.headers.get(wire.BOARD_HEADER, self.board) != self.board or (
            status == 401 and url not in self._took_the_token
        )
        if is_wrong and len(self._urls) > 1:
            self._pass_over(url)
            raise _WrongServer(url, refusal)
        self._has_answered = True
        if status == 503:
            self._pass_over(url)
        raise_if_retryable(refusal, after_s)
        raise refusal

    def _pass_over(self, url: str) -> None:
        if self._urls[0] == url:
            self._urls.append(self._urls.pop(0))


def _stranger(url: str, how: str) -> Refusal:
    return Refusal("unavailable", f"{url} answered {how}. Give the URL that `tallyboard serve` printed.")


def client(location: str, **options: Any) -> httpx2.AsyncClient:
    """Plain HTTP never goes through the environment's proxy, which would see the token."""
    try:
        return httpx2.AsyncClient(verify=trust(location), trust_env="http://" not in location, **options)
    except (ImportError, ValueError, httpx2.InvalidURL):
        # Its message may repeat the proxy's password.
        raise Refusal(
            "invalid",
            "HTTPS_PROXY, HTTP_PROXY, ALL_PROXY or NO_PROXY has a value that cannot be used. "
            "Fix or unset it. A SOCKS proxy needs the package socksio.",
        ) from None


def trust(location: str) -> ssl.SSLContext | bool:
    """For httpx's `verify`. Certificates are slow to load, so none are for plain HTTP."""
    if "https://" not in location:
        return False
    saved = remote_config.saved_at(location)
    path = os.environ.get(CA_VARIABLE) or (saved and saved.ca_file)
    try:
        return ssl.create_default_context(cafile=path) if path else True
    except OSError as error:
        raise Refusal(
            "invalid", f"{path} is no file of PEM certificates ({error}). Name one in {CA_VARIABLE}."
        ) from None


def refuse_bad_certificate(url: str, error: BaseException | None) -> None:
    while error is not None:
        if isinstance(error, ssl.SSLCertVerificationError):
            raise Refusal(
                "forbidden",
                f"The certificate of {url} is not trusted ({error.verify_message}), so nothing was sent. "
                f"If your team issued it, name the issuer's certificate in {CA_VARIABLE}.",
            )
        error = error.__cause__ or error.__context__
