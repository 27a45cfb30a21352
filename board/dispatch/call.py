"""Who is making a call, whether they may, and what every reply to them carries."""

from typing import Any, NamedTuple

from tallyboard.board.extension_points import NOTICES
from tallyboard.board.protocol import inspection
from tallyboard.board.protocol.operation import OPERATIONS, Command, Operation
from tallyboard.board.protocol.session import Session
from tallyboard.board.render.answer import Answer
from tallyboard.board.render.reply import Reply
from tallyboard.kernel import Caller, Context, Refusal, Scope
from tallyboard.kernel.clock import Clock
from tallyboard.policies import access
from tallyboard.projections.agents import JOINED


class Call(NamedTuple):
    session: Session
    operation: Operation
    arguments: Any
    clock: Clock
    # Of a call that waits: the answer to its first try, whose name it keeps.
    first: Answer | None = None

    @property
    def needs_agent(self) -> bool:
        return isinstance(self.operation, Command) or self.operation.needs_agent

    @property
    def shows_presence(self) -> bool:
        return isinstance(self.operation, Command) or self.operation.shows_presence

    def admit(self, ctx: Context) -> Caller:
        """A caller whose name cannot be told is admitted without one, so that its refusal is journaled."""
        caller = self.session.authenticate(ctx, self.operation.name)
        try:
            agent = self._identify(ctx, caller)
        except Refusal:
            agent = None
        is_present = self.shows_presence and self.first is None
        if agent is not None and is_present:
            self.session.touch(agent, self.clock())
        may_join = self.needs_agent and self.shows_presence and agent != access.OPERATOR
        seq, since_ms = self.first.answered_at if self.first else (None, ctx.now_ms)
        return caller._replace(
            scope=Scope(caller.scope.topics, agent, caller.scope.audits),
            joins=may_join and self.operation.right in access.RIGHTS[caller.role],
            has_read=self.session.reads.of(agent),
            is_present=is_present,
            waiting_since=seq,
            waited_ms=ctx.now_ms - since_ms,
        )

    def authorize(self, ctx: Context) -> None:
        if self.operation not in ctx.rules.called(OPERATIONS, self.operation.name):
            raise Refusal("not_found", f"The policy behind {self.operation.name} has been switched off.")
        access.require(ctx, self.operation.right, self.operation.name)
        # Last, since giving a name would not help with the others.
        if ctx.caller.agent is None:
            self._identify(ctx, ctx.caller)

    def answer(self, ctx: Context, reply: Reply[Any], refusal: Refusal | None = None) -> Answer:
        agent, head = ctx.caller.agent, {"ok": refusal is None, **reply.head}
        if agent is not None:
            for notice in ctx.extensions(NOTICES):
                head.update(notice(ctx))
            # Nobody else would know which name the claim is under.
            if agent == self.session.generated_name and any(one.type == JOINED.name for one in ctx.written):
                head.setdefault("agent", agent)
        return self.bare_answer(ctx, reply.with_head(head), refusal)

    def refused(self, ctx: Context, refusal: Refusal) -> Answer:
        head = refusal.reply()
        question = head.pop(inspection.KEY, None)
        return self.answer(ctx, Reply(head, retry_when=refusal.retry_when, inspect=question), refusal)

    def bare_answer(self, ctx: Context, reply: Reply, refusal: Refusal | None = None) -> Answer:
        budget_tokens = getattr(self.arguments, "budget_tokens", None)
        at = ctx.head.seq, ctx.now_ms
        return Answer(reply, refusal, budget_tokens, agent=ctx.caller.agent, answered_at=at)

    def _identify(self, ctx: Context, caller: Caller) -> str | None:
        earlier = self.first.agent if self.first else None
        if earlier == access.OPERATOR:
            return earlier
        return self.session.identify(
            ctx, caller, earlier or self.arguments.agent, self.needs_agent, self.clock()
        )
