"""The path of a command: prepare outside the lock, then decide and answer in one write."""

# Otherwise the annotations of the inner functions would be worked out in every call.
from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import orjson

from tallyboard.board.dispatch import queries
from tallyboard.board.dispatch.call import Call
from tallyboard.board.dispatch.waiting import Waiting
from tallyboard.board.extension_points import NOTICES
from tallyboard.board.protocol.operation import Command, Supplies
from tallyboard.board.render.answer import Answer
from tallyboard.board.workspace.locate import Place
from tallyboard.kernel import Context, Decision, Refusal, erasure, receipts
from tallyboard.kernel.artifacts import Swept
from tallyboard.kernel.kernel import Kernel
from tallyboard.kernel.refusal import NOTHING_WRITTEN
from tallyboard.kernel.stores import errors
from tallyboard.kernel.transaction import Write

_STORING_TRIES = 10


async def run(kernel: Kernel, waiting: Waiting, command: Command[Any], call: Call, place: Place) -> Answer:
    """An erasure deletes the artifacts that are on their way, so those are stored again."""
    # The reply is made under the write lock, where nobody should wait for an import.
    for point in (NOTICES, *command.extended_at):
        kernel.rules.extensions(point)
    for _ in range(_STORING_TRIES - 1):
        with suppress(Swept):
            answer = await _run_once(kernel, waiting, command, call, place)
            if not isinstance(answer.refusal, Swept):
                return answer
    return await _run_once(kernel, waiting, command, call, place)


async def _run_once(
    kernel: Kernel, waiting: Waiting, command: Command[Any], call: Call, place: Place
) -> Answer:
    key = call.arguments.key
    retry = None if key is None else receipts.Retry(key, call.arguments.fingerprint())
    has_written = False

    async def write(decision: Callable[[Context], Decision[Any]]) -> Any:
        nonlocal has_written
        outcome = await write_part(kernel, command, call, decision)
        has_written = True
        return outcome

    supplies = Supplies(kernel.store, place, partial(queries.read_as, kernel, call), write, retry)
    try:
        prepared = await _prepare(command, call, supplies)
        # A body that is large enough for an artifact takes long to index.
        is_small = command.is_small and not supplies.saved
        answer = await waiting.answer(call, partial(_write, kernel, command, prepared, retry, is_small))
    except Refusal as refusal:
        # Where the outcome is unknown, an event may yet own them. If none does, the sweep takes them.
        if refusal.code != "outcome_unknown":
            await delete_unowned(kernel, supplies.saved)
        if has_written and refusal.effect == NOTHING_WRITTEN:
            refusal.effect = "Only a part was written."
        raise
    await delete_unowned(kernel, supplies.saved)
    if command.complete and answer.refusal is None:
        await kernel.maintain(command.complete)
    return answer


async def _prepare(command: Command[Any], call: Call, supplies: Supplies) -> Any:
    try:
        return await command.prepare(call.arguments, supplies)
    except Refusal as refusal:
        errors.note_unwritten(refusal)
        raise


async def _write(
    kernel: Kernel,
    command: Command[Any],
    prepared: Any,
    retry: receipts.Retry | None,
    is_small: bool,
    call: Call,
    lock_wait_s: float | None,
) -> Answer:
    def decide(ctx: Context) -> Decision[Any]:
        call.authorize(ctx)
        decision = command.decide(ctx, prepared)
        return decision if retry is None else receipts.once(ctx, retry, decision)

    def answer(ctx: Context, outcome: Any) -> Answer:
        found = call.answer(ctx, command.answer(ctx, prepared, outcome))
        # While it can still be undone, in case a plug-in's reply is no JSON.
        orjson.dumps(found.reply.head)
        found.cursor = ctx.head.cursor
        return found

    follow_up = command.follow_up(prepared) if command.follow_up else None
    write = Write(call.admit, answer, call.refused, decide, command.policy, follow_up, is_small)
    return await (kernel.reconfigure(write) if command.reconfigures else kernel.write(write, lock_wait_s))


async def write_part(
    kernel: Kernel, command: Command[Any], call: Call, decision: Callable[[Context], Decision[Any]]
) -> Any:
    """Some of a command's work, which commits ahead of the rest."""

    def decide(ctx: Context) -> Decision[Any]:
        call.authorize(ctx)
        return decision(ctx)

    def as_given(ctx: Context, result: Any) -> Any:
        return result

    outcome = await kernel.write(Write(call.admit, as_given, as_given, decide, command.policy))
    if isinstance(outcome, Refusal):
        raise outcome
    return outcome


async def delete_unowned(kernel: Kernel, artifacts: list[str]) -> None:
    if artifacts:
        with suppress(Refusal):
            for artifact in await kernel.read(lambda ctx: erasure.unowned(ctx.view, artifacts)):
                await asyncio.to_thread(kernel.store.artifacts.delete, artifact)
