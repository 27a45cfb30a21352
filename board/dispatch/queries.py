"""The path of a query: admit the caller and answer, in the present or at some moment of the past."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

from tallyboard.board.dispatch.call import Call
from tallyboard.board.history import time_spec
from tallyboard.board.protocol.operation import OPERATIONS, Query
from tallyboard.board.render.answer import Answer
from tallyboard.kernel import Context, Decision, Refusal, limits
from tallyboard.kernel.kernel import Admit, Kernel
from tallyboard.kernel.past import Past
from tallyboard.kernel.transaction import Write

T = TypeVar("T")


async def run(kernel: Kernel, query: Query[Any], call: Call) -> Answer:
    def answer(ctx: Context) -> Answer:
        try:
            call.authorize(ctx)
            return call.answer(ctx, query.answer(ctx, call.arguments))
        except Refusal as refusal:
            return call.refused(ctx, refusal)

    found = await kernel.read(answer, call.admit, catch_up=query.catches_up)
    if found.refusal is not None:
        await _journal_if_forbidden(kernel, call, found.refusal)
    return found


async def run_at(kernel: Kernel, past: Past, query: Query[Any], call: Call, at: str) -> Answer:
    """The caller is authorized in the present, and notices would be old news."""

    def answer(ctx: Context) -> Answer:
        if query not in ctx.rules.called(OPERATIONS, query.name):
            raise Refusal("not_found", f"The policy behind {query.name} was not on at that time.")
        reply = query.answer(ctx, call.arguments)
        head = {"ok": True, "at": {"seq": ctx.head.seq, "time": ctx.wall_ms}, **reply.head}
        return call.bare_answer(ctx, replace(reply, head=head))

    await read_as(kernel, call, lambda ctx: None)
    return await read_at(kernel, past, answer, call.admit, at, query.catches_up)


async def read_at(
    kernel: Kernel, past: Past, query: Callable[[Context], T], admit: Admit, at: str, catch_up: bool
) -> T:
    """Rights are the present ones, whatever the caller's were then."""
    caller, point, rules = await kernel.read(
        lambda ctx: (ctx.caller, time_spec.point(ctx, at), ctx.rules), admit
    )
    return await past.read(point, rules, lambda ctx: query(ctx.called_by(caller)), catch_up)


async def read_as(kernel: Kernel, call: Call, query: Callable[[Context], T]) -> T:
    """As the caller, once it has been found to have the right to its call."""

    def authorized(ctx: Context) -> T:
        call.authorize(ctx)
        return query(ctx)

    try:
        return await kernel.read(authorized, call.admit)
    except Refusal as refusal:
        await _journal_if_forbidden(kernel, call, refusal)
        raise


async def _journal_if_forbidden(kernel: Kernel, call: Call, refusal: Refusal) -> None:
    """A read cannot journal its own refusal, so a write meets it again."""

    def refuse(ctx: Context) -> Decision[None]:
        raise refusal

    if refusal.code == "forbidden":
        with suppress(Refusal):
            write = Write(call.admit, lambda ctx, outcome: None, lambda ctx, refused: None, refuse)
            await kernel.write(write, limits.SHORT_LOCK_WAIT_S)
