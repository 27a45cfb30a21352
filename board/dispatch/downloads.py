"""What is too large for a reply, written to a file: an export, the state, or an entry's body."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, BinaryIO

from tallyboard.board import concurrency
from tallyboard.board.content import bodies
from tallyboard.board.protocol import values
from tallyboard.board.protocol.arguments import Arguments
from tallyboard.board.protocol.gateway import Download
from tallyboard.board.render.reply import row
from tallyboard.kernel import Context, Refusal
from tallyboard.kernel.audit.export import export
from tallyboard.kernel.audit.state import state
from tallyboard.kernel.storage import Store
from tallyboard.policies import access, entries
from tallyboard.projections.entries import address

# Runs a query as the caller, now or at some moment.
Read = Callable[[Callable[[Context], Any], str | None], Awaitable[Any]]


class _Wanted(Arguments):
    at: values.Id | None = None
    uri: values.Uri | None = None


async def download(
    read: Read, store: Store, what: Download, arguments: Mapping[str, Any], out: BinaryIO
) -> dict[str, Any]:
    wanted = _Wanted.parse(dict(arguments))
    if what in ("export", "state"):
        await read(lambda ctx: access.require(ctx, "audit", what), None)
    if what == "export":
        return {"ok": True, "cursor": await export(store, out)}

    def moment(ctx: Context) -> dict[str, Any]:
        return {"ok": True} | row(at=wanted.at and {"seq": ctx.head.seq, "time": ctx.wall_ms})

    def write_state(ctx: Context) -> dict[str, Any]:
        ctx.rules.require_complete()
        out.writelines(state(ctx.view, ctx.rules))
        out.write(b"\n")
        return moment(ctx)

    if what == "state":
        return dict(await read(write_state, wanted.at))
    if wanted.uri is None:
        raise Refusal("invalid", "uri is required.")
    where = address.parse(wanted.uri)
    version, reply = await read(lambda ctx: (entries.visible(ctx, where), moment(ctx)), wanted.at)

    def write_body() -> None:
        out.writelines(
            bodies.read_bytes(store, version)
            if what == "body"
            else map(str.encode, bodies.read(store, version))
        )

    await (concurrency.in_file_thread if version.artifact else asyncio.to_thread)(write_body)
    return {**reply, "uri": version.uri, "version": version.version}
