"""A board's store itself, for the commands that check, copy or repair it."""

import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import click

from tallyboard.board.user_state import losses
from tallyboard.board.wiring import catalog
from tallyboard.board.workspace.locate import locate
from tallyboard.kernel import chain, journal
from tallyboard.kernel.audit.restore import restore
from tallyboard.kernel.storage import Store, no_board
from tallyboard.kernel.stores import open_store
from tallyboard.policies import access
from tallyboard.transports.cli import output
from tallyboard.transports.cli.invocation import Invocation, refuse_an_agent


@asynccontextmanager
async def opened_store(
    run: Invocation, right: access.Right, *, copy_will_do: bool = True
) -> AsyncIterator[Store]:
    """Of a remote board, a copy that is made from its export and checked on the way."""
    if right == "operate":
        refuse_an_agent(run)
    if run.is_remote and copy_will_do:
        async with _copied(run) as copy:
            yield copy
        return
    session = run.session()
    if session.token_sha256 is not None:
        what = click.get_current_context().info_name or ""
        async with run.open_here() as dispatcher:
            await dispatcher.read(lambda ctx: access.require(ctx, right, what), session.authenticate)
    with losses.explaining(location := locate(run.location, run.place)):
        store = open_store(location, create=False, clock=run.clock)
    try:
        with losses.explaining(location), store.reading() as view:
            if not journal.exists(view):
                raise no_board(store.location)
            if journal.TEXTS.name not in view.tables():
                raise chain.damaged("The table of the events' texts is gone")
        yield store
    finally:
        await store.close()


@asynccontextmanager
async def _copied(run: Invocation) -> AsyncIterator[Store]:
    with tempfile.TemporaryDirectory(prefix="tallyboard-") as folder, tempfile.TemporaryFile() as export:
        await run.download("export", export)
        export.seek(0)
        store = open_store(f"{folder}/board", create=True, clock=run.clock)
        try:
            with output.progress_bar("Copying") as progress:
                restore(export, store, catalog(), None, progress)
            # Saved heads and backups are remembered by it.
            store.location = locate(run.location, run.place)
            yield store
        finally:
            await store.close()
