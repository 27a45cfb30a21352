"""`export`, `erase`, `rebuild` and `state`. Most go to the store, which may be damaged."""

from collections.abc import Iterator
from pathlib import Path

import click

from tallyboard.board.wiring import catalog
from tallyboard.board.workspace.locate import locate
from tallyboard.kernel import erasure, limits
from tallyboard.kernel.audit.export import export as write_export
from tallyboard.kernel.clock import system_clock
from tallyboard.kernel.kernel import Kernel
from tallyboard.kernel.refusal import Refusal, quote
from tallyboard.kernel.stores import errors
from tallyboard.transports.cli import destination, options, output
from tallyboard.transports.cli.invocation import Invocation, command, opened_store


def _events(export: Path) -> Iterator[bytes]:
    """Each line without its text, which may have been erased since. Another file's lines match no event."""
    with export.open("rb") as file:
        while line := file.readline(limits.EXPORT_LINE_BYTES):
            if not line.startswith(b'{"artifact":'):
                event, _, rest = line.rpartition(b',"hash":"')
                yield event + rest[:64]


def _extends(old: Path, new: Path) -> bool:
    """An export of another board, or of a longer history, may be the only copy of it."""
    later = _events(new)
    return destination.start(old).startswith(b'{"event":') and all(
        event == next(later, None) for event in _events(old)
    )


@command()
@click.option("--out", type=click.Path(dir_okay=False, allow_dash=True), help="Default: standard output.")
@destination.force_option
async def export(run: Invocation, out: str | None, force: bool) -> None:
    """Write the whole board as JSON Lines.

    \f
    Without --force, --out replaces only an export whose events the new one has too, since any other may be
    the only copy.
    """
    to_file = out not in (None, "-")
    board = locate(run.location, run.place)
    what = "an earlier export of this journal"
    with (
        destination.replacing(out or "", board, what, _extends, force=force, private=True)
        if to_file
        else output.json_stream()
    ) as file:
        if run.is_remote:
            cursor = (await run.download("export", file))["cursor"]
        else:
            async with opened_store(run, "audit") as store:
                cursor = await write_export(store, file)
        file.flush()
    if not to_file:
        return
    run.show({"ok": True, "cursor": cursor, "out": out}, f"Exported the journal up to {cursor} to {out}")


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


@command()
@options.at_option
async def state(run: Invocation, at: str | None) -> None:
    """Print the whole board as canonical JSON: the same bytes for the same journal.

    \f
    Here --at shows only what the journal said by then. Other commands show a claim that had run out as ended,
    even if nobody looked until later. In every command:

    - A time without a fraction includes its whole second. If the clock was set back, a time that came twice
      gives either occurrence, so use a position.
    - A search of the past covers that moment's newest 2 MiB and 2,048 entries, and counts the rest in
      `unsearched`. It reads 4 MiB more of large bodies, and counts those it did not finish in
      `partly_searched`.
    - A board has at most 20 snapshots, each no larger than its projections, and a look replays at most an
      eighth of the journal from one. Snapshots hold no free text, are ignored if the journal differs, and go
      after 30 days without use.
    """
    with output.json_stream() as out:
        reply = await run.download("state", out, at=at)
    if "at" in reply:
        output.warn(options.as_of(reply["at"]["seq"], reply["at"]["time"]))


@command()
@click.argument("targets", metavar="URI|SEQ...", nargs=-1, required=True)
@click.option("--reason", required=True, help="Why, for the auditor.")
async def erase(run: Invocation, targets: tuple[str, ...], reason: str) -> None:
    """Remove an entry's every version, or an event's text, from all files. The chain still verifies."""
    seqs, uris = ([target for target in targets if target.isdecimal() == is_seq] for is_seq in (True, False))
    if strays := [uri for uri in uris if "/" not in uri]:
        raise Refusal(
            "invalid",
            f"{quote(strays[0])} is neither an entry's address nor an event's position. "
            "`tallyboard why` shows the positions of a task's events, and message m38 is event 38.",
        )
    reply = await run.ask("erase", seqs=seqs, uris=uris, reason=reason)

    def for_people() -> None:
        output.line(
            "Erased. Backups that you made, boards set aside, exports and worklogs may still hold it. "
            "If it was a secret, rotate it."
        )
        output.line("These are part of the hashed events, and stay:")
        for field, values in reply["kept"].items():
            for value in values:
                output.line(f"  {field}: {value}")

    run.show(reply, for_people)


COMMANDS = (erase, export, rebuild, state)
