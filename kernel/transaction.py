"""The one write path: what is due, then for each command decide, guard, append, apply and react."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol, TypeVar

import orjson

from tallyboard.kernel import chain, journal, limits, schema, settings
from tallyboard.kernel.event import AUDITORS, Draft, Event
from tallyboard.kernel.protocols import Context, Decision, Policy
from tallyboard.kernel.refusal import Refusal
from tallyboard.kernel.replay import apply
from tallyboard.kernel.scope import BOARD, Caller
from tallyboard.kernel.storage import Connection

log = logging.getLogger("tallyboard")

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)

KERNEL = "kernel"


class Command(Protocol[T_co]):
    """One caller's write. Every method runs under the write lock."""

    @property
    def policy(self) -> str:
        """The policy that decides it."""

    def admit(self, ctx: Context) -> Caller: ...

    def decide(self, ctx: Context) -> Decision[Any]: ...

    def answer(self, ctx: Context, outcome: Any) -> T_co: ...

    def refused(self, ctx: Context, refusal: Refusal) -> T_co: ...


def overdue(ctx: Context) -> Iterator[Policy]:
    for policy in ctx.rules.policies:
        deadline_ms = policy.next_deadline(ctx.view) if policy.next_deadline else None
        if deadline_ms is not None and deadline_ms <= ctx.now_ms:
            yield policy


class Transaction:
    """One hold of the write lock, at one instant of board time."""

    def __init__(self, db: Connection, ctx: Context, is_failure: Callable[[BaseException], bool]) -> None:
        self.db = db
        # Its head and rules are those of the last step that succeeded.
        self.ctx = ctx
        self._is_failure = is_failure

    def record(self, draft: Draft, caller: Caller = BOARD) -> None:
        """Append one of the kernel's own events."""
        ctx = self.ctx.called_by(caller)
        with self._step(ctx):
            self._append(ctx, KERNEL, draft)

    def note_clock_set_back(self) -> None:
        head = self.ctx.head
        expected_ms = head.at + self.ctx.now_ms - head.board_ms
        self.record(settings.CLOCK_SET_BACK({"by_ms": expected_ms - self.ctx.wall_ms}, audience=AUDITORS))

    def append_due(self) -> None:
        for policy in overdue(self.ctx):
            if policy.due is None:
                continue
            ctx = self.ctx.called_by(BOARD)
            try:
                with self._step(ctx):
                    self._play(ctx, policy.name, policy.due(ctx), guarded=False)
            except Exception as error:
                # Nobody may act on a claim that should have expired. A plug-in's fault stops only itself.
                if self._is_failure(error) or policy.name not in ctx.rules.switches:
                    raise
                log.exception("policy %s failed at its deadline", policy.name)

    def run(self, command: Command[T]) -> T:
        """Anything that this raises has left nothing behind."""
        ctx = self.ctx.called_by(BOARD)
        with self._step(ctx) as undo:
            ctx.caller = command.admit(ctx)
            try:
                for name, on_call in ctx.rules.on_call:
                    self._play(ctx, name, on_call(ctx))
                return command.answer(ctx, self._play(ctx, command.policy, command.decide(ctx)))
            except Refusal as refusal:
                if not refusal.keeps_events:
                    undo()
                for policy in ctx.rules.policies:
                    if policy.on_refusal:
                        self._play(ctx, policy.name, policy.on_refusal(ctx, refusal), guarded=False)
                return command.refused(ctx, refusal)

    @contextmanager
    def _step(self, ctx: Context) -> Iterator[Callable[[], None]]:
        def undo() -> None:
            self.db.run("ROLLBACK TO SAVEPOINT step")
            ctx.head, ctx.rules, ctx.written = self.ctx.head, self.ctx.rules, []

        self.db.run("SAVEPOINT step")
        try:
            yield undo
        except Exception as error:
            if not self._is_failure(error):
                undo()
                self.db.run("RELEASE SAVEPOINT step")
            raise
        self.db.run("RELEASE SAVEPOINT step")
        self.ctx.head, self.ctx.rules = ctx.head, ctx.rules

    def _play(self, ctx: Context, by: str, decision: Decision[T], guarded: bool = True, depth: int = 0) -> T:
        while True:
            try:
                draft = next(decision)
            except StopIteration as stop:
                outcome: T = stop.value
                return outcome
            if depth > limits.REACTION_DEPTH:
                raise RuntimeError(f"policy {by} still reacts {depth} events deep")
            # Only switching a missing policy off is possible without it.
            if draft.type is not settings.CHANGED:
                ctx.rules.require_complete()
            if guarded and draft.type.guarded:
                for guard in ctx.rules.guards:
                    guard(ctx, draft)
            event = self._append(ctx, by, draft)
            for name, react in ctx.rules.reactions.get(event.type, ()):
                self._play(ctx, name, react(ctx, event), guarded, depth + 1)

    def _append(self, ctx: Context, by: str, draft: Draft) -> Event[Any]:
        if ctx.rules.types.get(draft.type.name) is not draft.type:
            raise RuntimeError(f"no projection applies {draft.type.name}")
        record = chain.seal(ctx.head, _fields(ctx, by, draft), draft.text)
        journal.append(self.db, record)
        # Projections get what a replay will read, not the policy's own objects.
        event = chain.as_event(record, orjson.loads(record.body))
        apply(self.db, ctx.rules, event)
        ctx.head = chain.Head(event.seq, event.hash, event.at, event.board_ms)
        ctx.written.append(event)
        if draft.type is settings.CHANGED:
            ctx.rules = schema.follow_switches(self.db, ctx.rules.catalog)
        return event


def _fields(ctx: Context, by: str, draft: Draft) -> dict[str, Any]:
    caller = ctx.caller
    fields = {
        "at": ctx.wall_ms,
        "board_ms": ctx.now_ms,
        "actor": caller.actor,
        "type": draft.type.name,
        "v": draft.type.version,
        "data": draft.data,
        "cmd": ctx.written[0].seq if ctx.written else ctx.head.seq + 1,
        "by": by,
        "grant": caller.grant,
        "via": caller.via,
        "about": draft.about,
        "topic": draft.topic,
        "also": draft.also or None,
        "audience": draft.audience,
    }
    return {name: value for name, value in fields.items() if value is not None}
