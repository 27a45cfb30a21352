"""From an operation's name and arguments to its answer. Every transport comes through here."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Mapping
from contextlib import suppress
from functools import partial
from importlib.metadata import entry_points
from traceback import walk_tb
from typing import Any, BinaryIO, TypeVar

from tallyboard.board.dispatch import downloads, keepalive, watching
from tallyboard.board.dispatch.call import Call, Part
from tallyboard.board.dispatch.waiting import Waiting
from tallyboard.board.history import time_spec
from tallyboard.board.operations.journal import Filter
from tallyboard.board.protocol import reads, values
from tallyboard.board.protocol.arguments import Arguments, WriteArguments
from tallyboard.board.protocol.gateway import Download
from tallyboard.board.protocol.operation import OPERATIONS, Command, Operation, Query, Supplies, named
from tallyboard.board.protocol.session import Session
from tallyboard.board.protocol.tool_schemas import Tool, tool
from tallyboard.board.render.answer import Answer
from tallyboard.board.user_state import folders
from tallyboard.board.workspace.locate import Place
from tallyboard.kernel import Caller, Context, Db, Decision, Event, Refusal, erasure, limits, receipts
from tallyboard.kernel.artifacts import Swept
from tallyboard.kernel.kernel import Kernel
from tallyboard.kernel.past import Past
from tallyboard.kernel.refusal import listing, quote, suggest
from tallyboard.kernel.scope import ALL_TOPICS
from tallyboard.policies import access
from tallyboard.projections import agents
from tallyboard.projections.search import backlog

log = logging.getLogger("tallyboard")

T = TypeVar("T")

ENTRY_POINTS = "tallyboard.policies"

# Presence is written this seldom, since it costs a commit.
_PRESENCE_MS = 30_000
_STORING_TRIES = 10


class _Moment(Arguments):
    at: values.Id


class Dispatcher:
    """The gateway to a board that this process has open."""

    def __init__(self, kernel: Kernel, place: Place) -> None:
        self.kernel = kernel
        self.location = kernel.store.location
        # For callers on the far side of a socket, who are on this machine but not in this folder.
        self.place = place._replace(is_callers=False)
        self.waiting = Waiting(kernel)
        self.past = Past(kernel.store, folders.cache, _mark_seen)
        # Told of each call: the operation, if there is one of that name, and the code of any refusal.
        self.observers: list[Callable[[Operation | None, str | None], None]] = []
        # What the board is known to have lost, if anything.
        self.loss: Callable[[], Awaitable[str | None]] | None = None
        self._warned: set[str | None] = set()
        self._marked: dict[str, int] = {}
        self._chores: set[asyncio.Task[None]] = set()

    async def close(self) -> None:
        self.waiting.end()
        await asyncio.gather(*self._chores, return_exceptions=True)
        await self.past.close()
        await self.kernel.close()

    def tidy(self) -> None:
        """For long-running processes: sweep up, in the background, what crashes have left."""
        self._later(asyncio.to_thread(erasure.sweep, self.kernel.store))
        self._later(self._index_the_rest())

    async def _index_the_rest(self) -> None:
        """A part at a time, so that closing need not wait for more."""
        step = partial(backlog.work_off, self.kernel.store, ALL_TOPICS, most_parts=1)
        with suppress(Refusal):
            while not (self.waiting.ending or await asyncio.to_thread(step)):
                pass

    async def operations(self) -> dict[str, Operation]:
        """Those of the policies that are on now."""
        return {op.name: op for op in await self.kernel.peek(lambda ctx: ctx.extensions(OPERATIONS))}

    async def tools(self, session: Session, tool_set: str) -> list[Tool]:
        known = await self.kernel.peek(lambda ctx: ctx.extensions(OPERATIONS), session.authenticate)
        return [tool(operation) for operation in known if tool_set in operation.tool_sets]

    def follow(self, session: Session, wanted: Mapping[str, Any], waking: bool) -> AsyncGenerator[Any, None]:
        return watching.follow(self.kernel, session, Filter.parse(dict(wanted)), waking)

    async def download(
        self, session: Session, what: Download, arguments: Mapping[str, Any], out: BinaryIO
    ) -> dict[str, Any]:
        look = partial(self.look, session.authenticate)
        return await downloads.download(look, self.kernel.store, what, arguments, out)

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
            log.exception("%s failed", name)
            message = f"{name} failed inside {_culprit(error)} ({type(error).__name__}), and wrote nothing. "
            answer = Answer.refused(
                Refusal("internal", message + "Its log has the details: please report them.")
            )
        for observe in self.observers:
            observe(operation, answer.refusal.code if answer.refusal else None)
        return answer

    async def _answer(self, session: Session, operation: Operation, given: Any) -> Answer:
        given, at = _split_at(operation, given)
        call = Call(session, operation, operation.arguments.parse(given), self.kernel.clock)
        if operation.resolve:
            operation.resolve(call.arguments, session.place or self.place)
        if isinstance(operation, Command):
            answer = await self._command(call, operation)
        else:
            answer = await (self._wait(call) if at is None else self._then(call, operation, at))
        await self._warn_of_loss(call, answer)
        if answer.reply.complete is not None:
            await answer.complete(self.kernel.store)
        if call.is_heard:
            self._mark_presence(call)
        answer.agent = call.agent
        if operation.name in reads.OPERATIONS:
            answer.reads = partial(reads.shown, operation.name, call.arguments)
            answer.on_read = partial(session.reads.note, call.agent)
        return answer

    async def _warn_of_loss(self, call: Call, answer: Answer) -> None:
        """In each agent's first reply, and in those that describe the board as a whole."""
        is_due = call.agent not in self._warned or call.operation.name in ("join", "brief", "status")
        if is_due and answer.refusal is None and self.loss and (loss := await self.loss()):
            self._warned.add(call.agent)
            head = answer.reply.head
            head["warning"] = f"{loss} {head['warning']}" if "warning" in head else loss
            # It would have the agent plan everything again.
            head.pop("begin", None)

    async def look(
        self, admit: Callable[[Context], Caller], query: Callable[[Context], T], at: str | None = None
    ) -> T:
        """A query on the journal as it stands, or stood `at` some moment."""
        return await (self.kernel.peek(query, admit) if at is None else self._past(admit, query, at, False))

    async def _past(
        self, admit: Callable[[Context], Caller], query: Callable[[Context], T], at: str, catch_up: bool
    ) -> T:
        """Rights are the present ones, whatever the caller's were then."""
        caller, point, rules = await self.kernel.peek(
            lambda ctx: (ctx.caller, time_spec.point(ctx, at), ctx.rules), admit
        )
        return await self.past.read(point, rules, lambda ctx: query(ctx.called_by(caller)), catch_up)

    async def _then(self, call: Call, query: Query[Any], at: str) -> Answer:
        await self._look(call, lambda ctx: None)
        return await self._past(call.admit, call.read_past, at, query.catches_up)

    async def find(self, name: str, tool_set: str | None = None) -> Operation:
        operation = named(self.kernel.rules).get(name)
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

    async def _command(self, call: Call, command: Command[Any]) -> Answer:
        """An erasure deletes the artifacts that are on their way, so those are stored again."""
        for _ in range(_STORING_TRIES - 1):
            with suppress(Swept):
                answer = await self._prepare_and_write(call, command)
                if not isinstance(answer.refusal, Swept):
                    return answer
        return await self._prepare_and_write(call, command)

    async def _prepare_and_write(self, call: Call, command: Command[Any]) -> Answer:
        arguments: WriteArguments = call.arguments  # type: ignore[assignment]
        if arguments.key is not None:
            call.retry = receipts.Retry(arguments.key, arguments.fingerprint())
        place = call.session.place or self.place
        supplies = Supplies(
            self.kernel.store, place, partial(self._look, call), partial(self._write_part, call), call.retry
        )
        try:
            call.prepared = await command.prepare(arguments, supplies)
            answer = await self._wait(call)
        except Refusal as refusal:
            # Where the outcome is unknown, an event may own them. Otherwise the sweep takes them.
            if refusal.code != "outcome_unknown":
                await self._delete(set(supplies.saved) - call.owned_artifacts)
            raise
        if supplies.saved:
            await self._delete(set(supplies.saved) - call.owned_artifacts)
        if command.complete and answer.refusal is None:
            await self.kernel.maintain(command.complete)
        return answer

    async def _write_part(self, call: Call, decision: Callable[[Context], Decision[Any]]) -> Any:
        outcome = await self.kernel.write(Part(call, decision))
        if isinstance(outcome, Refusal):
            raise outcome
        return outcome

    async def _look(self, call: Call, query: Callable[[Context], T]) -> T:
        def look(ctx: Context) -> T:
            call.authorize(ctx)
            return query(ctx)

        try:
            return await self.kernel.peek(look, call.admit)
        except Refusal as refusal:
            await self._record(call, refusal)
            raise

    async def _record(self, call: Call, refusal: Refusal | None) -> None:
        """A read cannot journal its own refusal."""
        if refusal is not None and refusal.code == "forbidden":
            call.verdict = refusal
            with suppress(Refusal):
                await self.kernel.write(call, limits.SHORT_LOCK_WAIT_S)

    async def _delete(self, artifacts: set[str]) -> None:
        for artifact in artifacts:
            with suppress(Refusal):
                await asyncio.to_thread(self.kernel.store.artifacts.delete, artifact)

    async def _wait(self, call: Call) -> Answer:
        """Try, and while the answer names something to wait for and the caller has time, try again."""
        patience_s = call.operation.patience_s(call.arguments) if call.operation.patience_s else 0
        if not patience_s:
            return await self._try(call)
        if isinstance(call.operation, Command):
            return await self._park(call, patience_s)
        async with self.kernel.time_limit(patience_s + limits.LATE_S):
            return await self._park(call, patience_s)

    async def _park(self, call: Call, patience_s: float) -> Answer:
        loop = asyncio.get_running_loop()
        give_up_at = loop.time() + patience_s
        answer = await self._try(call)
        if answer.reply.retry_when is None:
            return answer
        call.parked = True
        async with self.waiting.place(exclusive=isinstance(call.operation, Command)) as waiter:
            while (
                answer.reply.retry_when is not None and not self.waiting.ending and loop.time() < give_up_at
            ):
                await waiter.until(partial(_probe, call, answer.reply.retry_when), give_up_at - loop.time())
                left_s = max(limits.LATE_S / 2, give_up_at - loop.time())
                answer = await self._try(call, min(left_s, limits.LOCK_WAIT_S))
        return answer

    async def _try(self, call: Call, wait_s: float | None = None) -> Answer:
        if isinstance(call.operation, Command):
            if call.operation.reconfigures:
                return await self.kernel.reconfigure(call)
            return await self.kernel.write(call, wait_s)
        read = self.kernel.read if call.operation.catches_up else self.kernel.peek
        answer = await read(call.read, call.admit)
        await self._record(call, answer.refusal)
        return answer

    def _mark_presence(self, call: Call) -> None:
        name, now_ms = call.agent, self.kernel.clock()
        if name is None or name == access.OPERATOR or abs(now_ms - self._marked.get(name, 0)) < _PRESENCE_MS:
            return
        if len(self._marked) > 10_000:
            self._marked.clear()
        self._marked[name], session = now_ms, call.session
        self._later(
            self.kernel.jot(
                lambda db, wall_ms: agents.mark_seen(db, name, session.via, session.host, wall_ms)
            )
        )

    def _later(self, chore: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(chore)
        self._chores.add(task)
        task.add_done_callback(self._chores.discard)


def _split_at(operation: Operation, given: Any) -> tuple[Any, str | None]:
    """Every read takes `at`, so no operation declares it."""
    if not isinstance(given, dict) or "at" not in given:
        return given, None
    rest = {name: value for name, value in given.items() if name != "at"}
    if given["at"] in (None, ""):
        return rest, None
    if isinstance(operation, Command) or operation.patience_s:
        raise Refusal("invalid", f"{operation.name} acts only in the present. Leave `at` out.")
    return rest, _Moment.parse({"at": given["at"]}).at


def _culprit(error: Exception) -> str:
    """The first package that the board called on the way to the error, if that is a plug-in's."""
    packages = (
        str(frame.f_globals.get("__name__")).split(".")[0] for frame, _ in walk_tb(error.__traceback__)
    )
    plug_ins = {point.module.split(".")[0]: point.name for point in entry_points(group=ENTRY_POINTS)}
    return next((f"the plug-in {plug_ins[name]}" for name in packages if name in plug_ins), "the board")


def _mark_seen(db: Db, event: Event[Any]) -> None:
    """In the past, an agent was last seen at its last event."""
    agents.mark_seen(db, event.actor, event.via or "", None, event.at)


def _probe(call: Call, retry_when: Callable[[Context], bool], ctx: Context) -> bool:
    try:
        return retry_when(ctx.called_by(call.admit(ctx)))
    except Refusal:
        # Such as a revoked token: the next try tells the caller.
        return True
