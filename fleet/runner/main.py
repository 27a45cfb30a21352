"""A whole run: slot names, worktrees, the watchdog, signals, and a loop for each slot."""

import asyncio
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from tallyboard.board.protocol.gateway import Gateway
from tallyboard.board.protocol.session import Session
from tallyboard.board.workspace.locate import Place
from tallyboard.fleet.commands import watchdog
from tallyboard.fleet.runner import progress, slot_names
from tallyboard.fleet.runner.board_client import Agent
from tallyboard.fleet.runner.job import Job
from tallyboard.fleet.runner.slot import Slot
from tallyboard.fleet.runner.slot_names import SlotName
from tallyboard.fleet.runner.state import RunState
from tallyboard.fleet.runner.worktrees import Worktree

# They would point git in every worktree at the checkout that the runner was started in.
_GIT_PLACES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


@contextmanager
def _interruptible(state: RunState) -> Iterator[None]:
    loop, numbers = asyncio.get_running_loop(), [signal.SIGINT, signal.SIGTERM]
    # Not under nohup.
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    for number in numbers:
        loop.add_signal_handler(number, state.interrupt, number)
    try:
        yield
    finally:
        for number in numbers:
            loop.remove_signal_handler(number)


async def run(
    job: Job,
    board: Gateway,
    new_session: Callable[[], Session],
    place: Place,
    *,
    name: str,
    slots: int,
    worktrees: bool,
    worktree_dir: Path | None,
) -> tuple[RunState, list[Worktree]]:
    """Works until the queue is drained or the run is stopped. The slots are called NAME-1 and so on."""
    with slot_names.taken(job.board, name, slots) as names, progress.shown() as display:
        trees = [Worktree(place, one.agent, worktree_dir) for one in names if worktrees]
        for variable in _GIT_PLACES if trees else ():
            os.environ.pop(variable, None)
        state = RunState(job, display)
        await _drain(state, board, new_session, place, names, trees)
    return state, trees


async def _drain(
    state: RunState,
    dispatcher: Gateway,
    new_session: Callable[[], Session],
    place: Place,
    names: Sequence[SlotName],
    worktrees: Sequence[Worktree],
) -> None:
    with _interruptible(state), watchdog.running(state.job.grace_s, [name.lock for name in names]) as tell:
        # One at a time, since git locks what they share.
        for worktree in worktrees:
            if not state.closing.is_set():
                await asyncio.to_thread(worktree.prepare)
                state.display.say(f"The branch {worktree.branch} is checked out in {worktree.path}")
        async with asyncio.TaskGroup() as slots:
            for index, name in enumerate(names):
                agent = Agent(name.agent, dispatcher, new_session(), state.hurry)
                slot = Slot(
                    index + 1, state, agent, name, place, worktrees[index] if worktrees else None, tell
                )
                slots.create_task(slot.run())
