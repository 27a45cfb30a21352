"""One call of one operation, as the kernel runs it: admit the caller, decide, answer."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, cast

import orjson

from tallyboard.board.extension_points import NOTICES
from tallyboard.board.protocol.arguments import Arguments, WriteArguments
from tallyboard.board.protocol.operation import OPERATIONS, Command, Operation, Query
from tallyboard.board.protocol.session import Session
from tallyboard.board.render.answer import Answer
from tallyboard.board.render.reply import Reply
from tallyboard.kernel import Caller, Context, Decision, Refusal, Scope, receipts
from tallyboard.kernel.clock import Clock
from tallyboard.policies import access
from tallyboard.projections.agents import JOINED


@dataclass
class Call:
    session: Session
    operation: Operation
    arguments: Arguments
    clock: Clock
    prepared: Any = None
    retry: receipts.Retry | None = None
    agent: str | None = None
    # Whether a failed try has left the caller waiting, and where the journal stood at the first.
    parked: bool = False
    first_seq: int | None = None
    first_ms: int = 0
    owned_artifacts: set[str] = field(default_factory=set)
    # A refusal that is already certain, and waits for the write path so that it can be journaled.
    verdict: Refusal | None = None

    @property
    def policy(self) -> str:
        return self.operation.policy if isinstance(self.operation, Command) else "access"

    @property
    def is_heard(self) -> bool:
        return isinstance(self.operation, Command) or self.operation.is_heard

    def admit(self, ctx: Context) -> Caller:
        operation = self.operation
        caller = self.session.authenticate(ctx, operation.name)
        needed = isinstance(operation, Command) or operation.needs_agent
        if self.agent is None and self.verdict is None:
            try:
                self.agent = self.session.identify(ctx, caller, self.arguments.agent, needed, self.clock())
            except Refusal as refusal:
                self.verdict = refusal
            if self.agent is not None and self.is_heard:
                self.session.hear(self.agent, self.clock())
        elif self.agent not in (None, access.OPERATOR) and not access.name_is_free(
            ctx, self.agent, caller.grant
        ):
            # Another grant took the name between two tries of this call.
            raise Refusal("forbidden", f"The name {self.agent} belongs to another grant. Give another.")
        caller = caller._replace(
            scope=Scope(caller.scope.topics, self.agent, caller.scope.audits),
            joins=needed and self.agent != access.OPERATOR and operation.right in access.RIGHTS[caller.role],
            has_read=self.session.reads.of(self.agent),
        )
        if not self.is_heard:
            return caller._replace(heard=False, joins=False)
        if self.parked:
            return caller._replace(
                heard=False, parked_at=self.first_seq, waited_ms=ctx.now_ms - self.first_ms
            )
        return caller

    def decide(self, ctx: Context) -> Decision[Any]:
        self.authorize(ctx)
        decision = cast("Command[WriteArguments]", self.operation).decide(ctx, self.prepared)
        return decision if self.retry is None else receipts.once(ctx, self.retry, decision)

    def answer(self, ctx: Context, outcome: Any) -> Answer:
        reply = cast("Command[WriteArguments]", self.operation).answer(ctx, self.prepared, outcome)
        answer = self._finish(ctx, reply)
        # While it can still be undone, in case a plug-in's reply is no JSON.
        orjson.dumps(reply.head)
        answer.cursor = ctx.head.cursor
        return answer

    def read(self, ctx: Context) -> Answer:
        try:
            self.authorize(ctx)
            return self._finish(ctx, cast("Query[Arguments]", self.operation).answer(ctx, self.arguments))
        except Refusal as refusal:
            return self.refused(ctx, refusal)

    def read_past(self, ctx: Context) -> Answer:
        """The caller has been authorized in the present, and notices would be old news."""
        if self.operation not in ctx.extensions(OPERATIONS):
            raise Refusal("not_found", f"The policy behind {self.operation.name} was not on at that time.")
        reply = cast("Query[Arguments]", self.operation).answer(ctx, self.arguments)
        reply.head = {"ok": True, "at": {"seq": ctx.head.seq, "time": ctx.wall_ms}, **reply.head}
        return Answer(reply, None, getattr(self.arguments, "budget_tokens", None))

    def refused(self, ctx: Context, refusal: Refusal) -> Answer:
        return self._finish(ctx, Reply(refusal.reply(), retry_when=refusal.retry_when), refusal)

    def authorize(self, ctx: Context) -> None:
        if self.verdict is not None:
            raise self.verdict
        if self.operation not in ctx.extensions(OPERATIONS):
            raise Refusal("not_found", f"The policy behind {self.operation.name} has been switched off.")
        access.require(ctx, self.operation.right, self.operation.name)

    def _finish(self, ctx: Context, reply: Reply, refusal: Refusal | None = None) -> Answer:
        if self.first_seq is None:
            self.first_seq, self.first_ms = ctx.head.seq, ctx.now_ms
        for event in ctx.written:
            if "artifact" in event.data:
                self.owned_artifacts.add(event.data["artifact"])
        reply.head = {"ok": refusal is None, **reply.head}
        if self.agent is not None:
            for notice in ctx.extensions(NOTICES):
                reply.head.update(notice(ctx))
            # Nobody else would know which name the claim is under.
            if self.agent == self.session.made_up and any(event.type == JOINED.name for event in ctx.written):
                reply.head.setdefault("agent", self.agent)
        return Answer(reply, refusal, getattr(self.arguments, "budget_tokens", None))


@dataclass
class Part:
    """Some of a call's work, which commits ahead of the rest. A refusal is its result."""

    call: Call
    decision: Callable[[Context], Decision[Any]]

    @property
    def policy(self) -> str:
        return self.call.policy

    def admit(self, ctx: Context) -> Caller:
        return self.call.admit(ctx)

    def decide(self, ctx: Context) -> Decision[Any]:
        self.call.authorize(ctx)
        return self.decision(ctx)

    def answer(self, ctx: Context, outcome: Any) -> Any:
        self.call.owned_artifacts.update(e.data["artifact"] for e in ctx.written if "artifact" in e.data)
        return outcome

    def refused(self, ctx: Context, refusal: Refusal) -> Refusal:
        return refusal
