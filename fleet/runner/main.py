"""A whole run: seats, worktrees, the warden, signals, and a loop for each slot."""

import asyncio
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from tallyboard.board.protocol.gateway import Gateway
from tallyboard.board.protocol.session import Session
from tallyboard.board.workspace.locate import Place
from tallyboard.fleet.runner import watchdog
from tallyboard.fleet.runner.board_client import Agent
from tallyboard.fleet.runner.slot import Slot
from tallyboard.fleet.runner.slot_names import SlotName
from tallyboard.fleet.runner.state import Crew
from tallyboard.fleet.runner.worktrees import Worktree


@contextmanager
def _interruptible(crew: Crew) -> Iterator[None]:
    loop, numbers = asyncio.get_running_loop(), [signal.SIGINT, signal.SIGTERM]
    # Not under nohup.
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    for number in numbers:
        loop.add_signal_handler(number, crew.interrupt, number)
    try:
        yield
    finally:
        for number in numbers:
            loop.remove_signal_handler(number)


async def drain(
    crew: Crew,
    dispatcher: Gateway,
    new_session: Callable[[], Session],
    place: Place,
    seats: Sequence[SlotName],
    worktrees: Sequence[Worktree],
) -> None:
    with _interruptible(crew), watchdog.on_watch(crew.job.grace_s, [seat.lock for seat in seats]) as tell:
        # One at a time, since git locks what they share.
        for worktree in worktrees:
            if not crew.closing.is_set():
                await asyncio.to_thread(worktree.prepare)
                crew.display.say(f"The branch {worktree.branch} is checked out in {worktree.path}")
        async with asyncio.TaskGroup() as slots:
            for index, seat in enumerate(seats):
                agent = Agent(seat.agent, dispatcher, new_session(), crew.hurry)
                slot = Slot(
                    index + 1, crew, agent, seat, place, worktrees[index] if worktrees else None, tell
                )
                slots.create_task(slot.run())
