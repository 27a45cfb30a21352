"""How much a caller may ask of a server: how often, and how much at once."""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple

from tallyboard.kernel import Refusal, limits
from tallyboard.kernel.clock import Clock

Reason = Literal["rate", "bad_tokens", "token_calls", "token_streams", "streams"]

_TRACKED = 4096
_ALL_OTHERS = "*"


class Caps(NamedTuple):
    """0 is no limit."""

    rate_per_s: float = 0
    token_calls: int = 0
    token_streams: int = limits.LOCAL_STREAMS
    streams: int = limits.LOCAL_STREAMS


LOCAL_CAPS = Caps()
SHARED_CAPS = Caps(
    limits.TOKEN_REQUESTS_A_SECOND, limits.TOKEN_CALLS, limits.TOKEN_STREAMS, limits.SERVER_STREAMS
)


class TooMany(Refusal):
    def __init__(self, reason: Reason, message: str, after_s: float = 1) -> None:
        self.reason, self.after_s = reason, max(1, math.ceil(after_s))
        super().__init__("busy", f"{message} Try again in {self.after_s} s.", {"retry_after_s": self.after_s})


class Buckets:
    """A token bucket for each key. Past a bound, newcomers share one."""

    def __init__(self, per_s: float, burst: float, clock: Clock) -> None:
        self._per_ms, self._burst, self._clock = per_s / 1000, burst, clock
        self._levels: dict[str | None, tuple[float, int]] = {}
        self._swept_ms = 0

    def take(self, key: str | None) -> float:
        """Gives 0, or the seconds until there is one to take."""
        now_ms = self._clock()
        if key not in self._levels and not self._has_room(now_ms):
            key = _ALL_OTHERS
        level = self._level(key, now_ms)
        self._levels[key] = (level - (level >= 1), now_ms)
        return max(0, 1 - level) / self._per_ms / 1000

    def give_back(self, key: str | None) -> None:
        if key in self._levels:
            level, at_ms = self._levels[key]
            self._levels[key] = (level + 1, at_ms)

    def _level(self, key: str | None, now_ms: int) -> float:
        level, at_ms = self._levels.get(key, (self._burst, now_ms))
        # A clock that is set back takes nothing away.
        return min(self._burst, level + max(0, now_ms - at_ms) * self._per_ms)

    def _has_room(self, now_ms: int) -> bool:
        if len(self._levels) >= _TRACKED and abs(now_ms - self._swept_ms) >= 1000:
            self._swept_ms = now_ms
            self._levels = {k: v for k, v in self._levels.items() if self._level(k, now_ms) < self._burst}
        return len(self._levels) < _TRACKED


class RateLimiter:
    """By a token's hash. Callers without a token count as one."""

    def __init__(self, caps: Caps, clock: Clock) -> None:
        self._caps = caps
        self._rates = Buckets(caps.rate_per_s, max(1, caps.rate_per_s * limits.BURST_S), clock)
        self._open: Counter[tuple[str | None, bool]] = Counter()
        self.streams = self.calls = 0

    def spend(self, token: str | None) -> None:
        if self._caps.rate_per_s and (after_s := self._rates.take(token)):
            rate = f"{self._caps.rate_per_s:g}"
            raise TooMany("rate", f"This token is over the server's --rate of {rate} a second.", after_s)

    @contextmanager
    def holding(self, token: str | None, is_stream: bool) -> Iterator[None]:
        """Streams and calls are counted apart, so that watching never keeps a token from working."""
        caps, key = self._caps, (token, is_stream)
        if not is_stream:
            if 0 < caps.token_calls <= self._open[key]:
                raise TooMany("token_calls", _at(f"This token has {caps.token_calls} calls", "--token-calls"))
        elif 0 < caps.token_streams <= self._open[key]:
            message = _at(f"This token has {caps.token_streams} streams", "--token-streams")
            raise TooMany("token_streams", message)
        elif 0 < caps.streams <= self.streams:
            raise TooMany("streams", _at(f"This server has {caps.streams} streams", "--streams"))
        self._count(key, 1)
        try:
            yield
        finally:
            self._count(key, -1)

    def _count(self, key: tuple[str | None, bool], step: int) -> None:
        self._open[key] += step
        if not self._open[key]:
            del self._open[key]
        if key[1]:
            self.streams += step
        else:
            self.calls += step


def _at(what: str, option: str) -> str:
    return f"{what} open, which is all that the server's {option} allows."
