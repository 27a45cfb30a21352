"""`backup` and `restore`."""

import os
from pathlib import Path

import click

from tallyboard.board.user_state import backup_restore, backups, saved_heads, state_files
from tallyboard.kernel import Refusal
from tallyboard.kernel.clock import system_clock
from tallyboard.transports.cli import output
from tallyboard.transports.cli.invocation import Invocation, command, refuse_an_agent
from tallyboard.transports.cli.store import opened_store
from tallyboard.transports.cli.verify import keep_head, report


@command()
@click.argument("folder", required=False, type=click.Path())
@click.option("--out", type=click.Path(), help="The same as FOLDER.")
async def backup(run: Invocation, folder: str | None, out: str | None) -> None:
    """Copy the board and its artifacts into a new FOLDER, while agents work.

    The copy is a board itself. By default it goes in your state folder.

    \f
    A killed backup leaves a hidden `.partial` folder beside its target, which goes when you next erase.

    An automatic backup starts 2 s after a change. A pause follows, of 30 s or ten times the backup's
    processor time, up to an hour. Each board keeps the newest, and the oldest from the hour, the day and the
    week before it. All boards together keep 400 backups and 4 GiB: the oldest go first, and a board's newest
    last. None is made of a damaged board, or if under 512 MiB would be left free; `doctor` says why.
    `TALLYBOARD_BACKUPS=off` must be set for each process that opens the board.
    """
    if folder and out:
        raise click.UsageError("Give FOLDER or --out, not both.")
    given, now_ms = folder or out, (run.clock or system_clock)()
    if given and (given == "-" or "://" in given):
        raise Refusal("invalid", "A backup is a folder. For a stream or a database, use `tallyboard export`.")
    async with opened_store(run, "audit") as store:
        wanted = given or backup_restore.default_folder(store.location, now_ms)
        path = Path(os.path.realpath(os.path.expanduser(wanted)))
        head = saved_heads.SavedHead(store)
        with output.progress_bar("Copying") as progress:
            found = await backup_restore.back_up(store, path, head, progress)
    keep_head(head)
    try:
        backups.record_manual(store.location, backups.Backup(head.board, now_ms, found.cursor, str(path)))
    except OSError as error:
        output.warn(f"The backup is whole, but `doctor` will not know of it: {error}.")
    report(run, found, f"Backed up to {path}", out=str(path))


@command()
@click.argument("backup", required=False, type=click.Path())
@click.option("--list", "listing", is_flag=True, help="Only list the automatic backups of all your boards.")
async def restore(run: Invocation, backup: str | None, listing: bool) -> None:
    """Put a backup in the board's place, by default the newest. What was there is set aside.

    \f
    The backup is verified as it is copied, and its head becomes the saved head. For a clone in a new folder,
    name the backup.
    """
    if listing:
        _list(run)
        return
    refuse_an_agent(run)
    if os.environ.get("TALLYBOARD_TOKEN"):
        raise Refusal("forbidden", "A lost board cannot check a token. Run this without TALLYBOARD_TOKEN.")
    with output.progress_bar("Copying") as progress:
        done = await backup_restore.restore(
            run.location, run.place, backup, run.clock or system_clock, progress
        )
    more = {
        "backup": done.backup,
        "set_aside": done.set_aside and str(done.set_aside),
        "remarks": done.remarks,
    }
    report(run, done.verified, f"Restored {done.location} from {done.backup}", **more)
    for remark in () if run.as_json else done.remarks:
        output.warn(remark)


def _list(run: Invocation) -> None:
    rows = [
        {
            "location": state_files.as_path(series.about().get("location")),
            "at": one.at,
            "events": one.events,
            "folder": one.folder,
        }
        for series in sorted(backups.every_series())
        for one in reversed(series.backups())
    ]

    def for_people() -> None:
        for row in rows:
            made = backups.stamp(int(str(row["at"])))
            output.line(f"{made}  {row['events']} events of {row['location']}")
            output.line(f"  {row['folder']}")
        if not rows:
            output.line("There are no automatic backups.")

    run.show({"ok": True, "backups": rows}, for_people)


COMMANDS = (backup, restore)
