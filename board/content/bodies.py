"""Bodies on their way out of the board, in bounded memory."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tallyboard.board.content import decode
from tallyboard.kernel import Refusal, artifacts, journal
from tallyboard.kernel.artifacts import Artifact
from tallyboard.kernel.storage import Store, View
from tallyboard.projections.entries import queries
from tallyboard.projections.entries.queries import Version

_VERSIONS_AT_ONCE = 256


def read(store: Store, version: Version) -> Iterator[str]:
    """A damaged artifact raises after its last chunk, so read to the end before trusting any."""
    for piece in _pieces(store, version):
        yield from _text(store, piece)


def read_bytes(store: Store, version: Version) -> Iterator[bytes]:
    """A file exactly as it was saved. A body of several additions is UTF-8."""
    for piece in _pieces(store, version):
        text = _stored(store, piece)
        if text is None:
            raise Refusal(
                "not_found",
                f"{piece.uri}@{piece.version} was erased, so there is no exact body. Read it as text.",
            )
        if version.base == version.version and version.artifact is not None:
            yield from artifacts.load(store.artifacts, Artifact(version.artifact, text["sha256"]))
        else:
            yield from map(str.encode, _body(store, piece, text))


def window(store: Store, version: Version, start: int, chars: int) -> tuple[str, bool]:
    """Characters from `start`, and whether more follow. Only the additions that hold them are read."""
    found, position = "", 0
    for piece in _pieces(store, version):
        if len(found) > chars:
            break
        if position + piece.chars > start or not position:
            at = position
            for text in _text(store, piece):
                found += text[max(0, start - at) :][: max(0, chars + 1 - len(found))]
                at += len(text)
        position += piece.chars
    return found[:chars], len(found) > chars


def inline(view: View, version: Version, most_pieces: int = 20) -> str | None:
    """The start of a body, as far as it can be had without reading an artifact."""
    pieces = queries.versions(
        view, version.uri, version.base, min(version.version, version.base + most_pieces)
    )
    texts = [None if piece.artifact else journal.words(view, piece.seq, "body") for piece in pieces]
    return "".join(text or "" for text in texts[: (*texts, None).index(None)]) or None


def _pieces(store: Store, version: Version) -> Iterator[Version]:
    for first in range(version.base, version.version + 1, _VERSIONS_AT_ONCE):
        with store.reading() as view:
            found = queries.versions(
                view, version.uri, first, min(version.version, first + _VERSIONS_AT_ONCE - 1)
            )
        yield from found


def _stored(store: Store, piece: Version) -> Mapping[str, Any] | None:
    with store.reading() as view:
        return journal.text(view, piece.seq)


def _text(store: Store, piece: Version) -> Iterable[str]:
    text = _stored(store, piece)
    return [journal.ERASED] if text is None else _body(store, piece, text)


def _body(store: Store, piece: Version, text: Mapping[str, Any]) -> Iterator[str]:
    if piece.artifact is None:
        yield text.get("body", "")
    else:
        chunks = artifacts.load(store.artifacts, Artifact(piece.artifact, text["sha256"]))
        # A body that was sent as text keeps even a leading byte-order mark.
        yield from (
            decode.decoded(chunks, piece.encoding or "utf-8")
            if piece.from_file
            else [b"".join(chunks).decode()]
        )
