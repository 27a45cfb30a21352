"""The replies of the operations on landing."""

from typing import NotRequired, Required

from typing_extensions import TypedDict

from tallyboard.board.protocol.replies import BaseReply
from tallyboard.projections.landing.events import Failure


class TargetRow(TypedDict, total=False):
    target: Required[str]
    lander: str
    expires_in_s: int
    stopped: str
    detail: str
    # A landing that was begun and not finished.
    open_base: str
    open_commit: str
    open_tasks: list[str]


class QueueRow(TypedDict):
    id: str
    fence: int
    target: str
    title: str
    topic: str
    agent: str
    commit: str
    branch: NotRequired[str]


class WaitingRow(QueueRow, total=False):
    base: str
    paths: list[str]
    needs_checks: bool


class LandedRow(QueueRow, total=False):
    merge_commit: Required[str]
    file_count: Required[int]
    unchanged: bool
    flaky: bool
    outside_paths: list[str]


class FailedRow(QueueRow, total=False):
    why: Required[Failure]
    # The task's, now.
    state: Required[str]
    files: list[str]
    log: str


class LandingQueueReply(BaseReply, total=False):
    targets: list[TargetRow]
    waiting: list[WaitingRow]
    landed: list[LandedRow]
    failed: list[FailedRow]


class ClaimLandingReply(BaseReply):
    fence: int
    expires_in_s: int


class FinishLandingReply(BaseReply):
    landed: list[str]


class FailLandingReply(BaseReply):
    state: str
