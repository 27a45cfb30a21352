"""`checkpoint`, `prove` and `backup`."""

import os
import sys
import time
from pathlib import Path

import click

from tallyboard.board.user_state import backup_erasure, folders, manual_backups, saved_heads, state_files
from tallyboard.board.wiring import catalog
from tallyboard.kernel import Refusal
from tallyboard.kernel.audit import proof
from tallyboard.kernel.audit.checkpoint import Checkpoints, origin
from tallyboard.kernel.audit.verify import verify_board
from tallyboard.kernel.clock import system_clock
from tallyboard.transports.cli import destination, output
from tallyboard.transports.cli.invocation import Invocation, command, opened_store
from tallyboard.transports.cli.verify import read_checkpoint, report, verify


@command()
@click.option("--public-key", is_flag=True, help="Print the key that verifies this board's checkpoints.")
@click.option("--out", type=click.Path(dir_okay=False, allow_dash=True), help="Default: standard output.")
@destination.force_option
async def checkpoint(run: Invocation, public_key: bool, out: str | None, force: bool) -> None:
    """Verify the journal, and print a signed note of its size and Merkle root.

    \f
    One key signs for all your boards, and is refused if other users can read it. The rule of one root for
    each size also binds copies, and outlasts `verify --accept`. Without --force, --out replaces only an
    earlier checkpoint of this board, or the same key. With a token, `checkpoint`, `prove` and `backup` need
    the auditor's or operator's role.
    """
    from tallyboard.board.user_state import signing
    from tallyboard.kernel.audit import signed_note

    async with opened_store(run, "audit") as store:
        key = signing.key()
        if public_key:
            with store.reading() as view:
                name = origin(saved_heads.board_id(view))
            text = f"{signed_note.Verifier.of(name, key)}\n"
            reply: dict[str, object] = {"key": text.strip()}
        else:
            head, tree = saved_heads.SavedHead(store), Checkpoints()
            found = verify_board(store, anchors=(head, tree))
            _keep(head)
            latest = tree.latest()
            text = signing.sign(latest, key)
            reply = latest._asdict() | {"root": latest.root.hex(), "cursor": found.cursor, "note": text}
    if out not in (None, "-"):
        what = "this same key" if public_key else "an earlier checkpoint of this board"
        supersedes = _is_same_key if public_key else _is_later
        with destination.replacing(out, store.location, what, supersedes, force=force) as file:
            file.write(text.encode())
        run.show({"ok": True, **reply, "out": out}, f"Wrote {out}")
    else:
        # As bytes, since a note is UTF-8 in any locale.
        run.show({"ok": True, **reply}, lambda: sys.stdout.buffer.writelines([text.encode()]))


def _is_same_key(old: Path, new: Path) -> bool:
    return destination.start(old).strip() == destination.start(new).strip()


def _is_later(old: Path, new: Path) -> bool:
    try:
        before, now = (read_checkpoint(str(path), None) for path in (old, new))
    except Refusal:
        return False
    return before == now or (before.origin == now.origin and before.size < now.size)


def _keep(head: saved_heads.SavedHead) -> None:
    head.keep()
    for remark in filter(None, (head.replaced, head.trouble)):
        output.warn(remark)


@command()
@click.argument("seq", type=int)
@click.option("--checkpoint", "note", metavar="FILE", help="Prove it under this checkpoint, not the head.")
async def prove(run: Invocation, seq: int, note: str | None) -> None:
    """Print a proof that an event is in the journal, which reveals no other event."""
    within = None if note is None else read_checkpoint(note, None)
    async with opened_store(run, "audit") as store:
        with store.reading() as view:
            reply = proof.prove(view, seq, within).reply()

    def for_people() -> None:
        shown = {"event": f"{seq}, {reply['event']['type']} by {reply['event']['actor']}"}
        shown |= {name: reply[name] for name in ("hash", "origin", "index", "size", "root")}
        output.fields(shown | {f"path {step}": node for step, node in enumerate(reply["path"], 1)})

    run.show({"ok": True, **reply}, for_people)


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
    from tallyboard.kernel.audit.backup import backup as copy

    if folder and out:
        raise click.UsageError("Give FOLDER or --out, not both.")
    given, now_ms = folder or out, (run.clock or system_clock)()
    if given and (given == "-" or "://" in given):
        raise Refusal("invalid", "A backup is a folder. For a stream or a database, use `tallyboard export`.")
    async with opened_store(run, "audit") as store:
        path = Path(os.path.realpath(os.path.expanduser(given or _dated(store.location, now_ms))))
        head = saved_heads.SavedHead(store)
        with backup_erasure.tracking(store, path), output.progress_bar("Copying") as progress:
            found = await copy(store, path, catalog(), [head], progress)
    _keep(head)
    try:
        manual_backups.record(
            store.location, manual_backups.Backup(head.board, now_ms, found.cursor, str(path))
        )
    except (OSError, RuntimeError) as error:
        output.warn(f"The backup is whole, but `doctor` will not know of it: {error}.")
    report(run, found, f"Backed up to {path}", out=str(path))


def _dated(location: str, now_ms: int) -> Path:
    stamp = time.strftime("%Y%m%dT%H%M%S", time.gmtime(now_ms // 1000))
    return folders.state() / "backups" / state_files.key(location)[:8] / f"{stamp}.{now_ms % 1000:03}Z"


COMMANDS = (verify, checkpoint, prove, backup)
