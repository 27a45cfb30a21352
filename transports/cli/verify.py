"""`verify`."""

import click

from tallyboard.board.wiring import catalog
from tallyboard.kernel.audit.verify import Verified, verify_board, verify_export
from tallyboard.transports.cli import files, output
from tallyboard.transports.cli.invocation import Invocation, command
from tallyboard.transports.cli.stored import opened_store

against_option = click.option(
    "--against", metavar="CURSOR", help="Fail unless this saved cursor is in the journal."
)


def report(run: Invocation, found: Verified, sentence: str) -> None:
    run.show({"ok": True, **found._asdict()}, f"{sentence}: {found.events} events, head {found.cursor}")


@command()
@click.option(
    "--file", metavar="EXPORT", help="Verify this export instead of the board; - for standard input."
)
@against_option
@click.option("--deep", is_flag=True, help="Also replay it, and compare the board's projections with that.")
async def verify(run: Invocation, file: str | None, against: str | None, deep: bool) -> None:
    """Check every hash, text and artifact, and name the first fault."""
    code = catalog() if deep else None
    with output.progress_bar("Replaying") as progress:
        if file is not None:
            with files.reading(file) as stream:
                found = verify_export(stream, against, code, progress)
        else:
            async with opened_store(run, "audit") as store:
                found = verify_board(store, against, code, progress)
    report(run, found, "Verified, and equal to a replay" if deep and file is None else "Verified")
