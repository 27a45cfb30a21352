"""Signed notes with Ed25519 keys, as c2sp.org/signed-note has them."""

import base64
import hashlib
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from tallyboard.kernel.refusal import Refusal, listing

_ED25519 = b"\x01"
_ID_BYTES = 4
_KEY = re.compile(r"([^\s+]+)\+[0-9a-f]{8}\+([A-Za-z0-9+/]{44})")
_SIGNATURE = re.compile(r"— ([^\s+]+) ([A-Za-z0-9+/]+={0,2})")
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f]")


class Verifier(NamedTuple):
    """A public key, and the name that it signs under."""

    name: str
    public: bytes

    @classmethod
    def of(cls, name: str, key: Ed25519PrivateKey) -> "Verifier":
        return cls(name, key.public_key().public_bytes_raw())

    @classmethod
    def parse(cls, text: str) -> "Verifier | None":
        match = _KEY.fullmatch(text)
        verifier = cls(match[1], base64.b64decode(match[2])[1:]) if match else None
        # That also checks the key's id and its algorithm.
        return verifier if str(verifier) == text else None

    @property
    def id(self) -> bytes:
        named = self.name.encode(errors="replace") + b"\n" + _ED25519 + self.public
        return hashlib.sha256(named).digest()[:_ID_BYTES]

    def __str__(self) -> str:
        return f"{self.name}+{self.id.hex()}+{base64.b64encode(_ED25519 + self.public).decode()}"


def sign(text: str, name: str, key: Ed25519PrivateKey) -> str:
    signature = Verifier.of(name, key).id + key.sign(text.encode())
    return f"{text}\n— {name} {base64.b64encode(signature).decode()}\n"


def split(note: str) -> tuple[str, list[tuple[str, bytes]]]:
    """A note's text, unchecked, and its signatures by name. Raises ValueError if it is no note."""
    text, blank, rest = note.rpartition("\n\n")
    lines = [match for line in rest.split("\n")[:-1] if (match := _SIGNATURE.fullmatch(line))]
    if (
        not (blank and lines and rest.endswith("\n"))
        or len(lines) < rest.count("\n")
        or _CONTROL.search(note)
    ):
        raise ValueError("not a signed note")
    return text + "\n", [(line[1], base64.b64decode(line[2], validate=True)) for line in lines]


def verified(note: str, verifiers: Sequence[Verifier], source: str) -> str:
    """The text, provided that one of the keys signed it. Signatures by other keys are passed over."""
    text, signatures = split(note)
    known = {(verifier.name, verifier.id): verifier for verifier in verifiers}
    checks = [
        _holds(known[name, signed[:_ID_BYTES]], signed[_ID_BYTES:], text)
        for name, signed in signatures
        if (name, signed[:_ID_BYTES]) in known
    ]
    if not checks:
        signers = listing(f"{name[:200]}+{signed[:_ID_BYTES].hex()}" for name, signed in signatures)
        raise Refusal(
            "damaged",
            f"{source} is not signed by the key given, but by {signers}. "
            "Check that --key is the one for this board; if it is, do not trust the file.",
        )
    if not all(checks):
        raise Refusal(
            "damaged", f"The signature of {source} is wrong: the file was changed. Use an untouched copy."
        )
    return text


def _holds(verifier: Verifier, signature: bytes, text: str) -> bool:
    with suppress(InvalidSignature):
        Ed25519PublicKey.from_public_bytes(verifier.public).verify(signature, text.encode())
        return True
    return False
