"""`export`, `verify`, `replay`, `rebuild` and `state`. Most go to the store, which may be damaged."""

import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import click

from tallyboard.board.files.locate import locate
from tallyboard.board.wiring import catalog
from tallyboard.kernel import Context, erasure, journal, limits, schema
from tallyboard.kernel.audit.export import export as write_export
from tallyboard.kernel.audit.restore import restore
from tallyboard.kernel.audit.state import state as dump_state
from tallyboard.kernel.audit.verify import Verified, verify_board, verify_export
from tallyboard.kernel.storage import Store, no_board
from tallyboard.kernel.stores import open_store
from tallyboard.policies import access
from tallyboard.transports.cli import files, output
from tallyboard.transports.cli.invocation import Invocation, command

_against = click.option(
    "--against", metavar="CURSOR", help="Fail unless this saved cursor is in the journal."
)


@asynccontextmanager
async def _store(run: Invocation, right: access.Right) -> AsyncIterator[Store]:
    session = run.session()
    if session.token_sha256 is not None:
        what = click.get_current_context().info_name or ""
        async with run.open() as dispatcher:
            await dispatcher.kernel.peek(lambda ctx: access.require(ctx, right, what), session.authenticate)
    store = open_store(locate(run.location, run.place), create=False, clock=run.clock)
    try:
        with store.reading() as view:
            if not journal.exists(view):
                raise no_board(store.location)
        yield store
    finally:
        await store.close()


@command()
@click.option("--out", type=click.Path(dir_okay=False, allow_dash=True), help="Default: standard output.")
async def export(run: Invocation, out: str | None) -> None:
    """Write the whole board as JSON Lines."""
    async with _store(run, "audit") as store:
        if out is None or out == "-":
            await write_export(store, sys.stdout.buffer)
            sys.stdout.buffer.flush()
            return
        with files.replacing(out, store.location) as file:
            cursor = await write_export(store, file)
    run.show({"ok": True, "cursor": cursor, "out": out}, f"Exported the journal up to {cursor} to {out}")


def _report(run: Invocation, found: Verified, sentence: str) -> None:
    run.show({"ok": True, **found._asdict()}, f"{sentence}: {found.events} events, head {found.cursor}")


@command()
@click.option(
    "--file", metavar="EXPORT", help="Verify this export instead of the board; - for standard input."
)
@_against
@click.option("--deep", is_flag=True, help="Also replay it, and compare the board's projections with that.")
async def verify(run: Invocation, file: str | None, against: str | None, deep: bool) -> None:
    """Check every hash, text and artifact, and name the first fault."""
    code = catalog() if deep else None
    with output.progress_bar("Replaying") as progress:
        if file is not None:
            with files.reading(file) as stream:
                found = verify_export(stream, against, code, progress)
        else:
            async with _store(run, "audit") as store:
                found = verify_board(store, against, code, progress)
    _report(run, found, "Verified, and equal to a replay" if deep and file is None else "Verified")


@command()
@click.argument("file")
@click.option(
    "--into", metavar="FOLDER|URL", required=True, help="Where the new board goes. None may be there yet."
)
@_against
async def replay(run: Invocation, file: str, into: str, against: str | None) -> None:
    """Make a new board from an export, verifying it on the way."""
    with files.reading(file) as stream, output.progress_bar("Replaying") as progress:
        store = open_store(locate(into or ".", run.place), create=True, clock=run.clock)
        try:
            found = restore(stream, store, catalog(), against, progress)
        finally:
            await store.close()
    _report(run, found, f"Replayed into {store.location}")


@command()
async def rebuild(run: Invocation) -> None:
    """Drop every projection and build it again from the journal."""
    async with _store(run, "operate") as store:
        with (
            output.progress_bar("Rebuilding projections") as progress,
            store.writing(limits.LOCK_WAIT_S, bulk=True) as db,
        ):
            schema.rebuild(db, catalog(), progress)
            head = journal.head(db)
        erasure.finish(store)
        erasure.sweep(store)
    run.show(
        {"ok": True, "events": head.seq, "cursor": head.cursor},
        f"Rebuilt from {head.seq} events, head {head.cursor}",
    )


@command()
async def state(run: Invocation) -> None:
    """Print the whole board as canonical JSON: the same bytes for the same journal."""
    async with run.open() as dispatcher:

        def write(ctx: Context) -> None:
            access.require(ctx, "audit", "state")
            ctx.rules.require_complete()
            sys.stdout.buffer.writelines(dump_state(ctx.view, ctx.rules))
            sys.stdout.buffer.write(b"\n")
            sys.stdout.buffer.flush()

        await dispatcher.kernel.peek(write, run.session().authenticate)


@command()
@click.argument("targets", metavar="URI|SEQ...", nargs=-1, required=True)
@click.option("--reason", required=True, help="Why, for the auditor.")
async def erase(run: Invocation, targets: tuple[str, ...], reason: str) -> None:
    """Remove an entry's every version, or an event's text, from all files. The chain still verifies."""
    seqs, uris = ([target for target in targets if target.isdecimal() == is_seq] for is_seq in (True, False))
    reply = await run.ask("erase", seqs=seqs, uris=uris, reason=reason)
    run.show(
        reply,
        "Erased. Backups, exports and worklogs made before now still hold it. If it was a secret, rotate it.",
    )


COMMANDS = (erase, export, verify, replay, rebuild, state)
