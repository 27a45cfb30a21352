"""The duty of syncing mail with other boards."""

from tallyboard.board.dispatch.dispatcher import Dispatcher
from tallyboard.board.peers import background
from tallyboard.fleet.duty import Context


async def duty(context: Context) -> None:
    # A board behind a server is synced by that. `land` only does what is due.
    if isinstance(context.board, Dispatcher) and not context.finishing.is_set():
        await background.run(context.board.kernel, context.display.say, context.finishing)
