"""What a duty is given. A duty is work that the board needs done outside its lock, such as landing."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

from tallyboard.board.protocol.gateway import Gateway
from tallyboard.board.protocol.session import Session
from tallyboard.board.workspace.locate import Place
from tallyboard.fleet.config import Config
from tallyboard.fleet.landing.target import Target
from tallyboard.kernel import Refusal


class Display(Protocol):
    def say(self, text: str) -> None: ...


@dataclass
class Context:
    board: Gateway
    new_session: Callable[[], Session]
    config: Config
    place: Place
    display: Display
    # Set to break off at once.
    stopping: asyncio.Event = field(default_factory=asyncio.Event)
    # Set when duties are to do what is due, and return.
    finishing: asyncio.Event = field(default_factory=asyncio.Event)
    # Set while landing needs the person.
    stalled: asyncio.Event = field(default_factory=asyncio.Event)
    # `land` and `supervise`, which start no task.
    only_lands: bool = False
    # Gates of the config that polling will not open, so that no run waits for them.
    hopeless_gates: set[str] = field(default_factory=set)
    # What ended a duty early.
    fault: Refusal | None = None

    @cached_property
    def target(self) -> Target:
        if self.place.checkout is None:
            raise Refusal("invalid", "Landing needs a git repository. Run this in one.")
        # An agent may well run `land` on a branch of its own, which the target must not start to follow.
        return Target(
            self.place.checkout, self.config, may_switch=self.config.worktree and not self.only_lands
        )


Duty = Callable[[Context], Awaitable[None]]


def unusable(error: OSError) -> Refusal:
    message = f"Cannot use {error.filename or 'a file'}: {error.strerror}. Fix that, then run again."
    return Refusal("unavailable", message)
