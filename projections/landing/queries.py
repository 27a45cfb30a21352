"""Reading branches, queues and landings."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from tallyboard.kernel import ERASED, Cache, Event, Topics, View, index_key, marks, read_event
from tallyboard.projections.landing import events

# Forgotten only when a branch is started.
BRANCHES = Cache("task_branches")


class Branch(NamedTuple):
    """An attempt whose work is to land. Each position is that of the event, once it has happened."""

    task: str
    fence: int
    topic: str
    target: str
    branch: str | None
    base: str | None
    # Pinned when the attempt is released as done.
    task_commit: str | None = None
    queued_seq: int | None = None
    # Only while its landing is open.
    begun_seq: int | None = None
    landed_seq: int | None = None
    failed_seq: int | None = None
    merge_commit: str | None = None
    file_count: int | None = None
    needs_checks: int | None = None


class Target(NamedTuple):
    target: str
    lander: str | None = None
    fence: int | None = None
    stopped: str | None = None
    stopped_seq: int | None = None


class Check(NamedTuple):
    command: str
    result: events.CheckResult
    seconds: float
    log: str | None = None


SELECT = f"SELECT {', '.join(f'b.{name}' for name in Branch._fields)} FROM task_branches b"
TARGETS = f"SELECT {', '.join(Target._fields)} FROM task_targets"


def _branches(view: View, rest: str, *params: Any) -> list[Branch]:
    return [Branch(*row) for row in view.all(f"{SELECT} {rest}", *params)]


@BRANCHES
def is_used(view: View) -> bool:
    return view.one("SELECT 1 FROM task_branches LIMIT 1") is not None


def branch(view: View, task_id: str, fence: int | None) -> Branch | None:
    return next(iter(_branches(view, "WHERE task = ? AND fence = ?", task_id, fence)), None)


def of_task(view: View, task_id: str) -> list[Branch]:
    """Latest first."""
    return _branches(view, "WHERE task = ? ORDER BY fence DESC", task_id)


def waiting(view: View, topics: Topics) -> list[Branch]:
    """For every target, in the order that they were queued. Those of an open landing are among them."""
    condition, params = topics.sql("t.topic")
    sql = f"""{SELECT.removesuffix("task_branches b")} tasks t CROSS JOIN task_branches b
        WHERE t.state = 'landing' AND b.task = t.id AND b.fence = t.fence AND {condition}
        ORDER BY b.queued_seq"""
    return [Branch(*row) for row in view.all(sql, *params)]


def unlanded(view: View, limit: int) -> list[Branch]:
    """The latest work that was handed in and has not landed: it waits, or was turned down."""
    rest = "WHERE landed_seq IS NULL AND task_commit <> COALESCE(base, '') ORDER BY fence DESC LIMIT ?"
    return _branches(view, rest, limit)


def begun(view: View, target: str) -> list[Branch]:
    """The tasks of the target's open landing."""
    return _branches(view, "WHERE begun_seq IS NOT NULL AND target = ? ORDER BY begun_seq", target)


def landed_since(view: View, seq: int, topics: Topics) -> list[Branch]:
    condition, params = topics.sql()
    return _branches(view, f"WHERE landed_seq > ? AND {condition} ORDER BY landed_seq", seq, *params)


def landed_page(view: View, topics: Topics, offset: int, limit: int) -> tuple[list[Branch], int]:
    """Latest first, and how many there are."""
    condition, params = topics.sql()
    return _page(view, f"landed_seq IS NOT NULL AND {condition}", params, "landed_seq", offset, limit)


def turned_down_page(view: View, topics: Topics, offset: int, limit: int) -> tuple[list[Branch], int]:
    """Work that failed to land, of unfinished tasks that have handed in none since."""
    condition, params = topics.sql("b.topic")
    where = f"""failed_seq IS NOT NULL AND {condition}
        AND EXISTS (SELECT 1 FROM tasks t WHERE t.id = b.task AND t.state NOT IN ('done', 'cancelled'))
        AND NOT EXISTS (SELECT 1 FROM task_branches later
            WHERE later.task = b.task AND later.fence > b.fence AND later.task_commit IS NOT NULL)"""
    return _page(view, where, params, "failed_seq", offset, limit)


def _page(
    view: View, where: str, params: Iterable[Any], order: str, offset: int, limit: int
) -> tuple[list[Branch], int]:
    rest = f"WHERE {where} ORDER BY {order} DESC LIMIT ? OFFSET ?"
    ((total,),) = view.all(f"SELECT count(*) FROM task_branches b WHERE {where}", *params)
    return _branches(view, rest, *params, limit, offset), total


def failed_since(view: View, seq: int, topics: Topics) -> list[Branch]:
    condition, params = topics.sql()
    return _branches(view, f"WHERE failed_seq > ? AND {condition} ORDER BY failed_seq", seq, *params)


def retrying(view: View) -> list[str]:
    """The tasks that have failed to land before, and are being worked on or wait to land again."""
    sql = """SELECT t.id FROM tasks t WHERE t.state IN ('claimed', 'landing')
        AND EXISTS (SELECT 1 FROM task_branches b WHERE b.task = t.id AND b.failed_seq IS NOT NULL)
        ORDER BY t.id"""
    return [name for (name,) in view.all(sql)]


def conflicts(view: View, task_id: str) -> set[tuple[str, str]]:
    """The target and each file, if the task's last try at landing ended in a conflict."""
    last = next((one for one in of_task(view, task_id) if one.failed_seq or one.landed_seq), None)
    if last is None or last.failed_seq is None:
        return set()
    failed = failure(view, last).data
    return {(last.target, name) for name in failed["files"] if failed["why"] == "conflict"}


def with_file(view: View, path: str, topics: Topics) -> list[tuple[Branch, str]]:
    """The landings that changed a file, latest first, each with the name that it was recorded under.

    That name is the file's, or in a huge change that of a folder above it.
    """
    names = [path, "./", *(path[: end + 1] for end, char in enumerate(path) if char == "/")]
    condition, params = topics.sql("b.topic")
    sql = f"""SELECT f.path, {SELECT.removeprefix("SELECT ")}
        JOIN task_landed_files f ON f.landed_seq = b.landed_seq
        WHERE f.id IN ({marks(len(names))}) AND {condition} ORDER BY b.landed_seq DESC"""
    return [(Branch(*row), name) for name, *row in view.all(sql, *map(index_key, names), *params)]


def with_folder(view: View, folder: str, topics: Topics) -> list[Branch]:
    """The landings that changed a file whose name begins so, latest first. It reads every landed name."""
    condition, params = topics.sql()
    rest = f"""WHERE landed_seq IN (SELECT landed_seq FROM task_landed_files WHERE substr(path, 1, ?) = ?)
        AND {condition} ORDER BY landed_seq DESC"""
    return _branches(view, rest, len(folder), folder, *params)


def built_by(view: View, attempts: Iterable[tuple[str, int]]) -> list[Branch]:
    """The landings that have these attempts' code, latest first. A retry goes on from the earlier work."""
    rest = "WHERE task = ? AND fence >= ? AND landed_seq IS NOT NULL ORDER BY fence LIMIT 1"
    found = {one for key in set(attempts) for one in _branches(view, rest, *key)} if is_used(view) else ()
    return sorted((one for one in found if one.file_count), key=lambda one: -(one.landed_seq or 0))


def with_commit(view: View, prefix: str, topics: Topics, role: str | None = None) -> list[Branch]:
    """The landings of a commit, by its first digits, latest first.

    Its `role` is `task` (what was released), `merge`, or `checked` (where a whole batch moved the target).
    """
    condition, params = topics.sql()
    roles = (role,) if role else ("task", "merge")
    rest = f"""WHERE landed_seq IN (SELECT landed_seq FROM task_landed_commits
        WHERE id >= ? AND id < ? AND role IN ({marks(len(roles))})) AND {condition}
        ORDER BY landed_seq DESC"""
    return _branches(view, rest, prefix, prefix + "g", *roles, *params)


def target(view: View, name: str) -> Target:
    row = view.one(f"{TARGETS} WHERE target = ?", name)
    return Target(*row) if row else Target(name)


def targets(view: View) -> list[Target]:
    """Those that have had a lander."""
    return [Target(*row) for row in view.all(f"{TARGETS} ORDER BY target")]


def _event(view: View, seq: int | None) -> Event[Any]:
    event = read_event(view, seq or 0)
    if event is None:
        raise LookupError(f"no event {seq}")
    return event


def merge(view: View, one: Branch) -> Event[events.Merged]:
    """What was recorded of an attempt that has landed, or whose landing is open."""
    return _event(view, one.landed_seq or one.begun_seq)


def failure(view: View, one: Branch) -> Event[events.Failed]:
    return _event(view, one.failed_seq)


def checks(event: Event[Any]) -> list[Check]:
    runs: list[events.CheckRun] = event.data["checks"]
    commands = (event.text or {}).get("commands") or [ERASED] * len(runs)
    return [
        Check(command, run["result"], run["took_ms"] / 1000, run.get("log"))
        for command, run in zip(commands, runs, strict=True)
    ]
