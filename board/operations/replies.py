"""The replies of the other tools: paths, reviews, events, and those that draw on several features.

They stand apart from their code because the Python API names them, and importing an operation is slow.
An operation that has no method there declares its reply in its own module.
"""

from typing import Any, NotRequired, Required

from typing_extensions import TypedDict

from tallyboard.board.operations.entries.replies import EntryRow
from tallyboard.board.operations.mail.replies import MailReply, MessageRow
from tallyboard.board.operations.tasks.replies import Handover, ResultRow, TaskRow
from tallyboard.board.protocol.replies import BaseReply
from tallyboard.projections.tasks.events import State


class PathClaimRow(TypedDict, total=False):
    path: Required[str]
    agent: str
    shared: bool
    expires_in_s: int
    reason: str
    host: str
    branch: str


class PathWaiterRow(TypedDict):
    agent: str
    paths: list[str]
    shared: NotRequired[bool]
    reason: NotRequired[str]


class ClaimPathsReply(BaseReply):
    expires_in_s: int
    fence: int
    confirm: NotRequired[str]


class ReleasePathsReply(BaseReply):
    released: int
    not_held: NotRequired[list[str]]
    held_with_task: NotRequired[list[str]]


class ReviewReply(BaseReply, total=False):
    status: Required[str]
    state: str
    version: int
    fence: int
    trust: int
    note: str
    evidence: list[str]
    newer: list[str]
    not_entries: list[str]


class EventRow(TypedDict, total=False):
    seq: Required[int]
    type: Required[str]
    actor: Required[str]
    at: int
    about: str
    topic: str
    by: str
    via: str
    data: dict[str, Any]
    text: dict[str, Any]
    erased: bool


class EventsReply(BaseReply):
    events: list[EventRow]
    more: bool


class AgentRow(TypedDict, total=False):
    agent: Required[str]
    state: Required[str]
    seen_s: Required[int]
    host: str
    grant: str
    record: str
    holds: list[str]
    paths: list[str]
    expires_in_s: int


class StatusReply(Handover, total=False):
    counts: dict[State, int]
    health: dict[str, int]
    tasks: list[TaskRow]
    task: TaskRow
    agents: list[AgentRow]
    paths: list[PathClaimRow]
    queue: list[PathWaiterRow]


class JoinReply(BaseReply, total=False):
    counts: Required[dict[State, int]]
    entries: int
    begin: str
    not_shown: dict[str, int]
    state: list[EntryRow]
    goal: str
    claims: list[TaskRow]
    paths: list[PathClaimRow]
    messages: list[MessageRow]
    to_review: list[TaskRow]
    in_flight: list[TaskRow]
    ready: list[TaskRow]
    failed: list[TaskRow]
    parked: list[TaskRow]
    decisions: list[EntryRow]
    results: list[ResultRow]


class WaitReply(MailReply, total=False):
    reason: Required[str]
    id: str
    title: str
    fence: int
    tasks: list[ResultRow]
    counts: dict[State, int]
    events: list[EventRow]
    more: bool
    drained: bool
    unfinished: int
    stuck: list[TaskRow]
    to_review: list[TaskRow]
