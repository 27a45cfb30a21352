"""The replies of tools that have no folder of their own. The Python API names them without loading those."""

from typing import Any, NotRequired, Required

from typing_extensions import TypedDict

from tallyboard.board.operations.entries.replies import EntryRow
from tallyboard.board.operations.mail.replies import MailReply, MessageRow
from tallyboard.board.operations.spend.replies import SpendRow
from tallyboard.board.operations.tasks.replies import Handover, ResultRow, TaskRow
from tallyboard.board.protocol.replies import BaseReply
from tallyboard.projections.tasks.events import State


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


class AgentsView(BaseReply, total=False):
    agents: list[AgentRow]
    # How to address the agents of each other board.
    peers: list[str]


class PathClaimRow(TypedDict, total=False):
    path: Required[str]
    agent: str
    shared: bool
    expires_in_s: int
    reason: str
    host: str
    branch: str


class PathWaiterRow(TypedDict):
    # As its refusal told it: 1, and one more for each waiter that must be served first.
    place: int
    agent: str
    paths: list[str]
    more_paths: NotRequired[int]
    behind: NotRequired[list[str]]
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


class PathsView(BaseReply, total=False):
    paths: list[PathClaimRow]
    queue: list[PathWaiterRow]


class TasksView(Handover, total=False):
    counts: dict[State, int]
    health: dict[str, int]
    needs_person: dict[str, int]
    tasks: list[TaskRow]
    task: TaskRow
    spend: list[SpendRow]


class StatusReply(TasksView, AgentsView, PathsView):
    """The fields of the view that was asked for."""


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
    landing: list[TaskRow]
    ready: list[TaskRow]
    failed: list[TaskRow]
    parked: list[TaskRow]
    decisions: list[EntryRow]
    results: list[ResultRow]


class EventRow(TypedDict, total=False):
    seq: Required[int]
    type: Required[str]
    actor: Required[str]
    at: int
    about: str
    topic: str
    by: str
    via: str
    what: str
    data: dict[str, Any]
    text: dict[str, Any]
    erased: bool


class EventsReply(BaseReply):
    events: list[EventRow]
    more: bool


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
    landing: list[TaskRow]


class ReviewReply(BaseReply, total=False):
    status: Required[str]
    state: str
    version: int
    fence: int
    # What was judged, where the task's work lands.
    commit: str
    trust: int
    note: str
    evidence: list[str]
    newer: list[str]
    not_entries: list[str]
