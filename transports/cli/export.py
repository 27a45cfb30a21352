"""`export`."""

import click

from tallyboard.board.workspace import destination
from tallyboard.board.workspace.locate import locate
from tallyboard.kernel.audit.export import export
from tallyboard.transports.cli import output
from tallyboard.transports.cli.invocation import Invocation, command
from tallyboard.transports.cli.options import force_option
from tallyboard.transports.cli.store import opened_store


@command("export")
@click.option("--out", type=click.Path(dir_okay=False, allow_dash=True), help="Default: standard output.")
@force_option
async def export_board(run: Invocation, out: str | None, force: bool) -> None:
    """Write the whole board as JSON Lines.

    \f
    Without --force, --out replaces only an export whose events the new one has too, since any other may be
    the only copy.
    """
    to_file = out not in (None, "-")
    board = locate(run.location, run.place)
    what = "an earlier export of this journal"
    with (
        destination.replacing(out or "", board, what, destination.is_later_export, force=force, private=True)
        if to_file
        else output.json_stream()
    ) as file:
        if run.is_remote:
            cursor = (await run.download("export", file))["cursor"]
        else:
            async with opened_store(run, "audit") as store:
                cursor = await export(store, file)
        file.flush()
    if not to_file:
        return
    run.show({"ok": True, "cursor": cursor, "out": out}, f"Exported the journal up to {cursor} to {out}")


COMMANDS = (export_board,)
