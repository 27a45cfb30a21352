"""What is left of a wait, for a call that is sent again."""

import math
from contextlib import suppress
from typing import Any

from tallyboard.kernel import limits

_WAITS = ("wait_s", "timeout_s")


def less_waited(arguments: dict[str, Any], waited_s: float) -> tuple[dict[str, Any], float]:
    """A wait that is taken up again goes on for what is left of it."""
    for name in _WAITS:
        with suppress(LookupError, TypeError, ValueError):
            asked_s = float(arguments[name])
            if math.isfinite(asked_s) and asked_s > 0:
                left_s = max(0.0, min(asked_s, limits.WAIT_MAX_S) - math.floor(waited_s))
                return (arguments | {name: left_s} if waited_s >= 1 else arguments), left_s
    return arguments, 0
