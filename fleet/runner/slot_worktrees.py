"""The slots' worktrees. They go by number and not by agent, so there are only as many as run at once."""

import asyncio
import re
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from itertools import count
from typing import IO, NamedTuple

from tallyboard.board.user_state import files
from tallyboard.board.workspace.git import Checkout
from tallyboard.fleet.config import Config
from tallyboard.fleet.landing.target import Target
from tallyboard.fleet.worktree import Worktree
from tallyboard.kernel import Refusal

# With a dot, which the name of no worktree of release 0.1.0 has.
_NAME = re.compile(r"slot\.[0-9]+")
_LETTING_GO_S = 20
_POLL_S = 0.1


class Held(NamedTuple):
    worktree: Worktree
    lock: int


def _lock(worktree: Worktree, held: ExitStack) -> IO[str] | None:
    worktree.path.parent.mkdir(parents=True, exist_ok=True)
    file = held.enter_context(open(f"{worktree.path}.lock", "a"))  # noqa: SIM115
    try:
        files.lock(file, timeout_s=0)
    except BlockingIOError:
        file.close()
        return None
    return file


@contextmanager
def taken(checkout: Checkout, config: Config) -> Iterator[list[Held]]:
    """The lowest numbers that are free. Each is made when it is first needed."""
    found: list[Held] = []
    with ExitStack() as held:
        for number in count(1):
            worktree = Worktree(checkout, f"slot.{number}", config)
            if file := _lock(worktree, held):
                found.append(Held(worktree, file.fileno()))
            if len(found) == config.jobs:
                break
        yield found


def _in_use(checkout: Checkout, config: Config) -> list[Worktree]:
    """Those that are on a task's branch, in whichever folder."""
    paths = [path for path in dict.fromkeys(checkout.worktrees()) if _NAME.fullmatch(path.name)]
    found = (Worktree(checkout, path.name, replace(config, worktree_dir=path.parent)) for path in paths)
    return [worktree for worktree in found if worktree.branch]


async def _save_if_abandoned(worktree: Worktree, target: Target) -> bool:
    with ExitStack() as held:
        if not _lock(worktree, held):
            return False
        if branch := worktree.branch:
            await worktree.save("Work of a runner that was killed")
            # It is safe here, and the task's next attempt publishes it again.
            with suppress(Refusal):
                await target.publish(branch)
        return True


async def recover(target: Target, config: Config) -> None:
    """Saves what killed runners have left, each to its task's branch."""
    for worktree in _in_use(target.repository.checkout, config):
        await _save_if_abandoned(worktree, target)


async def vacate(target: Target, config: Config, branch: str) -> None:
    """Gets the branch back from the worktree of an earlier attempt, with that attempt's work."""
    give_up_at = time.monotonic() + config.grace_s + _LETTING_GO_S
    for worktree in _in_use(target.repository.checkout, config):
        while worktree.branch == branch and not await _save_if_abandoned(worktree, target):
            if time.monotonic() > give_up_at:
                # Its runner is frozen. If that wakes, it saves its work under another name.
                await worktree.detach()
            await asyncio.sleep(_POLL_S)
