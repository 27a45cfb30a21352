"""Measures how long the write lock kept writers out, so that policies can give that time back."""

import time
from typing import NamedTuple

from tallyboard.kernel.clock import Clock, system_clock

# Anything shorter is the ordinary cost of taking turns.
STALL_MS = 500
# A refused writer that is back within this time has been waiting all along.
_RETRY_MS = 6000


class Instant(NamedTuple):
    wall_ms: int
    monotonic_ms: int


class Stalls:
    """Time counts only as far as both clocks agree, since a wall clock that jumps is no stall."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        # Under a clock that is moved by hand, work takes no time.
        self.stopwatch: Clock = _monotonic if clock is system_clock else lambda: 0
        # Tries at the lock that have followed one another without a write.
        self._waited: tuple[Instant, Instant] | None = None

    def now(self) -> Instant:
        return Instant(self._clock(), self.stopwatch())

    def since(self, began: Instant) -> int:
        return _between(began, self.now())

    def note_wait(self, began: Instant) -> bool:
        """Of a wait that has just ended. Whether it is a stall by now."""
        ended, earlier = self.now(), self._waited
        if earlier is not None and _between(earlier[1], began) < _RETRY_MS:
            began = earlier[0]
        self._waited = began, ended
        return _between(began, ended) >= STALL_MS

    def take_wait(self) -> int:
        waited, self._waited = self._waited, None
        return _between(*waited) if waited else 0


def _between(first: Instant, last: Instant) -> int:
    return min(last.wall_ms - first.wall_ms, last.monotonic_ms - first.monotonic_ms)


def _monotonic() -> int:
    return time.monotonic_ns() // 1_000_000
