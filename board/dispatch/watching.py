"""Wakes: hints that there is something new in the journal for one watcher."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing, suppress
from typing import Any, TypeVar

from tallyboard.board.history.time_spec import position
from tallyboard.board.operations.journal import Filter, Interest, page
from tallyboard.board.operations.replies import EventsReply
from tallyboard.board.protocol.session import Session
from tallyboard.kernel import Context, Event, Refusal, Remedy, chain, journal, limits
from tallyboard.kernel.kernel import Kernel
from tallyboard.kernel.wake import TICK_S
from tallyboard.policies import access
from tallyboard.projections import grants

T = TypeVar("T")

_GRANT_EVENTS = (grants.ISSUED.name, grants.REVOKED.name)


class Watch:
    """Holds only the latest event of interest, so a slow watcher costs no memory and misses nothing."""

    def __init__(self, kernel: Kernel, session: Session, wanted: Filter, waking: bool = True) -> None:
        self._kernel = kernel
        self._session = session
        self._wanted = wanted
        self._waking = waking
        self._interest: Interest | None = None
        self._notified = asyncio.Event()
        self._latest: Event[Any] | None = None
        self._sent = 0
        self._recheck = self._ended = False
        self._expires_ms: int | None = None

    async def open(self) -> str:
        """Refuses a bad token, filter or cursor before any stream begins. Gives the cursor it starts from."""

        def start(ctx: Context, interest: Interest) -> str:
            after = self._wanted.after
            self._sent = ctx.head.seq if after is None else position(ctx, after)
            return after or ctx.head.cursor

        return await self._kernel.read(self._authorized(start), catch_up=True)

    async def wakes(self) -> AsyncGenerator[str, None]:
        """Cursors. Raises a refusal once the grant has ended."""
        async with self._kernel.follower.listen(self._on_events):
            self._offer(await self._kernel.read(self._authorized(self._missed)))
            while not self._ended:
                self._notified.clear()
                if self._recheck or (self._expires_ms and self._kernel.clock() >= self._expires_ms):
                    self._recheck = False
                    await self._kernel.read(self._authorized(lambda ctx, interest: None))
                elif self._latest is not None and self._latest.seq > self._sent:
                    self._sent = self._latest.seq
                    yield chain.cursor(self._latest.seq, self._latest.hash)
                else:
                    with suppress(TimeoutError):
                        async with asyncio.timeout(self._expires_ms and 5 * TICK_S):
                            await self._notified.wait()

    def end(self) -> None:
        self._ended = True
        self._notified.set()

    async def page(self, after: str) -> EventsReply:
        """The next events of interest."""

        def read(ctx: Context, interest: Interest) -> EventsReply:
            return page(ctx, interest, position(ctx, after), limits.EVENTS_PER_PAGE)

        return await self._kernel.read(self._authorized(read))

    def _authorized(self, query: Callable[[Context, Interest], T]) -> Callable[[Context], T]:
        # Read before the board's clock, so that a jump between the two cannot put off the grant's end.
        asked_ms = self._kernel.clock()
        return lambda ctx: query(ctx, self._authorize(ctx, asked_ms))

    def _authorize(self, ctx: Context, asked_ms: int) -> Interest:
        session, given = self._session, self._wanted.agent or self._session.agent
        caller = session.authenticate(ctx, "wake")
        if given is not None and not access.name_is_free(ctx, given, caller.grant):
            raise Refusal(
                "forbidden",
                f"The name {given} belongs to another grant.",
                remedy=Remedy("Give another in `agent`.", shell="Give another in TALLYBOARD_AGENT."),
            )
        # A watcher is not guessed to be whoever else uses its token, or it would miss their events.
        name = given or session.default_name or caller.grant
        if name is not None and access.name_is_free(ctx, name, caller.grant):
            caller = caller._replace(scope=caller.scope._replace(agent=name))
        self._interest = Interest.of(ctx.called_by(caller), self._wanted, self._waking)
        grant = grants.named(ctx.view, caller.grant) if caller.grant else None
        if grant is not None and grant.deadline_ms is not None:
            self._expires_ms = asked_ms + grant.deadline_ms - ctx.now_ms
        return self._interest

    def _missed(self, ctx: Context, interest: Interest) -> Event[Any] | None:
        unsent = journal.events_backward(ctx.view, ctx.head.seq, self._sent)
        return next(filter(interest.matches, unsent), None)

    def _on_events(self, events: Sequence[Event[Any]]) -> None:
        if self._session.token_sha256 and any(event.type in _GRANT_EVENTS for event in events):
            self._recheck = True
            self._notified.set()
        if self._interest is not None:
            self._offer(next(filter(self._interest.matches, reversed(events)), None))

    def _offer(self, event: Event[Any] | None) -> None:
        if event is not None and (self._latest is None or event.seq > self._latest.seq):
            self._latest = event
            self._notified.set()


async def follow(kernel: Kernel, session: Session, wanted: Filter, waking: bool) -> AsyncGenerator[Any, None]:
    """What any watcher does: on each wake, catch up from its own cursor."""
    watch = Watch(kernel, session, wanted, waking)
    cursor = await watch.open()
    async with aclosing(watch.wakes()) as wakes:
        async for _ in wakes:
            more = True
            while more:
                found = await watch.page(cursor)
                cursor, more = found["cursor"], found["more"]
                for event in found["events"]:
                    yield event
