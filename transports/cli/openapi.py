"""`openapi`."""

import json
from typing import TYPE_CHECKING, cast

import click

from tallyboard.board.dispatch.dispatcher import Dispatcher
from tallyboard.board.wiring import catalog
from tallyboard.kernel.registry import load_rules
from tallyboard.transports.cli import output
from tallyboard.transports.cli.invocation import Invocation, command

if TYPE_CHECKING:
    from tallyboard.board.remote.client import Remote


@command()
@click.option("--built-in", is_flag=True, help="Leave out plug-ins. This needs no board.")
async def openapi(run: Invocation, built_in: bool) -> None:
    """Print the OpenAPI document of the HTTP interface.

    It has the operations of the plug-ins that are on. A server has the same at /openapi.json.
    """
    from tallyboard.transports.http.openapi import document, of_board

    if built_in:
        found = document(load_rules(catalog()))
    else:
        async with run.open() as board:
            if isinstance(board, Dispatcher):
                found = await of_board(board)
            else:
                found = await cast("Remote", board).openapi(run.session())
    if run.as_json:
        output.json(found)
    else:
        click.echo(json.dumps(found, indent=2))


COMMANDS = (openapi,)
