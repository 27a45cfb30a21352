"""Opening a board's store alone, for the commands that must work when the rest is damaged."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import click

from tallyboard.board.files.locate import locate
from tallyboard.kernel import Refusal, chain, journal
from tallyboard.kernel.storage import Store, no_board
from tallyboard.kernel.stores import open_store
from tallyboard.policies import access
from tallyboard.transports.cli.invocation import Invocation


def refuse_an_agent(run: Invocation) -> None:
    """For what the operator changes outside the journal, where no policy could refuse it."""
    if run.shell is not None:
        raise Refusal("forbidden", "Only the operator may do that.")


@asynccontextmanager
async def opened_store(run: Invocation, right: access.Right) -> AsyncIterator[Store]:
    session = run.session()
    if right == "operate":
        refuse_an_agent(run)
    if session.token_sha256 is not None:
        what = click.get_current_context().info_name or ""
        async with run.open() as dispatcher:
            await dispatcher.kernel.peek(lambda ctx: access.require(ctx, right, what), session.authenticate)
    store = open_store(locate(run.location, run.place), create=False, clock=run.clock)
    try:
        with store.reading() as view:
            if not journal.exists(view):
                raise no_board(store.location)
            if journal.TEXTS.name not in view.tables():
                raise chain.damaged("The table of the events' texts is gone")
        yield store
    finally:
        await store.close()
