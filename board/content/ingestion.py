"""A file on its way into the board, in bounded memory."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from tallyboard.board.content import decode, digest
from tallyboard.board.render import tokens
from tallyboard.board.workspace import board_copies, freshness
from tallyboard.board.workspace.locate import Place
from tallyboard.board.workspace.sources import open_source
from tallyboard.kernel import Scope, artifacts, limits
from tallyboard.kernel.storage import Store
from tallyboard.policies.entries import Content
from tallyboard.policies.inspection import Check
from tallyboard.projections.entries.events import BINARY

# Past this much, a file's tokens are estimated from a sample of each chunk.
_COUNTED_BYTES = 2 * limits.MIB
_SAMPLE_CHARS = 4096


class FileRules(NamedTuple):
    """What the board's rules say about a caller's files."""

    allowed: Sequence[str]
    checks: Sequence[Check]
    # What the caller may see, unless it could open the board's files anyway.
    scope: Scope | None


def ingest(store: Store, path: str, place: Place, rules: FileRules, saved: list[str]) -> tuple[Content, str]:
    """Copy a file into the artifact store. Gives its measures and a digest, both taken from the copy."""
    size = 0

    def counted(chunks: Iterator[bytes]) -> Iterator[bytes]:
        nonlocal size
        for chunk in chunks:
            size += len(chunk)
            yield chunk

    with open_source(path, place, rules.allowed, store.location) as source:
        artifact = artifacts.save(store.artifacts, counted(source.chunks()))
    saved.append(artifact.id)
    chunks = partial(_just_saved, store, artifact.id)
    encoding = decode.detect(chunks)
    if rules.scope is not None:
        board_copies.refuse_copy(source.path, chunks, encoding)
        with store.reading() as view:
            board_copies.refuse_hidden_body(view, rules.scope, source.path, size, artifact.sha256)
    for check in rules.checks:
        check(lambda: decode.decoded(chunks(), encoding or "latin-1"))
    chars = count = 0
    for text in decode.decoded(chunks(), encoding) if encoding else ():
        sample = text if size <= _COUNTED_BYTES else text[:_SAMPLE_CHARS]
        chars, count = chars + len(text), count + tokens.count(sample) * len(text) // max(1, len(sample))
    content = Content(
        text={"sha256": artifact.sha256, "file": source.path} | freshness.facts(source),
        bytes=size,
        chars=chars,
        tokens=count,
        artifact=artifact.id,
        encoding=None if encoding == "utf-8" else encoding or BINARY,
        from_file=True,
    )
    return content, digest.describe(source.path, size, chunks, encoding)


def _just_saved(store: Store, artifact: str) -> Iterator[bytes]:
    try:
        yield from store.artifacts.get(artifact)
    except FileNotFoundError:
        raise artifacts.Swept from None
