"""What can happen to an entry."""

from typing import Literal, NotRequired, TypedDict

from tallyboard.kernel import EventType

Relation = Literal["derived_from", "depends_on", "contradicts", "supersedes", "refines", "cites", "part_of"]


class Written(TypedDict):
    """Its text has `digest`, `body` or the artifact's `sha256`, and any `file` and `sources`.

    The sizes are those of what this version adds.
    """

    uri: str
    version: int
    # The version that the body begins with. Those after it were appended.
    base: int
    bytes: int
    chars: int
    tokens: int
    keeps_digest: NotRequired[bool]
    artifact: NotRequired[str]
    # Of an artifact that is not UTF-8; "binary" if it is no text at all.
    encoding: NotRequired[str]
    # A file is stored as it was saved, with any byte-order mark.
    from_file: NotRequired[bool]


class Linked(TypedDict):
    src: str
    src_version: int
    rel: Relation
    dst: str
    dst_version: int


class HandedOver(TypedDict):
    task: str
    fence: int
    versions: list[tuple[str, int]]


WRITTEN = EventType[Written]("entry.written")
LINKED = EventType[Linked]("entry.linked")
HANDED_OVER = EventType[HandedOver]("entry.handed_over", wakes=False, guarded=False)

BINARY = "binary"


def about(uri: str) -> str:
    return f"entry:{uri}"
