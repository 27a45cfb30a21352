"""`rebuild`. It goes to the store, since the projections may be damaged."""

from tallyboard.board.wiring import catalog
from tallyboard.kernel import erasure
from tallyboard.kernel.clock import system_clock
from tallyboard.kernel.kernel import Kernel
from tallyboard.kernel.stores import errors
from tallyboard.transports.cli import output
from tallyboard.transports.cli.invocation import Invocation, command
from tallyboard.transports.cli.store import opened_store


@command()
async def rebuild(run: Invocation) -> None:
    """Drop every projection and build it again from the journal."""
    async with opened_store(run, "operate", copy_will_do=False) as store:
        kernel = Kernel(store, catalog(), run.clock or system_clock)
        try:
            with output.progress_bar("Rebuilding projections") as progress:
                head = kernel.rebuild(progress)
            with errors.after("The projections were rebuilt, but the files were not tidied."):
                erasure.finish(store)
                erasure.sweep(store)
        finally:
            await kernel.close()
    run.show(
        {"ok": True, "events": head.seq, "cursor": head.cursor},
        f"Rebuilt from {head.seq} events, head {head.cursor}",
    )


COMMANDS = (rebuild,)
