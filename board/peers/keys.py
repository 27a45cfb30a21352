"""A board's public key, as people pass it on."""

import base64
import hashlib
import re

from tallyboard.kernel import Refusal

PATTERN = "peer1[a-z2-7]{56}"

_PREFIX = "peer1"
_KEY_BYTES = 32


def spell(public: bytes) -> str:
    """One word, with a checksum against a slip in copying."""
    return _PREFIX + base64.b32encode(public + hashlib.sha256(public).digest()[:3]).decode().lower()


def public_bytes(key: str) -> bytes:
    return base64.b32decode(key.removeprefix(_PREFIX).upper())[:_KEY_BYTES]


def parse(text: str) -> str:
    # A chat or a mail program may have wrapped it.
    key = "".join(text.split()).lower()
    if not (re.fullmatch(PATTERN, key) and spell(public_bytes(key)) == key):
        raise Refusal(
            "invalid", "That is not a board's key. Copy all that `tallyboard peer key` prints there."
        )
    return key
