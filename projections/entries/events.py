"""What can happen to an entry."""

from collections.abc import Iterable
from typing import Literal, NotRequired, TypedDict

from tallyboard.kernel import EventType, listing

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


def addresses(versions: Iterable[tuple[str, int]]) -> str:
    return listing(f"{uri}@{version}" for uri, version in versions)


def _describe_write(data: Written) -> str:
    verb = "appended" if data["base"] < data["version"] else "stored" if data.get("from_file") else "wrote"
    size = f" (tokens {data['tokens']})" if data["tokens"] else ""
    return f"{verb} {data['uri']}@{data['version']}{size}"


WRITTEN = EventType[Written]("entry.written", describe=_describe_write)
LINKED = EventType[Linked](
    "entry.linked",
    describe=lambda d: f"linked {d['src']}@{d['src_version']} {d['rel']} {d['dst']}@{d['dst_version']}",
)
HANDED_OVER = EventType[HandedOver](
    "entry.handed_over",
    wakes=False,
    guarded=False,
    describe=lambda d: f"was handed {addresses(d['versions'])} for task {d['task']}",
)

BINARY = "binary"


def about(uri: str) -> str:
    return f"entry:{uri}"
