"""The replies of the page's reads about review and landing."""

from typing import NotRequired, Required

from typing_extensions import TypedDict

from tallyboard.board.operations.spend.replies import Figures
from tallyboard.board.protocol.replies import BaseReply


class CheckRow(TypedDict):
    command: str
    result: str
    seconds: float
    # The entry with its output, if the caller may read that.
    log: NotRequired[str]


class WorkRow(TypedDict, total=False):
    """One attempt's work, and what came of its landing."""

    id: Required[str]
    title: Required[str]
    # The task's, now.
    state: Required[str]
    agent: Required[str]
    attempt: Required[int]
    # Of the attempt's claim.
    claim: Required[int]
    digest: str
    # When it was handed in, joined the queue, landed or failed to.
    at: int
    cost: str
    target: str
    branch: str
    commit: str
    # In its target's queue.
    place: int
    # Its landing is open: the checks have passed.
    begun: bool
    merge_commit: str
    file_count: int
    outside_count: int
    # Why it did not land.
    failure: str
    checks: list[CheckRow]


class Landing(WorkRow, total=False):
    # Those that it changed, or those that conflict.
    files: list[str]
    outside_paths: list[str]
    # The end of what a failed check printed.
    output: str


class Verdict(TypedDict):
    agent: str
    approves: bool
    reason: str
    # On work that was handed in before the latest.
    is_earlier: bool


class EvidenceReply(BaseReply, total=False):
    # The latest attempt, and earlier ones that failed to land.
    work: Landing
    earlier: list[Landing]
    earlier_count: int
    # The latest first.
    verdicts: list[Verdict]
    # For a verdict on exactly this work.
    fence: int
    results: list[str]
    # Its runner had checks, which run when it lands.
    needs_checks: bool
    # Whether the board knows a commit to compare.
    has_diff: bool
    attempt_spend: Figures
    task_spend: Figures


class WorkListReply(BaseReply):
    rows: list[WorkRow]
    total: int


class TargetState(TypedDict, total=False):
    target: Required[str]
    waiting: Required[int]
    # How many of those no lander serves.
    unserved: Required[int]
    lander: str
    stopped: str
    stopped_at: int
    detail: str
    log: str
    # Where a task can remove the cause: the one that is under way, or the id and topic for a new one.
    fix_task: str
    fix_id: str
    fix_topic: str
    fix_labels: list[str]


class LandingPageReply(WorkListReply):
    targets: list[TargetState]
    counts: dict[str, int]
