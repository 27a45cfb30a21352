"""The one write path: what is due, then for each command decide, guard, append, apply and react."""

import logging
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Generic, NamedTuple, Self, TypeVar

import orjson

from tallyboard.kernel import chain, erasure, journal, limits, settings
from tallyboard.kernel.cache import Caches
from tallyboard.kernel.event import AUDITORS, Draft, Event
from tallyboard.kernel.protocols import Decision
from tallyboard.kernel.refusal import NOTHING_WRITTEN, Refusal
from tallyboard.kernel.registry import load_rules
from tallyboard.kernel.replay import apply
from tallyboard.kernel.rules import Context, Policy
from tallyboard.kernel.scope import BOARD, Caller
from tallyboard.kernel.stalls import STALL_MS
from tallyboard.kernel.storage import Connection

log = logging.getLogger("tallyboard")

T = TypeVar("T")

KERNEL = "kernel"


def _nothing(ctx: Context) -> Decision[None]:
    yield from ()


class Write(NamedTuple, Generic[T]):
    """One caller's turn under the write lock: who it is, what it decides, and what it is told."""

    admit: Callable[[Context], Caller]
    answer: Callable[[Context, Any], T]
    refused: Callable[[Context, Refusal], T]
    decide: Callable[[Context], Decision[Any]] = _nothing
    # The policy that the journal names as having decided.
    policy: str = KERNEL
    # Decided next, in the same commit. If it is refused, the rest stands.
    follow_up: Callable[[Context], Decision[None]] | None = None
    # Whether it touches few enough rows to be decided on the event loop.
    is_small: bool = False


def overdue(ctx: Context) -> Iterator[Policy]:
    return (policy for policy, at_ms in ctx.rules.deadlines(ctx.view) if at_ms <= ctx.now_ms)


class _Savepoint:
    """A block that leaves nothing if it raises. If it ends well, `outer` goes on from where it got to."""

    __slots__ = ("_before", "_db", "_outer", "ctx")

    def __init__(self, db: Connection, ctx: Context, outer: Context) -> None:
        self.ctx = ctx
        self._db = db
        self._outer = outer
        self._before = ctx.head, ctx.rules, len(ctx.written)

    def __enter__(self) -> Self:
        self._db.run("SAVEPOINT step")
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if error is None:
            try:
                self._db.run("RELEASE SAVEPOINT step")
            except Exception as late:
                # A store that sends changes in batches learns only now that one of them failed.
                self.__exit__(kind, late, trace)
                raise
            self._outer.head, self._outer.rules = self.ctx.head, self.ctx.rules
            self._outer.has_work_left = self.ctx.has_work_left
        elif not self._db.is_failure(error):
            self.undo()
            self._db.run("RELEASE SAVEPOINT step")

    def undo(self) -> None:
        self._db.run("ROLLBACK TO SAVEPOINT step")
        if self._db.caches is not None:
            self._db.caches.clear()
        self.ctx.head, self.ctx.rules, written = self._before
        del self.ctx.written[written:]


class Transaction:
    """One hold of the write lock, at one instant of board time."""

    def __init__(self, db: Connection, ctx: Context) -> None:
        self.db = db
        # Its head, rules and `has_work_left` are those of the last step that succeeded.
        self.ctx = ctx
        self.has_batches_due = False

    def record(self, draft: Draft, caller: Caller = BOARD) -> None:
        """Append one of the kernel's own events."""
        with self._step(caller) as step:
            self._append(step.ctx, KERNEL, draft)

    def note_clock_set_back(self) -> None:
        head = self.ctx.head
        expected_ms = head.at + self.ctx.now_ms - head.board_ms
        self.record(settings.CLOCK_SET_BACK({"by_ms": expected_ms - self.ctx.wall_ms}, audience=AUDITORS))

    def note_stall(self, stalled_ms: int) -> None:
        """Nobody could write for this long, up to now."""
        for policy in self.ctx.rules.policies if stalled_ms >= STALL_MS else ():
            if policy.on_stall is not None:
                with self._step(BOARD) as step:
                    self._play_due(step.ctx, policy.name, partial(policy.on_stall, step.ctx, stalled_ms), 0)

    def append_due(self) -> None:
        for policy in overdue(self.ctx):
            if policy.due is not None:
                with self._step(BOARD) as step:
                    self._play_due(step.ctx, policy.name, partial(policy.due, step.ctx), 0)
                self.has_batches_due |= step.ctx.has_work_left

    def run(self, write: Write[T], hooks: bool = True) -> T:
        """Anything that this raises has left nothing behind. Without `hooks`, no plug-in is told."""
        with self._step(BOARD) as step:
            ctx = step.ctx
            ctx.caller = write.admit(ctx)
            try:
                for name, on_call in ctx.rules.on_call:
                    if hooks or name not in ctx.rules.switches:
                        self._play(ctx, name, on_call(ctx))
                outcome = self._play(ctx, write.policy, write.decide(ctx))
                if write.follow_up is not None:
                    self._play_unless_refused(ctx, write.policy, write.follow_up)
                return write.answer(ctx, outcome)
            except Refusal as refusal:
                if not refusal.keeps_events:
                    step.undo()
                for policy in ctx.rules.policies if hooks else ctx.rules.catalog.required:
                    if policy.on_refusal:
                        self._play(ctx, policy.name, policy.on_refusal(ctx, refusal), guarded=False)
                return write.refused(ctx, refusal)

    def _step(self, caller: Caller) -> _Savepoint:
        return _Savepoint(self.db, self.ctx.called_by(caller), self.ctx)

    def _play_unless_refused(
        self, ctx: Context, by: str, decide: Callable[[Context], Decision[None]]
    ) -> None:
        try:
            with _Savepoint(self.db, ctx, ctx):
                self._play(ctx, by, decide(ctx))
        except Refusal as refusal:
            if self.db.is_failure(refusal):
                raise

    def _play_due(self, ctx: Context, by: str, decide: Callable[[], Decision[None]], depth: int) -> None:
        """Nobody may act on a claim that should have expired, so a plug-in's fault stops only itself."""
        if by not in ctx.rules.switches:
            self._play(ctx, by, decide(), False, depth)
            return
        try:
            with _Savepoint(self.db, ctx, ctx):
                self._play(ctx, by, decide(), False, depth)
        except Exception as error:
            if self.db.is_failure(error):
                raise
            log.exception("policy %s failed on what was due", by)

    def _play(self, ctx: Context, by: str, decision: Decision[T], guarded: bool = True, depth: int = 0) -> T:
        while True:
            try:
                draft = next(decision)
            except StopIteration as stop:
                outcome: T = stop.value
                return outcome
            if depth > limits.REACTION_DEPTH:
                raise RuntimeError(f"policy {by} still reacts {depth} events deep")
            if ctx.rules.missing and not settings.switches_off(draft):
                ctx.rules.require_complete()
            if guarded and draft.type.guarded and not draft.from_board:
                for guard in ctx.rules.guards:
                    guard(ctx, draft)
            event = self._append(ctx, by, draft)
            for name, react in ctx.rules.reactions.get(event.type, ()):
                if settings.switches_off(draft):
                    break
                if guarded:
                    self._play(ctx, name, react(ctx, event), guarded, depth + 1)
                else:
                    self._play_due(ctx, name, partial(react, ctx, event), depth + 1)

    def _append(self, ctx: Context, by: str, draft: Draft) -> Event[Any]:
        if ctx.rules.types.get(draft.type.name) is not draft.type:
            raise RuntimeError(f"no projection applies {draft.type.name}")
        if draft.type.name not in ctx.rules.built_in and draft.type.name not in ctx.rules.owners:
            raise Refusal(
                "internal",
                f"The event type {draft.type.name} is named for no policy that is on.",
                effect=NOTHING_WRITTEN,
                remedy="The plug-in that writes it must begin that name with its own and a dot.",
            )
        if "artifact" in draft.data:
            erasure.require_unswept(self.db, draft.data["artifact"])
        try:
            record = chain.seal(ctx.head, _fields(ctx, by, draft), draft.text)
        except ValueError as error:
            if by not in ctx.rules.switches:
                raise
            cause = f"The policy {by} gave a {draft.type.name} that no journal can hold ({error})."
            raise Refusal("internal", cause, effect=NOTHING_WRITTEN, remedy="Tell its author.") from error
        journal.append(self.db, record)
        # Projections get what a replay will read, not the policy's own objects.
        event = chain.as_event(record, orjson.loads(record.body))
        caches = self.db.caches or Caches()
        ctx.head = caches.head = chain.Head(event.seq, event.hash, event.at, event.board_ms)
        caches.is_paused = True
        try:
            apply(self.db, ctx.rules, event)
        finally:
            caches.is_paused = False
        ctx.written.append(event)
        if draft.type is settings.CHANGED:
            ctx.rules = load_rules(ctx.rules.catalog, settings.rows(self.db))
        return event


def _fields(ctx: Context, by: str, draft: Draft) -> dict[str, Any]:
    caller = BOARD if draft.from_board else ctx.caller
    fields = {
        "at": ctx.wall_ms,
        "board_ms": ctx.now_ms,
        "actor": caller.actor,
        "type": draft.type.name,
        "v": draft.type.version,
        "data": draft.data,
        "cmd": ctx.written[0].seq if ctx.written else ctx.head.seq + 1,
        "by": draft.by or by,
    }
    if draft.type.name in ctx.rules.owners:
        fields["owner"] = ctx.rules.owners[draft.type.name]
    if caller.grant is not None:
        fields["grant"] = caller.grant
    if caller.via is not None:
        fields["via"] = caller.via
    if draft.about is not None:
        fields["about"] = draft.about
    if draft.topic is not None:
        fields["topic"] = draft.topic
    if draft.also:
        fields["also"] = draft.also
    if draft.audience is not None:
        fields["audience"] = draft.audience
    return fields
