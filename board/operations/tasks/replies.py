"""The replies of the operations on tasks."""

from typing import NotRequired, Required

from typing_extensions import TypedDict

from tallyboard.board.operations.entries.replies import EntryRow, ReviewRow
from tallyboard.board.protocol.replies import BaseReply
from tallyboard.projections.tasks.events import State


class TaskTrust(TypedDict, total=False):
    doubted_inputs: list[str]
    # How many of those are not named.
    more_doubted: int


class TaskLanding(TypedDict, total=False):
    """What every view of a task says of its landing."""

    # While it is in review or waits to land.
    target: str
    commit: str
    why: str
    # The commit on the target.
    landed: str
    unchanged: bool


class FailureRow(TypedDict, total=False):
    """Why the latest work did not land, for the next holder."""

    why: str
    next: str
    branch: str
    commit: str
    check: str
    log: str
    output: str
    files: list[str]


class Work(TypedDict, total=False):
    """What an attempt reported, and where its work is."""

    agent: str
    digest: str
    results: list[str]
    branch: str
    commit: str
    worktree: str
    host: str


class ResultRow(Work, TaskTrust):
    id: str
    target: NotRequired[str]
    why: NotRequired[str]
    landed: NotRequired[str]
    unchanged: NotRequired[bool]
    schedule: NotRequired[str]
    state: NotRequired[State]


class AttemptRow(Work):
    attempt: int
    outcome: str


class AnswerRow(TypedDict):
    # The ancestor that it was given on.
    task: NotRequired[str]
    question: NotRequired[str]
    by: str
    answer: str


class TaskText(TypedDict, total=False):
    body: str
    parent_title: str
    parent_body: str
    progress: str
    # Where an earlier attempt has left work that did not land.
    earlier_branch: str
    paths: list[str]


class TaskRow(TaskText, TaskTrust, TaskLanding, total=False):
    id: Required[str]
    state: State
    title: str
    priority: int
    topic: str
    holder: str
    fence: int
    expires_in_s: int
    assignee: str
    labels: list[str]
    gates: list[str]
    schedule: str
    parent: str
    author: str
    attempts_spent: int
    max_attempts: int
    review: bool
    # Where the progress note is not that of its latest holder.
    progress_by: str
    agent: str


class Handover(BaseReply, total=False):
    answers: list[AnswerRow]
    # For its holder, where that has not had them.
    goal_entry: list[EntryRow]
    goal: str
    decisions: list[EntryRow]
    inputs: list[EntryRow]
    prerequisites: list[ResultRow]
    children: list[ResultRow]
    attempts: list[AttemptRow]
    reviews: list[ReviewRow]
    not_landed: list[FailureRow]


class ClaimedTask(TaskText):
    id: str
    title: str
    fence: int
    attempt: int
    expires_in_s: int
    already_held: NotRequired[bool]


class ClaimTaskReply(Handover):
    task: ClaimedTask
    confirm: NotRequired[str]
    # Where work must land, and how to hand it in.
    branch_from: NotRequired[str]
    landing: NotRequired[str]
    missing_commits: NotRequired[str]


class ReleaseTaskReply(Handover):
    state: str
    # The entry that `body` was stored as.
    result: NotRequired[str]
    # It was released as done ahead of its prerequisites, and waits.
    deferred: NotRequired[bool]
    # With `next`: what a claim gives, or else why there is no task and whether to stop.
    task: NotRequired[ClaimedTask]
    branch_from: NotRequired[str]
    landing: NotRequired[str]
    missing_commits: NotRequired[str]
    next: NotRequired[str]
    drained: NotRequired[bool]


class RenewTaskReply(BaseReply):
    held: bool
    fence: NotRequired[int]


class AddTasksReply(BaseReply):
    ids: list[str]


class TaskStateReply(BaseReply):
    state: str
    # It was released as done ahead of its prerequisites, and waits.
    deferred: NotRequired[bool]


class ImportWarning(TypedDict):
    # Its position among the arguments.
    task: NotRequired[int]
    kind: str
    message: str


class ImportReply(BaseReply):
    added: int
    skipped: int
    existing: int
    # Those among the existing that `update` changed.
    updated: int
    states: dict[str, int]
    # Of the added tasks: their dependencies and parents, and how many are ready.
    links: int
    ready: int
    # For each task given, and null for one that was refused.
    ids: list[str | None]
    # In a dry run, the positions of the tasks that would be added.
    new: NotRequired[list[int]]
    notes: list[ImportWarning]


class CancelImportReply(BaseReply):
    cancelled: int
