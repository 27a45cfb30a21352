"""The duty of landing: when to work the queue, under its lease, and when to try again after a stop."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from tallyboard.board.protocol.session import Session
from tallyboard.fleet import recovery
from tallyboard.fleet.commands import watchdog
from tallyboard.fleet.config import FILE
from tallyboard.fleet.duty import Context
from tallyboard.fleet.git import GitError
from tallyboard.fleet.landing import branches
from tallyboard.fleet.landing.batch import MOST_TASKS, Batches
from tallyboard.fleet.landing.checks import Checks
from tallyboard.fleet.landing.merging import Waiting
from tallyboard.fleet.landing.queue import Queue, State
from tallyboard.fleet.landing.stop import Stop
from tallyboard.fleet.runner import slot_names
from tallyboard.fleet.runner.board_client import PASSING, Agent
from tallyboard.fleet.worktree import Worktree
from tallyboard.kernel import Refusal

# How often to look at git, which sends no wake: with nothing to land, and while landing is held up.
_IDLE_S = 20
_LOOK_S = 1
_LOOK_AT_REMOTE_S = 5
# A cause that cannot be seen from here, such as a database that is down, is tried for at doubling intervals.
_FIRST_RETRY_S = 15
_LAST_RETRY_S = 600
_MOST_GATHER_S = 15
_GATHER_POLL_S = 0.1


class _Stopped(NamedTuple):
    stop: Stop
    tip: str | None
    waiting: list[Waiting]
    pause_s: float
    retry_at: float


class Lander:
    def __init__(self, context: Context, queue: Queue, checks: Checks, now: Callable[[], float]) -> None:
        self._context, self._target, self._say = context, context.target, context.display.say
        self._queue, self._checks, self._now = queue, checks, now
        self._batches = Batches(context.target, queue, checks, self._say)
        self._stopped: _Stopped | None = None
        self._started_on = context.target.repository.checkout.facts().get("branch")

    async def run(self) -> None:
        context, look_s = self._context, _LOOK_AT_REMOTE_S if self._target.remote else _LOOK_S
        while not context.finishing.is_set():
            try:
                is_held_up = not await self.work()
            except Refusal as refusal:
                if refusal.code not in PASSING:
                    raise
                is_held_up = True
            pause = asyncio.create_task(asyncio.sleep(look_s) if is_held_up else self._await_task())
            finishing = asyncio.create_task(context.finishing.wait())
            try:
                await asyncio.wait([pause, finishing], return_when=asyncio.FIRST_COMPLETED)
            finally:
                pause.cancel()
                finishing.cancel()
        await self.work()
        if self._target.seen:
            with suppress(Refusal):
                await branches.sweep(self._target)

    async def work(self) -> bool:
        """Works the queue until it is empty. False if it is stopped, or another lander has it."""
        while True:
            state = await self._queue.read()
            if not await self._is_due(state):
                await self._show_stall(state)
                return self._stopped is None
            self._context.stalled.clear()
            try:
                async with self._queue.held():
                    await self._work_held()
            except Refusal as refusal:
                if refusal.code not in ("held", "stale_claim"):
                    raise
                return False

    async def reset(self) -> tuple[str, str | None, str]:
        """Under the lease, and journaled as a stop that ends at once. Gives `Target.reset`, also in words."""
        async with self._queue.held():
            tip, kept = await self._target.reset()
            said = f"{self._target.name} starts afresh at {tip[:12]}."
            if kept:
                said += f" What had landed is kept on {kept}, and those tasks stay done."
            await self._queue.stop(Stop("reset", said))
            await self._queue.resume()
        return tip, kept, said

    async def _await_task(self) -> None:
        with suppress(Refusal):
            await self._queue.read(_IDLE_S)

    async def _show_stall(self, state: State) -> None:
        """Only if what was stopped is still all that waits, since a newcomer may be the fix."""
        if self._stopped and (await self._queue.read()).waiting == state.waiting:
            self._context.stalled.set()

    async def _is_due(self, state: State) -> bool:
        """Asked without the lease, so that waiting writes nothing, and `land` can have the queue."""
        stopped = self._stopped
        if stopped is None and (state.waiting or state.is_stopped):
            return True
        stop = await self._look()
        if stopped is None:
            return stop is not None
        if self._now() >= stopped.retry_at:
            self._checks.forget_failures()
            return True
        # Another lander may have removed the cause.
        if (state.waiting and not state.is_stopped) or (self._target.seen, state.waiting) != (
            stopped.tip,
            stopped.waiting,
        ):
            return True
        if stopped.stop.probe:
            try:
                await stopped.stop.probe()
            except (Stop, GitError):
                return False
            return True
        return False

    async def _look(self) -> Stop | None:
        """Takes in the person's commits, but makes no target for a board that has never needed one."""
        try:
            return (await self._target.update())[1] if await self._target.current() else None
        except Stop as stop:
            return stop
        except GitError as error:
            return Stop("git_failed", error.message)

    async def _require_current(self) -> None:
        if stop := await self._look():
            raise stop

    async def _work_held(self) -> None:
        state = await self._queue.read()
        try:
            while True:
                state = await self._gathered(state)
                try:
                    if not await self._step(state):
                        break
                except GitError as error:
                    raise Stop("git_failed", error.message) from None
                except Refusal as refusal:
                    # A task has been taken back, so the batch is made again without it.
                    if refusal.code != "conflict":
                        raise
                    await asyncio.sleep(_GATHER_POLL_S)
                before, state = state, await self._queue.read()
                if state.is_stopped and not set(before.waiting) <= set(state.waiting):
                    await self._resume()
                    state = state._replace(is_stopped=False)
        except Stop as stop:
            await self._stop(stop, state)
        else:
            if state.is_stopped or self._stopped:
                await self._resume()

    async def _step(self, state: State) -> bool:
        """False if there was nothing to do."""
        if state.open:
            await self._batches.roll_forward(*state.open)
        elif state.waiting:
            await self._require_own_checkout(state)
            self._require_checks(state)
            tip, stop = await self._target.update()
            if stop:
                stop.probe = self._require_current
                raise stop
            await self._batches.settle(tip, state.waiting)
        elif stop := await self._look():
            stop.probe = self._require_current
            raise stop
        return bool(state.waiting)

    def _require_checks(self, state: State) -> None:
        """Flags are easily forgotten when a run is taken up again."""
        task = next((task for task in state.waiting if task.needs_checks), None)
        if task and not self._context.config.check:
            message = f"{task.id} was run with checks, and none is set now. It still waits to land. "
            raise Refusal("invalid", message + "Give them with --check, or `--check true` to do without.")

    async def _require_own_checkout(self, state: State) -> None:
        """A task must not choose its own checks, nor be on the target from the start."""
        target, repository = self._target, self._target.repository
        task = next((task for task in state.waiting if task.branch == self._started_on), None)
        if task is None or self._started_on in (None, target.branch, target.source):
            return
        remedy = "Run this from your own branch."
        if (tip := await target.current()) is None:
            cause = f"{target.name} does not exist yet"
            remedy += " If this is it, run `tallyboard land --reset` first."
        elif await repository.read("diff", "--name-only", f"{tip}...{task.commit}", "--", FILE):
            cause = f"that changes {FILE}"
        else:
            return
        raise Refusal("invalid", f"This checkout is on the branch of {task.id}, and {cause}. {remedy}")

    async def _gathered(self, state: State) -> State:
        """Waits for more tasks, for up to half as long as the checks take."""
        context = self._context
        if not (context.config.check and state.waiting) or state.open or self._stopped:
            return state
        seconds = self._checks.seconds
        until = time.monotonic() + (_LOOK_S if seconds is None else min(seconds / 2, _MOST_GATHER_S))
        while time.monotonic() + _GATHER_POLL_S < until and len(state.waiting) < MOST_TASKS:
            if context.finishing.is_set() or not await self._queue.is_more_coming():
                return await self._queue.read()
            await asyncio.sleep(max(_GATHER_POLL_S, (until - time.monotonic()) / 10))
            state = await self._queue.read()
        return state

    async def _stop(self, stop: Stop, state: State) -> None:
        await self._queue.stop(stop)
        before = self._stopped
        if before is None or before.stop.why != stop.why:
            self._say(f"Landing has stopped. {stop.detail}")
        pause_s: float = _FIRST_RETRY_S
        if before and before.stop.why == stop.why:
            pause_s = min(before.pause_s * (2 if self._now() >= before.retry_at else 1), _LAST_RETRY_S)
        self._stopped = _Stopped(stop, self._target.seen, state.waiting, pause_s, self._now() + pause_s)

    async def _resume(self) -> None:
        await self._queue.resume()
        if self._stopped:
            self._say("Landing goes on.")
        self._stopped = None


def stem(session: Session) -> str:
    return slot_names.default_name(session.token_sha256).replace("work", "lander", 1)


@contextmanager
def opened(context: Context, now: Callable[[], float] = time.monotonic) -> Iterator[Lander]:
    """Its name is that of the last lander here, if that has died, so it need not wait for the lease."""
    session, config, target = context.new_session(), context.config, context.target
    with slot_names.taken(context.board.location, stem(session), 1) as (name,):
        agent = Agent(name.agent, context.board, session, context.stopping)
        # Two boards may share a repository.
        folder = f"{name.agent}-{slot_names.short_hash(context.board.location, 6)}"
        checks = Checks(Worktree(target.repository.checkout, folder, config), config, name.logs)
        yield Lander(context, Queue(agent, target.name, config.ttl_s), checks, now)


async def duty(context: Context) -> None:
    if context.place.checkout is not None:
        async with recovery.repaired(context.place.checkout, context.config, context.display.say):
            with opened(context) as lander, watchdog.current(context.config.grace_s):
                await lander.run()
