"""`verify`, `checkpoint` and `prove`. Signatures are slow to import, so only their users do."""

import sys
from typing import Any

import click

from tallyboard.board.user_state import saved_heads
from tallyboard.board.user_state.saved_heads import SavedHead
from tallyboard.board.wiring import catalog
from tallyboard.board.workspace import checkpoint_files, destination, input_files
from tallyboard.kernel.audit import proof
from tallyboard.kernel.audit.check import Anchor
from tallyboard.kernel.audit.checkpoint import Checkpoints, origin
from tallyboard.kernel.audit.verify import Verified, verify_board, verify_export
from tallyboard.transports.cli import output
from tallyboard.transports.cli.invocation import Invocation, command
from tallyboard.transports.cli.options import force_option
from tallyboard.transports.cli.store import opened_store

_ACCEPTED = "That is now the saved head. The earlier one, the evidence of any loss, is dropped."

against_option = click.option(
    "--against", metavar="CURSOR", help="Fail unless this saved cursor is in the journal."
)


def report(run: Invocation, found: Verified, sentence: str, **more: Any) -> None:
    reply = {"ok": True, **found._asdict(), **more}
    run.show(reply, f"{sentence}: {found.events} events, head {found.cursor}")


@command()
@click.option(
    "--file", metavar="EXPORT", help="Verify this export instead of the board; - for standard input."
)
@against_option
@click.option(
    "--checkpoint",
    "notes",
    metavar="FILE|FOLDER",
    multiple=True,
    help="Fail unless the journal extends every signed checkpoint in this; may be repeated.",
)
@click.option(
    "--key", "keys", metavar="KEY|FILE", multiple=True, help="Who may have signed it; may be repeated."
)
@click.option(
    "--proof",
    "proof_file",
    metavar="FILE",
    help="Check only this proof against the checkpoint. Needs no board.",
)
@click.option("--deep", is_flag=True, help="Also replay it, and compare the board's projections with that.")
@click.option("--accept", is_flag=True, help="Go on without what was lost. This drops the evidence.")
async def verify(
    run: Invocation,
    file: str | None,
    against: str | None,
    notes: tuple[str, ...],
    keys: tuple[str, ...],
    proof_file: str | None,
    deep: bool,
    accept: bool,
) -> None:
    """Check every hash, text and artifact, and the saved head, and name the first fault.

    \f
    On SQLite, --deep also checks the file's indexes. On both stores it checks that the search index has
    every text. With --file it shows that the export replays, without plug-ins' events. A
    checkpoint file may hold several checkpoints. Signatures by other keys, such as a witness's, are passed
    over.

    A process also saves the head that others wrote, every 10 s and as it exits. A board that has moved is
    held to its saved head. An export is not, and neither is a copy in another place while the board is still
    there, or a database under another URL. Running processes follow --accept without a restart. If the state
    folder cannot be written, no head is saved, and `verify` and `doctor` say so.
    """
    if bool(notes) != bool(keys):
        raise click.UsageError(
            "--checkpoint and --key go together. `checkpoint --public-key` prints the key."
        )
    if accept and file is not None:
        raise click.UsageError("--accept is for a board. An export has no saved head.")
    if proof_file is not None and (len(notes) != 1 or file or against or deep or accept):
        raise click.UsageError("--proof takes one --checkpoint, its --key, and nothing else.")
    if [file, proof_file, *notes, *keys].count("-") > 1:
        raise click.UsageError("Only one of the files can be standard input.")
    verifiers = [checkpoint_files.read_key(key) for key in keys]
    signed = [one for path in notes for one in checkpoint_files.read_all(path, verifiers)]
    if proof_file is not None:
        if len(signed) > 1:
            raise click.UsageError(f"--proof takes one checkpoint, and {notes[0]} holds {len(signed)}.")
        event = proof.check(checkpoint_files.read_text(proof_file), signed[0])
        said = f"Verified: event {event.get('seq')} ({event.get('type')} by {event.get('actor')})"
        run.show({"ok": True, "event": event}, f"{said} is among the {signed[0].size} of {signed[0].origin}")
        return

    code = catalog() if deep else None
    anchors: list[Anchor] = [Checkpoints(signed)] if signed else []
    held: dict[str, Any] = {"cursor": against, "checkpoints": sorted(one.size for one in signed)}
    remarks: list[str] = []
    with output.progress_bar("Replaying") as progress:
        if file is not None:
            with input_files.reading(file) as stream:
                found = verify_export(stream, against, code, progress, anchors)
        else:
            async with opened_store(run, "operate" if accept else "audit", copy_will_do=not deep) as store:
                head = SavedHead(store, accept=accept)
                found = verify_board(store, against, code, progress, [*anchors, head])
                head.keep()
            held["saved_head"] = head.saved and head.saved.cursor
            remarks = [remark for remark in (head.replaced, head.trouble) if remark]
    held = {name: value for name, value in held.items() if value}
    sentence = "Verified" + (", and equal to a replay" if file is None else ", and it replays") * deep
    report(run, found, sentence, against=held, remarks=remarks)
    if not run.as_json:
        output.line(_ACCEPTED if accept else _checked_against(held))
        for remark in remarks:
            output.warn(remark)


def _checked_against(held: dict[str, Any]) -> str:
    sizes = held.get("checkpoints", ())
    parts = [
        f"the {name.replace('_', ' ')} {held[name]}" for name in ("saved_head", "cursor") if name in held
    ]
    if len(sizes) == 1:
        parts.append(f"a signed checkpoint of {sizes[0]} events")
    elif sizes:
        parts.append(f"{len(sizes)} signed checkpoints of up to {sizes[-1]} events")
    if not parts:
        return "There was no earlier head to check against, so a cut or rewritten journal would pass."
    return f"Checked against {' and '.join(parts)}."


@command()
@click.option("--public-key", is_flag=True, help="Print the key that verifies this board's checkpoints.")
@click.option("--out", type=click.Path(dir_okay=False, allow_dash=True), help="Default: standard output.")
@force_option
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
            keep_head(head)
            latest = tree.latest()
            text = signing.sign(latest, key)
            reply = latest._asdict() | {"root": latest.root.hex(), "cursor": found.cursor, "note": text}
    if out not in (None, "-"):
        what = "this same key" if public_key else "an earlier checkpoint of this board"
        supersedes = checkpoint_files.is_same_key if public_key else checkpoint_files.is_later
        with destination.replacing(out, store.location, what, supersedes, force=force) as file:
            file.write(text.encode())
        run.show({"ok": True, **reply, "out": out}, f"Wrote {out}")
    else:
        # As bytes, since a note is UTF-8 in any locale.
        run.show({"ok": True, **reply}, lambda: sys.stdout.buffer.writelines([text.encode()]))


def keep_head(head: saved_heads.SavedHead) -> None:
    head.keep()
    for remark in filter(None, (head.replaced, head.trouble)):
        output.warn(remark)


@command()
@click.argument("seq", type=int)
@click.option("--checkpoint", "note", metavar="FILE", help="Prove it under this checkpoint, not the head.")
async def prove(run: Invocation, seq: int, note: str | None) -> None:
    """Print a proof that an event is in the journal, which reveals no other event."""
    within = None if note is None else checkpoint_files.read_one(note, None)
    async with opened_store(run, "audit") as store:
        with store.reading() as view:
            reply = proof.prove(view, seq, within).reply()

    def for_people() -> None:
        shown = {"event": f"{seq}, {reply['event']['type']} by {reply['event']['actor']}"}
        shown |= {name: reply[name] for name in ("hash", "origin", "index", "size", "root")}
        output.fields(shown | {f"path {step}": node for step, node in enumerate(reply["path"], 1)})

    run.show({"ok": True, **reply}, for_people)


COMMANDS = (verify, checkpoint, prove)
