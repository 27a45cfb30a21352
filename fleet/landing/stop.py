"""What keeps landing from going on, through no task's fault."""

from collections.abc import Awaitable, Callable
from typing import Literal

Why = Literal[
    "check_broken",
    "target_red",
    "source_conflict",
    "checkout_dirty",
    "push_refused",
    "remote_unreachable",
    "git_failed",
    "reset",
]


class Stop(Exception):
    """`detail` tells the person the cause, and how to go on."""

    def __init__(self, why: Why, detail: str) -> None:
        super().__init__(detail)
        self.why = why
        self.detail = detail
        # A cheap test, which raises Stop for as long as the cause is there.
        self.probe: Callable[[], Awaitable[None]] | None = None
