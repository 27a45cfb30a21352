"""From an operation's name and arguments to its answer. Every transport comes through here."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Mapping
from contextlib import suppress
from functools import partial
from importlib.metadata import entry_points
from traceback import walk_tb
from typing import Any, BinaryIO, TypeVar

from tallyboard.board.dispatch import commands, indexing, keepalive, queries
from tallyboard.board.dispatch.call import Call
from tallyboard.board.dispatch.waiting import Waiting, timeout_s
from tallyboard.board.history.keeper import past_of
from tallyboard.board.protocol import inspection, reads, values
from tallyboard.board.protocol.arguments import Arguments
from tallyboard.board.protocol.gateway import Download
from tallyboard.board.protocol.operation import OPERATIONS, Command, Operation, Query, find
from tallyboard.board.protocol.session import Session
from tallyboard.board.protocol.tool_schemas import Tool, tool
from tallyboard.board.render.answer import Answer
from tallyboard.board.wiring import ENTRY_POINTS
from tallyboard.board.workspace.locate import Place
from tallyboard.kernel import Context, Refusal, Remedy, board_identity, erasure, limits
from tallyboard.kernel.kernel import Admit, Kernel
from tallyboard.kernel.refusal import listing, quote, suggest
from tallyboard.policies import access
from tallyboard.projections import agents

log = logging.getLogger("tallyboard")

T = TypeVar("T")

# Presence is written this seldom, since it costs a commit.
_PRESENCE_MS = 30_000


class _Moment(Arguments):
    at: values.Id


_WHOLE_BOARD = ("join", "brief", "status", "overview")


class Dispatcher:
    """The gateway to a board that this process has open."""

    def __init__(self, kernel: Kernel, place: Place) -> None:
        self.kernel = kernel
        self.location = kernel.store.location
        # For callers on the far side of a socket, who are on this machine but not in this folder.
        self.place = place._replace(is_callers=False)
        self.waiting = Waiting(kernel)
        self.past = past_of(kernel.store)
        self.on_upkeep: Callable[[], None] = lambda: None
        # Told of each call: the operation, if there is one of that name, and the code of any refusal.
        self.observers: list[Callable[[Operation | None, str | None], None]] = []
        # What the board is known to have lost, if anything.
        self.loss: Callable[[], Awaitable[str | None]] | None = None
        self.refuses_writes: Callable[[], bool] = lambda: False
        self._warned: set[str | None] = set()
        self._marked: dict[str, int] = {}
        self._background: set[asyncio.Task[None]] = set()
        self._indexing: dict[tuple[indexing.Step, ...], asyncio.Task[None]] = {}
        # Empty in a process that ends soon.
        self._upkeep: list[asyncio.Task[None]] = []

    async def close(self) -> None:
        self.waiting.end()
        for task in self._upkeep:
            task.cancel()
        await asyncio.gather(*self._background, *self._upkeep, return_exceptions=True)
        await self.past.close()
        await self.kernel.close()

    async def idle(self) -> int:
        """Returns once this process has done all that it will about the journal so far.

        Gives the number of calls that are still waiting.
        """
        while not (
            await self.kernel.follower.has_caught_up()
            and self.kernel.writer.is_idle
            and self.waiting.is_idle
            and not self._background
        ):
            await asyncio.sleep(0.001)
        return self.waiting.count

    def start_upkeep(self) -> None:
        """For long-running processes: sweep up what crashes have left, and sync with any peers.

        It loads every operation, so that no call has to wait for that.
        """
        from tallyboard.board.peers import background

        self.kernel.rules.extensions(OPERATIONS)
        self._upkeep = self._upkeep or [asyncio.create_task(background.run(self.kernel, log.warning))]
        self._in_background(self._sweep())
        self._index(indexing.WORDS)
        self.on_upkeep()

    async def _sweep(self) -> None:
        # The next process to start tries again.
        with suppress(Refusal):
            await asyncio.to_thread(erasure.sweep, self.kernel.store)

    def _index(self, steps: tuple[indexing.Step, ...]) -> None:
        if steps not in self._indexing or self._indexing[steps].done():
            work = indexing.run(self.kernel.store, steps, lambda: self.waiting.ending)
            self._indexing[steps] = self._in_background(work)

    async def identity(self) -> str:
        return await self.kernel.read(lambda ctx: board_identity(ctx.view).id)

    async def operations(self) -> dict[str, Operation]:
        """Those of the policies that are on now."""
        return {op.name: op for op in await self.kernel.read(lambda ctx: ctx.extensions(OPERATIONS))}

    async def tools(self, session: Session, tool_set: str) -> list[Tool]:
        known = await self.kernel.read(lambda ctx: ctx.extensions(OPERATIONS), session.authenticate)
        return [tool(operation) for operation in known if tool_set in operation.tool_sets]

    def follow(self, session: Session, wanted: Mapping[str, Any], waking: bool) -> AsyncGenerator[Any, None]:
        from tallyboard.board.dispatch import watching
        from tallyboard.board.operations.journal import Filter

        return watching.follow(self.kernel, session, Filter.parse(dict(wanted)), waking)

    async def download(
        self, session: Session, what: Download, arguments: Mapping[str, Any], out: BinaryIO
    ) -> dict[str, Any]:
        from tallyboard.board.dispatch import downloads

        def read(query: Callable[[Context], T], at: str | None) -> Awaitable[T]:
            return self.read(query, session.authenticate, at)

        return await downloads.download(read, self.kernel.store, what, arguments, out)

    async def renew(self, session: Session) -> int:
        return await keepalive.renew(self.kernel, session)

    async def call(self, session: Session, name: str, given: Any, tool_set: str | None = None) -> Answer:
        operation = None
        try:
            operation = await self.find(name, tool_set)
            answer = await self._answer(session, operation, given)
        except Refusal as refusal:
            answer = Answer.refused(refusal)
        except Exception as error:
            answer = Answer.refused(_failure(name, error, ", and wrote nothing"))
        for observe in self.observers:
            observe(operation, answer.refusal.code if answer.refusal else None)
        return answer

    async def read(self, query: Callable[[Context], T], admit: Admit, at: str | None = None) -> T:
        """A query on the journal as it stands, or stood `at` some moment."""
        if at is None:
            return await self.kernel.read(query, admit)
        return await queries.read_at(self.kernel, self.past, query, admit, at, catch_up=False)

    async def _answer(self, session: Session, operation: Operation, given: Any) -> Answer:
        given, at = _split_at(operation, given)
        call = Call(session, operation, operation.arguments.parse(given), self.kernel.clock)
        place = session.place or self.place
        if operation.resolve and place.checkout and place.checkout.is_reftable:
            await asyncio.to_thread(operation.resolve, call.arguments, place)
        elif operation.resolve:
            operation.resolve(call.arguments, place)
        if isinstance(operation, Command):
            answer = await commands.run(self.kernel, self.waiting, operation, call, place)
            question = answer.refusal and answer.reply.inspect
            if question and (found := await inspection.run(operation, given, place, question)):
                call = call._replace(arguments=operation.arguments.parse(given | found))
                answer = await commands.run(self.kernel, self.waiting, operation, call, place)
        else:
            answer = await self._query(operation, call, at)
        try:
            await self._finish(call, given, place, answer)
        except Exception as error:
            if answer.cursor is None or isinstance(error, Refusal):
                raise
            raise _failure(operation.name, error, " after its write, which stands") from error
        return answer

    async def _finish(self, call: Call, given: Any, place: Place, answer: Answer) -> None:
        session, operation = call.session, call.operation
        if isinstance(operation, Command) and answer.refusal is None and answer.reply.inspect:
            answer.reply.head.update(await inspection.run(operation, given, place, answer.reply.inspect))
        await self._warn_of_loss(call, answer)
        await answer.complete(self.kernel.store)
        if self._upkeep and "unembedded" in answer.reply.head:
            self._index(indexing.VECTORS)
        if call.shows_presence:
            self._mark_presence(session, answer.agent)
        if operation.name in reads.OPERATIONS:
            answer.reads = partial(reads.shown, operation.name, call.arguments)
            answer.on_read = partial(session.reads.note, answer.agent)

    async def _query(self, query: Query[Any], call: Call, at: str | None) -> Answer:
        if at is not None:
            return await queries.run_at(self.kernel, self.past, query, call, at)
        if not timeout_s(call):
            return await queries.run(self.kernel, query, call)
        async with self.kernel.time_limit(timeout_s(call) + limits.LATE_S):
            return await self.waiting.answer(call, lambda later, _: queries.run(self.kernel, query, later))

    async def _warn_of_loss(self, call: Call, answer: Answer) -> None:
        """In every reply while the board takes no writes. Else in an agent's first, and in overviews."""
        is_first = answer.agent not in self._warned
        is_due = is_first or call.operation.name in _WHOLE_BOARD or self.refuses_writes()
        if is_due and answer.refusal is None and self.loss and (loss := await self.loss()):
            self._warned.add(answer.agent)
            head = answer.reply.head
            head["warning"] = f"{loss} {head['warning']}" if "warning" in head else loss
            # It would have the agent plan everything again.
            head.pop("begin", None)

    async def find(self, name: str, tool_set: str | None = None) -> Operation:
        operation = find(self.kernel.rules, name)
        if operation is not None and (tool_set is None or tool_set in operation.tool_sets):
            return operation
        # Another process may just have switched its policy on.
        known = {
            op.name: op for op in (await self.operations()).values() if tool_set in (None, *op.tool_sets)
        }
        if name in known:
            return known[name]
        tools = listing((op.name for op in known.values() if op.tool_sets), most=32)
        raise Refusal(
            "not_found", f"There is no tool {quote(name)}.{suggest(name, known)} The tools are {tools}."
        )

    def _mark_presence(self, session: Session, name: str | None) -> None:
        now_ms = self.kernel.clock()
        if name is None or name == access.OPERATOR or abs(now_ms - self._marked.get(name, 0)) < _PRESENCE_MS:
            return
        if len(self._marked) > 10_000:
            self._marked.clear()
        self._marked[name] = now_ms
        self._in_background(
            self.kernel.write_best_effort(
                lambda db, wall_ms: agents.mark_seen(db, name, session.via, session.host, wall_ms)
            )
        )

    def _in_background(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._background.add(task)
        task.add_done_callback(self._background.discard)
        return task


def _split_at(operation: Operation, given: Any) -> tuple[Any, str | None]:
    """Every read takes `at`, so no operation declares it."""
    if not isinstance(given, dict) or "at" not in given:
        return given, None
    rest = {name: value for name, value in given.items() if name != "at"}
    if given["at"] in (None, ""):
        return rest, None
    if isinstance(operation, Command) or operation.timeout_s:
        raise Refusal(
            "invalid",
            f"{operation.name} acts only in the present.",
            remedy=Remedy("Leave `at` out.", shell="Leave --at out.", page="Go back to live."),
        )
    return rest, _Moment.parse({"at": given["at"]}).at


def _failure(name: str, error: Exception, effect: str) -> Refusal:
    log.error("%s failed", name, exc_info=error)
    cause = f"{name} failed inside {_culprit(error)} ({type(error).__name__}){effect}."
    return Refusal("internal", f"{cause} Its log has the details: please report them.")


def _culprit(error: Exception) -> str:
    """The first package that the board called on the way to the error, if that is a plug-in's."""
    packages = (
        str(frame.f_globals.get("__name__")).split(".")[0] for frame, _ in walk_tb(error.__traceback__)
    )
    plug_ins = {point.module.split(".")[0]: point.name for point in entry_points(group=ENTRY_POINTS)}
    return next((f"the plug-in {plug_ins[name]}" for name in packages if name in plug_ins), "the board")
