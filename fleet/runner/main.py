"""A whole run: slot names, worktrees, the watchdog, signals, the duties, and a loop for each slot."""

import asyncio
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager

from tallyboard.board.protocol.gateway import Gateway
from tallyboard.board.protocol.session import Session
from tallyboard.board.workspace.locate import Place, this_host
from tallyboard.fleet import copies, recovery, supervisor
from tallyboard.fleet.commands import watchdog
from tallyboard.fleet.duty import Context
from tallyboard.fleet.landing import lander, summary
from tallyboard.fleet.runner import progress, slot_names, slot_worktrees
from tallyboard.fleet.runner.board_client import Agent
from tallyboard.fleet.runner.job import Job
from tallyboard.fleet.runner.landing_watch import LandingWatch
from tallyboard.fleet.runner.slot import Slot
from tallyboard.fleet.runner.state import RunState
from tallyboard.kernel import Refusal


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
    job: Job, board: Gateway, new_session: Callable[[], Session], place: Place, name: str
) -> RunState:
    """Works until the queue is drained or the run is stopped. The slots are called NAME-1 and so on."""
    config = job.config
    async with AsyncExitStack() as held:
        names = held.enter_context(slot_names.taken(job.board, name, config.jobs))
        display = held.enter_context(progress.shown())
        context = Context(board, new_session, config, place, display)
        state, trees, since = RunState(job, display, context), [], None
        held.enter_context(_interruptible(state))
        if config.worktree:
            if place.checkout is None:
                raise Refusal(
                    "invalid", "--worktree needs a git repository. Run it in one, or leave that out."
                )
            try:
                await held.enter_async_context(recovery.repaired(place.checkout, config, display.say))
                # Before any claim, so that a target that cannot be had costs none.
                await context.target.tip()
                for line in await copies.unmatched(place.checkout.worktree, config):
                    display.say(line)
                await slot_worktrees.recover(context.target, config)
                since = await summary.cursor(context)
            except Refusal as refusal:
                state.halt(refusal)
                return state
            trees = held.enter_context(slot_worktrees.taken(place.checkout, config))
        tell = held.enter_context(
            watchdog.running(config.grace_s, [one.lock for one in names] + [one.lock for one in trees])
        )
        landings = LandingWatch(state, since) if since and config.halt_after else None
        slots = []
        for index, slot_name in enumerate(names):
            agent = Agent(slot_name.agent, board, new_session(), state.hurry)
            worktree = trees[index].worktree if trees else None
            if worktree:
                agent.git = {"worktree": str(worktree.path), "host": this_host()}
            slots.append(Slot(index + 1, state, agent, slot_name, worktree, tell, landings))
        await _drain(state, slots)
        state.worktrees = [one.worktree.path for one in trees if one.worktree.checkout]
        if since is not None:
            await _sum_up(state, slots[0].agent, since)
    return state


async def _drain(state: RunState, slots: Sequence[Slot]) -> None:
    context = state.context
    # A runner that was told of no target may lack its checks, and must not land what others have queued.
    lands = context.config.worktree or context.config.into or context.config.push
    duties = [duty for duty in supervisor.DUTIES if lands or duty is not lander.duty]
    while True:
        async with supervisor.running(context, duties), asyncio.TaskGroup() as running:
            for slot in slots:
                running.create_task(slot.run())
        if context.fault:
            state.halt(context.fault)
        if not state.gave_up_on_landing or context.stalled.is_set() or state.fault or state.signal:
            return
        # The last pass has landed a task that repairs the target, so more may be ready.
        state.gave_up_on_landing = False
        state.closing.clear()
        context.finishing.clear()


async def _sum_up(state: RunState, agent: Agent, since: str) -> None:
    try:
        state.landing = landing = await summary.summary(state.context, since)
    except Refusal as refusal:
        state.halt(refusal)
        return
    state.failed |= dict.fromkeys(landing.failed)
    landed = {row["id"] for row in landing.data["landed"]}
    for task_id in [task_id for task_id in state.submitted if task_id not in landed]:
        now = (await agent.call("status", id=task_id)).get("task", {}).get("state", "unknown")
        if now not in ("done", "cancelled"):
            state.not_landed[task_id] = now
