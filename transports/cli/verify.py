"""`verify`. Signatures are slow to import, so that happens only where there is a checkpoint."""

import os
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from tallyboard.board.user_state.saved_heads import SavedHead
from tallyboard.board.wiring import catalog
from tallyboard.kernel import Refusal, limits
from tallyboard.kernel.audit import proof
from tallyboard.kernel.audit.check import Anchor
from tallyboard.kernel.audit.checkpoint import Checkpoint, Checkpoints
from tallyboard.kernel.audit.verify import Verified, verify_board, verify_export
from tallyboard.transports.cli import files, output
from tallyboard.transports.cli.invocation import Invocation, command, opened_store

if TYPE_CHECKING:
    from tallyboard.kernel.audit.signed_note import Verifier

# A note ends with the last of its signature lines.
_NOTE = re.compile(r"(?:(?!— ).*\n)*(?:— .*\n)+|(?:.*\n)+")
_ACCEPTED = "That is now the saved head. The earlier one, the evidence of any loss, is dropped."

against_option = click.option(
    "--against", metavar="CURSOR", help="Fail unless this saved cursor is in the journal."
)


def report(run: Invocation, found: Verified, sentence: str, **more: Any) -> None:
    reply = {"ok": True, **found._asdict(), **more}
    run.show(reply, f"{sentence}: {found.events} events, head {found.cursor}")


def _small_file(path: str) -> str:
    """Without what git, editors and shells do to a file: another encoding, CRLF, a last newline."""
    with files.reading(path) as file:
        data = file.read(limits.EXPORT_LINE_BYTES + 1)
    if len(data) > limits.EXPORT_LINE_BYTES:
        raise Refusal(
            "too_large",
            f"{path} is too large for checkpoints, a key or a proof. Check its name, or split it.",
        )
    return files.text(data).replace("\r\n", "\n").strip() + "\n"


def read_checkpoint(path: str, keys: "Sequence[Verifier] | None") -> Checkpoint:
    """Without `keys`, its signature is not checked."""
    return _parsed(_small_file(path), path, keys)


def _read_checkpoints(path: str, keys: "Sequence[Verifier]") -> list[Checkpoint]:
    """All that are in a file, or in a folder's files. Nothing is passed over, and none at all is a fault."""
    if path != "-" and os.path.isdir(path):
        names = sorted(name for name in os.listdir(path) if not name.startswith("."))
        if not names:
            raise Refusal("invalid", f"{path} holds no checkpoints. Put them there, or check its name.")
        return [one for name in names for one in _read_checkpoints(os.path.join(path, name), keys)]
    notes = _NOTE.findall(_small_file(path))
    return [
        _parsed(text.lstrip("\n"), f"Note {number} of {path}" if len(notes) > 1 else path, keys)
        for number, text in enumerate(notes, 1)
    ]


def _parsed(text: str, path: str, keys: "Sequence[Verifier] | None") -> Checkpoint:
    from tallyboard.kernel.audit import signed_note

    try:
        return Checkpoint.parse(
            signed_note.split(text)[0] if keys is None else signed_note.verified(text, keys, path)
        )
    except ValueError:
        raise Refusal(
            "invalid", f"{path} is not a signed checkpoint. Give what `tallyboard checkpoint` printed."
        ) from None


def _key(given: str) -> "Verifier":
    from tallyboard.kernel.audit.signed_note import Verifier

    key = Verifier.parse(given.strip())
    if key is None and (given == "-" or os.path.exists(given)):
        key = Verifier.parse(_small_file(given).strip())
    if key is None:
        # It is not repeated, in case it is a private key.
        raise Refusal(
            "invalid",
            "--key is neither a verifier key nor a file that holds one. "
            "Give what `tallyboard checkpoint --public-key` printed.",
        )
    return key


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
    On SQLite, --deep also checks the file's indexes and that the search index is sound, but does not compare
    that index with the texts. With --file it shows that the export replays, without plug-ins' events. A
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
    verifiers = [_key(key) for key in keys]
    signed = [one for path in notes for one in _read_checkpoints(path, verifiers)]
    if proof_file is not None:
        if len(signed) > 1:
            raise click.UsageError(f"--proof takes one checkpoint, and {notes[0]} holds {len(signed)}.")
        event = proof.check(_small_file(proof_file), signed[0])
        said = f"Verified: event {event.get('seq')} ({event.get('type')} by {event.get('actor')})"
        run.show({"ok": True, "event": event}, f"{said} is among the {signed[0].size} of {signed[0].origin}")
        return

    code = catalog() if deep else None
    anchors: list[Anchor] = [Checkpoints(signed)] if signed else []
    held: dict[str, Any] = {"cursor": against, "checkpoints": sorted(one.size for one in signed)}
    remarks: list[str] = []
    with output.progress_bar("Replaying") as progress:
        if file is not None:
            with files.reading(file) as stream:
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
