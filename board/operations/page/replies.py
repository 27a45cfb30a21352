"""The replies of the reads that serve the web page."""

from typing import Literal, NotRequired, Required

from typing_extensions import TypedDict

from tallyboard.board.operations.replies import EventRow
from tallyboard.board.operations.tasks.replies import TaskRow
from tallyboard.board.protocol.replies import BaseReply
from tallyboard.projections.tasks.browsing import Link
from tallyboard.projections.tasks.events import State


class Viewer(TypedDict):
    role: str
    rights: list[str]
    topics: str
    name: NotRequired[str]
    grant: NotRequired[str]
    # The tasks in review that it did itself, and so cannot approve.
    own_work: NotRequired[list[str]]


class OverviewReply(BaseReply):
    name: str
    seq: int
    now: int
    you: Viewer
    counts: dict[State, int]
    # By kind.
    needs: dict[str, int]
    entries: int


class HeldTask(TypedDict):
    id: str
    title: str
    expires_in_s: int
    ttl_s: int
    progress: NotRequired[str]


class AgentListRow(TypedDict, total=False):
    agent: Required[str]
    seen_at: Required[int]
    via: str
    grant: str
    record: str
    holds: list[HeldTask]
    hold_count: int
    paths: list[str]
    path_count: Required[int]
    waits_for: list[str]


class AgentListReply(BaseReply):
    total: int
    working: int
    agents: list[AgentListRow]


class BrowsedTask(TaskRow, total=False):
    last_holder: str


class TaskGroup(TypedDict):
    state: State
    total: int
    tasks: list[BrowsedTask]


class BrowseReply(BaseReply):
    groups: list[TaskGroup]
    parked: int
    partial: NotRequired[bool]


class GraphNode(TypedDict):
    id: str
    state: State
    title: str
    holder: NotRequired[str]
    unchanged: NotRequired[bool]
    more: NotRequired[int]


class GraphReply(BaseReply):
    tasks: list[GraphNode]
    edges: list[Link]
    full: bool
    edges_omitted: NotRequired[int]


class Span(TypedDict):
    agent: str
    id: str
    title: str
    fence: int
    start: int
    end: NotRequired[int]
    outcome: NotRequired[str]
    unchanged: NotRequired[bool]


Period = TypedDict("Period", {"from": int, "to": int})


class TimelineReply(BaseReply, Period):
    complete_from: NotRequired[int]
    spans: list[Span]


class LatestEventsReply(BaseReply):
    events: list[EventRow]
    before: NotRequired[int]


class VerificationReply(BaseReply, total=False):
    events: Required[int]
    state: Literal["damaged", "verified", "checking"]
    checked: int
    began_at: int
    fault: str
