"""What happens between a task's branch and its target."""

from typing import Literal, NotRequired, TypedDict

from tallyboard.kernel import EventType, listing
from tallyboard.projections.leases import Terms

Failure = Literal["conflict", "check", "missing"]
CheckResult = Literal["passed", "flaky", "failed"]

COMMIT_CHARS = 12


class Attempted(TypedDict):
    id: str
    # Of the task's claim.
    fence: int
    target: str


class BranchStarted(Attempted, total=False):
    branch: str
    base: str
    # Its runner had checks, so a lander without any leaves it waiting.
    needs_checks: bool


class Pinned(Attempted):
    commit: str


class CheckRun(TypedDict):
    """The commands are in the event's text, as `commands`, in the same order."""

    result: CheckResult
    took_ms: int
    log: NotRequired[str]


class Merged(Attempted):
    # What the task's holder released.
    task_commit: str
    # The first commit on the target that has it.
    merge_commit: str
    # The target moves from `base` to `commit`, on which the checks ran.
    base: str
    commit: str
    # In a huge change, a name that ends with / stands for files in that folder.
    files: list[str]
    file_count: int
    # Those that the task's `paths` do not cover, if it names any.
    outside_paths: list[str]
    checks: list[CheckRun]


class Failed(Attempted):
    """Its text may have a `detail`."""

    why: Failure
    files: list[str]
    checks: list[CheckRun]


class OnTarget(TypedDict):
    target: str


class LanderStarted(OnTarget):
    terms: Terms


class LanderEnded(OnTarget):
    lander: str
    expired: NotRequired[bool]


class Stopped(OnTarget):
    """Its text may have a `detail`."""

    why: str


def resource(target: str) -> str:
    return f"landing:{target}"


def explain(failed: Failed) -> str:
    if failed["why"] == "conflict":
        files = f" in {listing(failed['files'], 3)}" if failed["files"] else ""
        return f"it conflicts with {failed['target']}{files}"
    if failed["why"] == "check":
        return f"a check fails once it is merged into {failed['target']}"
    return "the lander cannot find its commit"


def _describe_landed(data: Merged) -> str:
    if not data["file_count"]:
        return f"found that {data['id']} changes nothing on {data['target']}"
    flaky = ", after a flaky check" if any(check["result"] == "flaky" for check in data["checks"]) else ""
    return f"landed {data['id']} on {data['target']} as {data['merge_commit'][:COMMIT_CHARS]}{flaky}"


def _describe_end(data: LanderEnded) -> str:
    if data.get("expired"):
        return f"took the queue of {data['target']} from {data['lander']}, whose claim had run out"
    return f"left the queue of {data['target']}"


BRANCH_STARTED = EventType[BranchStarted](
    "task.branch_started",
    wakes=False,
    describe=lambda d: f"put {d['id']} on {d.get('branch', 'a branch')}, to land on {d['target']}",
)
PINNED = EventType[Pinned](
    "task.commit_pinned",
    wakes=False,
    describe=lambda d: f"handed in commit {d['commit'][:COMMIT_CHARS]} for {d['id']}",
)
BEGUN = EventType[Merged](
    "task.landing_begun", describe=lambda d: f"began to land {d['id']} on {d['target']}"
)
# No guard sees these two: they say what git has done, and `BEGUN` has passed the guards.
LANDED = EventType[Merged]("task.landed", guarded=False, describe=_describe_landed)
ABORTED = EventType[Attempted](
    "task.landing_aborted",
    guarded=False,
    describe=lambda d: f"put {d['id']} back in the queue of {d['target']}",
)
FAILED = EventType[Failed](
    "task.landing_failed", describe=lambda d: f"could not land {d['id']}: {explain(d)}"
)
LANDER_STARTED = EventType[LanderStarted](
    "task.lander_started", describe=lambda d: f"took the queue of {d['target']}"
)
LANDER_ENDED = EventType[LanderEnded]("task.lander_ended", guarded=False, describe=_describe_end)
STOPPED = EventType[Stopped](
    "task.landing_stopped", describe=lambda d: f"stopped landing on {d['target']} ({d['why']})"
)
RESUMED = EventType[OnTarget]("task.landing_resumed", describe=lambda d: f"resumed landing on {d['target']}")
