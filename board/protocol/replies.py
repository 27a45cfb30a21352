"""The shapes of the Python API's arguments and replies, which are those of `/v1` and `tallyboard call`."""

from typing import Any, NotRequired, Required

from typing_extensions import TypedDict


class NewTask(TypedDict, total=False):
    title: Required[str]
    id: str
    body: str
    topic: str
    priority: int
    after: list[str]
    parent: str
    assignee: str
    labels: list[str]
    paths: list[str]
    inputs: list[str]
    review: bool
    max_attempts: int
    delay_s: float


class Reply(TypedDict, total=False):
    """What any reply may have."""

    ok: Required[bool]
    agent: str
    cursor: str
    mail: int
    lost: list[str]
    holding: list[str]
    omitted: int
    next_page: str
    page_with: str
    left_out: list[str]
    shortened: bool


class Review(TypedDict, total=False):
    agent: Required[str]
    verdict: str
    reason: str
    evidence: list[str]


class Reviewed(Reply):
    status: str
    state: NotRequired[str]
    version: NotRequired[int]
    fence: NotRequired[int]
    trust: NotRequired[int]
    note: NotRequired[str]
    evidence: NotRequired[list[str]]
    newer: NotRequired[list[str]]
    not_entries: NotRequired[list[str]]


class Work(TypedDict, total=False):
    agent: str
    digest: str
    results: list[str]
    branch: str
    commit: str
    worktree: str
    host: str


class Result(Work):
    id: str
    state: NotRequired[str]
    doubted_inputs: NotRequired[list[str]]


class Attempt(Work):
    attempt: int
    outcome: str


class TaskText(TypedDict, total=False):
    body: str
    progress: str
    paths: list[str]


class Line(TypedDict):
    line: int
    text: str


class Entry(TypedDict, total=False):
    """One that could not be read has `error` instead of the rest."""

    uri: Required[str]
    version: int
    tokens: int
    trust: int
    status: str
    erased: bool
    successor: list[str]
    contradicts: list[str]
    record: str
    disputes: list[Review]
    doubted_sources: list[str]
    pinned: bool
    file_is: str
    snippet: str
    digest: str
    author: str
    age_s: int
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
    lines: list[Line]
    matches: int
    reason: str
    error: str
    message: str


class Entries(Reply):
    entries: list[Entry]


class Found(Entries):
    found: int
    partial: NotRequired[bool]
    partly_searched: NotRequired[int]
    warning: NotRequired[str]


class Written(Reply):
    uri: str
    version: int
    digest: NotRequired[str]
    warning: NotRequired[str]
    sources: NotRequired[list[str]]
    newer: NotRequired[list[str]]
    not_entries: NotRequired[list[str]]


class Linked(Reply):
    src: str
    dst: list[str]
    newer: NotRequired[list[str]]


class Handover(Reply, total=False):
    inputs: list[Entry]
    prerequisites: list[Result]
    children: list[Result]
    attempts: list[Attempt]
    reviews: list[Review]


class ClaimedTask(TaskText):
    id: str
    title: str
    fence: int
    attempt: int
    expires_in_s: int
    already_held: NotRequired[bool]


class Claimed(Handover):
    task: ClaimedTask
    confirm: NotRequired[str]
    damaged: NotRequired[str]
    unavailable: NotRequired[str]


class Task(TaskText, total=False):
    id: Required[str]
    state: str
    title: str
    priority: int
    topic: str
    holder: str
    fence: int
    expires_in_s: int
    assignee: str
    labels: list[str]
    why: str
    parent: str
    author: str
    attempts_spent: int
    max_attempts: int
    review: bool
    agent: str
    doubted_inputs: list[str]


class Agent(TypedDict):
    agent: str
    state: str
    seen_s: int
    host: NotRequired[str]
    grant: NotRequired[str]
    record: NotRequired[str]
    holds: NotRequired[list[str]]
    paths: NotRequired[list[str]]
    expires_in_s: NotRequired[int]


class PathClaim(TypedDict, total=False):
    path: Required[str]
    agent: str
    shared: bool
    expires_in_s: int
    reason: str
    host: str
    branch: str


class PathWaiter(TypedDict):
    agent: str
    paths: list[str]
    shared: NotRequired[bool]
    reason: NotRequired[str]


class PathsClaimed(Reply):
    expires_in_s: int
    fence: int
    confirm: NotRequired[str]


class PathsReleased(Reply):
    released: int
    not_held: NotRequired[list[str]]
    held_with_task: NotRequired[list[str]]


class Said(Reply):
    id: str
    thread: str
    state: NotRequired[str]
    turns_left: NotRequired[int]


_From = TypedDict("_From", {"from": str})


class Message(_From, total=False):
    id: Required[str]
    to: list[str]
    cc: list[str]
    bcc: list[str]
    thread: str
    state: str
    subject: str
    charter: str
    turns: int
    reply_to: str
    off_topic: str
    need_ack: bool
    unacknowledged: list[str]
    age_s: int
    at: int
    aside: bool
    body: str


class Acknowledgement(TypedDict):
    ids: list[str]
    agent: NotRequired[str]


class Mail(Reply, total=False):
    messages: list[Message]
    # The arguments with which to acknowledge the messages that this reply shows to their end.
    ack_mail: Acknowledgement
    unacknowledged: dict[str, list[str]]
    thread: str
    state: str
    waiting_for: list[str]
    turns_left: dict[str, int]


class Status(Handover, total=False):
    counts: dict[str, int]
    health: dict[str, int]
    tasks: list[Task]
    task: Task
    agents: list[Agent]
    paths: list[PathClaim]
    queue: list[PathWaiter]


class Joined(Reply, total=False):
    counts: dict[str, int]
    entries: int
    begin: str
    not_shown: dict[str, int]
    state: list[Entry]
    goal: str
    claims: list[Task]
    paths: list[PathClaim]
    messages: list[Message]
    warning: str
    to_review: list[Task]
    in_flight: list[Task]
    ready: list[Task]
    failed: list[Task]
    parked: list[Task]
    decisions: list[Entry]
    results: list[Result]


class Added(Reply):
    ids: list[str]
    warning: NotRequired[str]


class Changed(Reply):
    state: str
    # It was released as done ahead of its prerequisites, and waits.
    deferred: NotRequired[bool]
    warning: NotRequired[str]


class Event(TypedDict, total=False):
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


class Waited(Mail, total=False):
    reason: Required[str]
    id: str
    title: str
    fence: int
    tasks: list[Result]
    counts: dict[str, int]
    events: list[Event]
    more: bool
    drained: bool
    unfinished: int
    stuck: list[Task]
    to_review: list[Task]


class Events(Reply):
    events: list[Event]
    more: bool
