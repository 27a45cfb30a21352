"""The program's side of a worker: calling its function, and reading how that ended."""

import asyncio
import inspect
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from tallyboard.board.background import Background
from tallyboard.board.concurrency import to_the_end
from tallyboard.board.worker.claim import Claim, Result
from tallyboard.board.worker.claims import Claims
from tallyboard.kernel import Refusal
from tallyboard.kernel.refusal import quote

log = logging.getLogger("tallyboard")

# So that a bug in the function does not spend the attempts of a whole plan.
HALT_AFTER = 5

# None is only for a claim that is lost.
Returned = str | Result | None


class Loop:
    def __init__(self, background: Background[Any], claims: Claims, halt_after: int | None) -> None:
        self._background = background
        self._claims = claims
        self._halt_after = halt_after
        self._failed: set[str] = set()
        # Retries do not count, since those of a few bad tasks come together at the end.
        self._failures_in_a_row = 0

    def run(self, function: Callable[[Claim], Returned]) -> dict[str, int]:
        _require_takes_a_claim(function)
        try:
            while claim := self._background.run(self._claims.next()):
                try:
                    returned = function(claim)
                except Exception as error:
                    self._raised(claim, error)
                else:
                    self._returned(claim, returned)
        finally:
            self._background.run(self._claims.close())
        return dict(self._claims.outcomes)

    async def run_async(self, function: Callable[[Claim], Awaitable[Returned] | Returned]) -> dict[str, int]:
        _require_takes_a_claim(function)
        try:
            while claim := await asyncio.wrap_future(self._background.submit(self._claims.next())):
                try:
                    returned = await _until_lost(function, claim)
                except Exception as error:
                    self._raised(claim, error)
                else:
                    self._returned(claim, returned)
        finally:
            await to_the_end(asyncio.wrap_future(self._background.submit(self._claims.close())))
        return dict(self._claims.outcomes)

    def _returned(self, claim: Claim, returned: object) -> None:
        if isinstance(returned, Result) or (isinstance(returned, str) and returned.strip()):
            self._claims.settle(returned if isinstance(returned, Result) else Result(returned))
            self._failures_in_a_row = 0
        elif claim.lost:
            self._drop(claim)
        elif inspect.iscoroutine(returned):
            returned.close()
            raise TypeError(
                f"The function returned a coroutine for {claim.id}. Await it, under `Board.work`."
            )
        else:
            # It would do so for every task, so this one goes back and no other is taken.
            raise TypeError(
                f"The function returned {quote(returned)} for {claim.id}. Return a digest of what came of "
                "it, or a Result: `work` releases the task with that."
            )

    def _raised(self, claim: Claim, error: Exception) -> None:
        if claim.lost:
            self._drop(claim, error)
            return
        said = f"{type(error).__name__}: {error}".removesuffix(": ")
        self._claims.settle(Result(said, outcome="failed"))
        self._failures_in_a_row += claim.id not in self._failed
        self._failed.add(claim.id)
        if self._halt_after and self._failures_in_a_row >= self._halt_after:
            error.add_note(f"{self._halt_after} task(s) in a row failed, so no more were taken (halt_after).")
            raise error
        log.error("attempt %s at %s failed", claim.attempt, claim.id, exc_info=error)

    def _drop(self, claim: Claim, error: Exception | None = None) -> None:
        self._claims.settle(None)
        log.warning("%s", claim.lost, exc_info=None if isinstance(error, Refusal) else error)


def _require_takes_a_claim(function: Callable[[Claim], object]) -> None:
    """Or else the mistake would spend the attempts of tasks."""
    try:
        # Some built-in functions have no signature.
        with suppress(ValueError):
            inspect.signature(function, follow_wrapped=False).bind(None)
    except TypeError as error:
        raise TypeError(f"`work` needs a function that takes one argument, the claim: {error}.") from None


async def _until_lost(function: Callable[[Claim], Awaitable[Returned] | Returned], claim: Claim) -> Returned:
    """The function runs in the caller's own task, which is cancelled as by a timeout if the claim is lost."""
    loop = asyncio.get_running_loop()

    def cancel() -> None:
        if claim._on_loss is not None and not timeout.expired():
            timeout.reschedule(0)

    try:
        async with asyncio.timeout(None) as timeout:
            claim._on_loss = lambda: loop.call_soon_threadsafe(cancel)
            claim.check()
            returned = function(claim)
            return await returned if inspect.isawaitable(returned) else returned
    except TimeoutError:
        if timeout.expired():
            return None
        raise
    finally:
        claim._on_loss = None
