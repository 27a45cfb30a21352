"""Reading the checkpoints, keys and proofs that a user names. Signatures are imported on demand."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tallyboard.board.workspace import destination, input_files
from tallyboard.kernel import Refusal, limits
from tallyboard.kernel.audit.checkpoint import Checkpoint

if TYPE_CHECKING:
    from tallyboard.kernel.audit.signed_note import Verifier

# A note ends with the last of its signature lines.
_NOTE = re.compile(r"(?:(?!— ).*\n)*(?:— .*\n)+|(?:.*\n)+")


def read_text(path: str) -> str:
    """Without what git, editors and shells do to a file: another encoding, CRLF, a last newline."""
    with input_files.reading(path) as file:
        data = file.read(limits.EXPORT_LINE_BYTES + 1)
    if len(data) > limits.EXPORT_LINE_BYTES:
        raise Refusal(
            "too_large",
            f"{path} is too large for checkpoints, a key or a proof. Check its name, or split it.",
        )
    return input_files.text(data).replace("\r\n", "\n").strip() + "\n"


def read_one(path: str, keys: "Sequence[Verifier] | None") -> Checkpoint:
    """Without `keys`, its signature is not checked."""
    return _parsed(read_text(path), path, keys)


def read_all(path: str, keys: "Sequence[Verifier]") -> list[Checkpoint]:
    """All that are in a file, or in a folder's files. Nothing is passed over, and none at all is a fault."""
    if path != "-" and os.path.isdir(path):
        names = sorted(name for name in os.listdir(path) if not name.startswith("."))
        if not names:
            raise Refusal("invalid", f"{path} holds no checkpoints. Put them there, or check its name.")
        return [one for name in names for one in read_all(os.path.join(path, name), keys)]
    notes = _NOTE.findall(read_text(path))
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


def read_key(given: str) -> "Verifier":
    from tallyboard.kernel.audit.signed_note import Verifier

    key = Verifier.parse(given.strip())
    if key is None and (given == "-" or os.path.exists(given)):
        key = Verifier.parse(read_text(given).strip())
    if key is None:
        # It is not repeated, in case it is a private key.
        raise Refusal(
            "invalid",
            "--key is neither a verifier key nor a file that holds one. "
            "Give what `tallyboard checkpoint --public-key` printed.",
        )
    return key


def is_same_key(old: Path, new: Path) -> bool:
    return destination.start(old).strip() == destination.start(new).strip()


def is_later(old: Path, new: Path) -> bool:
    try:
        before, now = (read_one(str(path), None) for path in (old, new))
    except Refusal:
        return False
    return before == now or (before.origin == now.origin and before.size < now.size)
