"""The user's key for signing checkpoints. It is kept with their settings, never with a board."""

import os
import shlex
from contextlib import suppress
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from tallyboard.board.user_state import files, folders, state_files
from tallyboard.kernel import Refusal
from tallyboard.kernel.audit import signed_note
from tallyboard.kernel.audit.checkpoint import Checkpoint


def key_path() -> Path:
    return folders.config() / "signing-key.pem"


def key(path: Path | None = None) -> Ed25519PrivateKey:
    """Made on first need. `path` is for a key other than that for checkpoints."""
    path = path or key_path()
    if not os.path.lexists(path):
        _make(path)
    if path.stat().st_mode & 0o077:
        raise Refusal(
            "forbidden",
            f"Other users can get at the signing key. Run `chmod 600 {shlex.quote(str(path))}`, "
            "or move it away to have a new one made.",
        )
    with suppress(ValueError, TypeError, UnsupportedAlgorithm):
        found = serialization.load_pem_private_key(path.read_bytes(), None)
        if isinstance(found, Ed25519PrivateKey):
            return found
    raise Refusal(
        "invalid",
        f"{path} is not an Ed25519 private key in PEM without a passphrase. "
        "Restore it, or move it away to have a new one made.",
    )


def sign(checkpoint: Checkpoint, signer: Ed25519PrivateKey) -> str:
    """The signed note. Two roots for one origin and size would prove that the signer had cheated."""
    # Beside the key, so that it lasts as long and covers every copy of the board.
    with state_files.changing("signed", checkpoint.origin, folders.config()) as roots:
        if roots.setdefault(str(checkpoint.size), checkpoint.root.hex()) != checkpoint.root.hex():
            raise Refusal(
                "conflict",
                f"You have already signed another history of {checkpoint.size} events for this board, so "
                "this is a restored board or a copy that has gone its own way. Sign once it has more events.",
            )
    return signed_note.sign(str(checkpoint), checkpoint.origin, signer)


def _make(path: Path) -> None:
    pem = Ed25519PrivateKey.generate().private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    # Of two processes that start together, both use the first one's key.
    with suppress(FileExistsError), files.atomic_write(path, overwrite=False) as file:
        file.write(pem)
