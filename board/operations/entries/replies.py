"""The replies of the operations on entries."""

from typing import Any, NotRequired, Required

from typing_extensions import TypedDict

from tallyboard.board.protocol.replies import BaseReply
from tallyboard.projections.tasks.events import State


class ReviewRow(TypedDict, total=False):
    agent: Required[str]
    verdict: str
    reason: str
    evidence: list[str]


class EntryTrust(TypedDict, total=False):
    trust: int
    status: str
    successor: list[str]
    contradicts: list[str]
    record: str
    disputes: list[ReviewRow]
    doubted_sources: list[str]
    # How many of those are not named.
    more_doubted: int
    pinned: bool


class LineRow(TypedDict):
    line: int
    text: str


class EntryRow(EntryTrust, total=False):
    """One that could not be read has `error` and `message` instead of the rest."""

    uri: Required[str]
    version: int
    tokens: int
    erased: bool
    file_is: str
    snippet: str
    digest: str
    author: str
    age_s: int
    appended: bool
    latest: int
    file: str
    sources: list[str]
    links: list[str]
    linked_from: list[str]
    body: str
    binary: str
    # The text of the JSON, if it had to be cut.
    fields: dict[str, Any] | str
    missing: list[str]
    rows: list[dict[str, Any]]
    total: int
    lines: list[LineRow]
    matches: int
    reason: str
    error: str
    message: str


class EntriesReply(BaseReply, total=False):
    # How many logs a list leaves out, by their kind.
    not_shown: dict[str, int]
    entries: list[EntryRow]


class TaskHit(TypedDict, total=False):
    id: Required[str]
    state: Required[State]
    title: Required[str]
    # Of one release.
    outcome: str
    digest: str
    snippet: str


class SearchReply(EntriesReply, total=False):
    tasks: list[TaskHit]
    found: int
    found_tasks: int
    partial: bool
    unsearched: int
    unembedded: int
    partly_searched: int


class HistoryReply(BaseReply):
    uri: str
    versions: NotRequired[list[EntryRow]]


class UpdateReply(BaseReply):
    uri: str
    version: int
    digest: NotRequired[str]
    sources: NotRequired[list[str]]
    newer: NotRequired[list[str]]
    not_entries: NotRequired[list[str]]


class LinkReply(BaseReply):
    src: str
    dst: list[str]
    newer: NotRequired[list[str]]
