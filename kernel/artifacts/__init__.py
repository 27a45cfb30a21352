"""Bodies too large for an event's text: a random id in the event's data, the SHA-256 in its text."""

import hashlib
import re
import secrets
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tallyboard.kernel import chain
from tallyboard.kernel.refusal import Refusal
from tallyboard.kernel.storage import Artifacts

ID = re.compile(r"[0-9a-f]{32}")


class Artifact(NamedTuple):
    """A large body in the artifact store."""

    id: str
    sha256: str


class Swept(Refusal):
    """An artifact was deleted before its event could be written."""

    def __init__(self) -> None:
        super().__init__("busy", "The board cleaned its files while this body was being stored. Try again.")


def save(store: Artifacts, chunks: Iterable[bytes]) -> Artifact:
    artifact, digest = secrets.token_hex(16), hashlib.sha256()

    def hashed() -> Iterator[bytes]:
        for chunk in chunks:
            digest.update(chunk)
            yield chunk

    store.put(artifact, hashed())
    return Artifact(artifact, digest.hexdigest())


def load(store: Artifacts, artifact: Artifact) -> Iterator[bytes]:
    """An artifact's bytes. Its hash is checked after the last chunk, so trust none before that."""
    digest = hashlib.sha256()
    try:
        for chunk in store.get(artifact.id):
            digest.update(chunk)
            yield chunk
    except FileNotFoundError:
        raise chain.damaged(f"Artifact {artifact.id} is missing") from None
    if digest.hexdigest() != artifact.sha256:
        raise chain.damaged(f"Artifact {artifact.id} does not match its hash")
