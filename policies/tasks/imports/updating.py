"""Bringing a file's changes to tasks that the board has.

Each field is compared three ways: in the file, on the board, and as the two last agreed. One that only the
file has changed is brought. One that both have changed is left, and named every time until they agree again.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tallyboard.kernel import AUDITORS, Context, Decision, listing, read_event
from tallyboard.policies.tasks import editing
from tallyboard.policies.tasks.editing import Edit
from tallyboard.policies.tasks.imports import fields, finishing, matching
from tallyboard.policies.tasks.imports.fields import Fields
from tallyboard.policies.tasks.imports.matching import Planned, Request
from tallyboard.policies.tasks.lookup import draft
from tallyboard.policies.tasks.planning import Wording
from tallyboard.policies.tasks.readiness import recheck
from tallyboard.projections.tasks import events, imports, plans, queries
from tallyboard.projections.tasks.plans import Agreed
from tallyboard.projections.tasks.queries import Task

# What was found, and the ids or fields that it concerns.
Finding = tuple[str, list[str]]

_NAMES = {"after": "dependencies", "delay_ms": "delay_s"}
# A tracker gives the moment at which a delay ends, so what is left of it differs in each reading.
_DELAY_SLACK_MS = 600_000
_ATTEMPTS_SEARCHED = 100
_APART = ("title", "body", "state", "delay_ms")
# For some fields, the states in which a change would cut into somebody's work.
_BUSY = {
    "state": ("claimed", "review", "landing", "failed"),
    "delay_ms": ("claimed", "review", "landing", "failed"),
    "paths": ("claimed",),
    "review": ("review",),
}


class Comparison(NamedTuple):
    # The file's values, for the fields that only it has changed.
    brought: Fields
    findings: list[Finding]
    # What they agree on as things stand, where that is news.
    agreed: Agreed | None
    # Whether the board has not noted yet that the task is in this plan.
    is_unnoted: bool


def compare(ctx: Context, request: Request, task: Task, one: Planned) -> Comparison:
    file, board, first = fields.in_file(ctx, one), fields.on_board(ctx, task), fields.as_added(ctx, task)
    ends_ms = ctx.now_ms + one.task.delay_ms
    if request.source and abs(ends_ms - (task.not_before_ms or ctx.now_ms)) < _DELAY_SLACK_MS:
        file.pop("delay_ms", None)
    noted = plans.of_task(ctx.view, task.id).get(request.key)
    agreed = first | (_assumed(ctx, request, task, file) if noted is None else noted)
    base, held = fields.resolved(ctx, agreed), board | fields.positions(task)
    # Nothing is known of an export that went through a pipe, so either side may have changed.
    is_unknown = request.is_export and noted is None
    both_changed = "unknown" if is_unknown else "conflict"
    brought: Fields = {}
    left: dict[str, list[str]] = {}
    for name, value in file.items():
        if name in fields.TEXTS and (
            board[name] is None or (base[name] is None and agreed[name] == held[name])
        ):
            # It was erased, and must not come back.
            continue
        if value == board[name]:
            agreed[name] = agreed[name] if value == base[name] else held[name]
        elif value == base[name]:
            if is_unknown:
                left.setdefault("unknown", []).append(_NAMES.get(name, name))
        elif obstacle := both_changed if board[name] != base[name] else _obstacle(ctx, task, name, value):
            left.setdefault(obstacle, []).append(_NAMES.get(name, name))
        else:
            brought[name] = value
    if task.state in events.FINISHED and "state" not in brought and brought.get("delay_ms"):
        del brought["delay_ms"]
        left.setdefault("conflict", []).append(_NAMES["delay_ms"])
    news = fields.changes(first, agreed)
    findings = [*_findings(request, task, board, brought, left)]
    return Comparison(brought, findings, None if news == noted else news, noted is None)


def _assumed(ctx: Context, request: Request, task: Task, file: Fields) -> Agreed:
    """For a file that is new to the task. It may be a copy of its plan, or say less than the board knows."""
    if request.is_export or matching.is_own(ctx, request, task):
        return {}
    origin = plans.of_task(ctx.view, task.id).get(matching.first_plan(ctx, task) or "", {})
    unsaid = (name for name, value in fields.DEFAULTS.items() if file.get(name) == value)
    return origin | {name: None if name in fields.TEXTS else file[name] for name in unsaid}


def _obstacle(ctx: Context, task: Task, name: str, value: Any) -> str | None:
    if name == "topic":
        return "fixed"
    if task.state in _BUSY.get(name, ()):
        return "busy"
    if name == "max_attempts" and task.state not in events.FINISHED and value <= task.spent:
        return "conflict"
    if name != "state":
        return None
    # A tick stands for work that the board has sent back or reopened since, and that has not landed.
    attempts = queries.attempts(ctx.view, task.id, _ATTEMPTS_SEARCHED) if value == "done" else ()
    is_undone = any(one.was_handed_in and not _is_imported(ctx, one) for one in attempts)
    return "conflict" if is_undone else None


def _is_imported(ctx: Context, attempt: queries.Attempt) -> bool:
    claim = read_event(ctx.view, attempt.fence)
    return claim is not None and claim.by == finishing.NAME


def _findings(
    request: Request, task: Task, board: Fields, brought: Fields, left: dict[str, list[str]]
) -> Iterator[Finding]:
    if not request.update:
        names = [
            *(_NAMES.get(name, name) for name in brought),
            *(one for kind, some in left.items() if kind != "fixed" for one in some),
        ]
        yield from [("changed", names)] if names else ()
        yield from [("fixed", left["fixed"])] if "fixed" in left else ()
        return
    if brought:
        yield "updated", [_change(name, board[name], value) for name, value in brought.items()]
    for kind, names in left.items():
        yield (f"busy_{task.state}" if kind == "busy" else kind), names


def _change(name: str, old: Any, new: Any) -> str:
    """With no free text, since a command's outcome is kept."""

    def shown(value: Any) -> str:
        if isinstance(value, list):
            return f"[{listing(value)}]" if value else "none"
        return f"{value / 1000:g}" if name == "delay_ms" else "none" if value is None else str(value)

    return name if name in fields.TEXTS else f"{_NAMES.get(name, name)} from {shown(old)} to {shown(new)}"


def bring(
    ctx: Context, request: Request, batch: Sequence[Planned], ticks: bool
) -> Decision[dict[str, list[Finding]]]:
    """Compares again, since the board may have moved. `ticks` come last, when every link is in place."""
    found, agreed = {}, {}
    for one in batch:
        task = queries.get(ctx.view, one.id)
        seen = compare(ctx, request, task, one)
        found[one.id] = seen.findings
        due = {
            name: new for name, new in seen.brought.items() if ticks == (name == "state" and new == "done")
        }
        if request.update and due:
            yield from _edit(ctx, task, one, due)
            seen = compare(ctx, request, queries.get(ctx.view, one.id), one)
        if seen.agreed is not None:
            agreed[one.id] = seen.agreed
    yield from note(request.key, agreed)
    return found


def note(plan: str, agreed: dict[str, Agreed]) -> Decision[None]:
    if agreed:
        tasks = [plans.Noted(id=name, fields=some) for name, some in agreed.items()]
        yield plans.AGREED({"plan": plan, "tasks": tasks}, audience=AUDITORS)


def _edit(ctx: Context, task: Task, one: Planned, due: Fields) -> Decision[None]:
    text = {"title": due["title"]} if "title" in due else {}
    text |= {"sha256": one.text["sha256"]} if "body" in due and "sha256" in one.text else {}
    text |= {"body": due["body"]} if isinstance(due.get("body"), str) else {}
    plain: Fields = {name: "" if new is None else new for name, new in due.items() if name not in _APART}
    if text or plain:
        yield from editing.edit(ctx, Edit(task.id, Wording(text, one.task.wording.artifact), **plain))
    if "state" in due:
        yield from _edit_state(ctx, queries.get(ctx.view, task.id), one)
    # After any reopening, which ends a delay. One that has passed is taken off the plan all the same.
    if "delay_ms" in due:
        not_before_ms = ctx.now_ms + due["delay_ms"] if due["delay_ms"] else None
        yield draft(events.EDITED, task, events.Edited(id=task.id, not_before_ms=not_before_ms))
        yield from recheck(ctx, task.id)


def _edit_state(ctx: Context, task: Task, one: Planned) -> Decision[None]:
    is_put_aside = fields.state(ctx, task) != "open"
    if is_put_aside and (one.state != "cancelled" or task.state == "done"):
        if task.state == "ready":
            # It is ticked, and this very update has taken away what it waited for.
            yield draft(events.BLOCKED, task, events.About(id=task.id))
        spent = 0 if task.state in events.FINISHED else task.spent
        yield draft(events.REOPENED, task, events.Reopened(id=task.id, spent=spent))
    if one.state == "cancelled":
        yield draft(events.CANCELLED, task, events.Ended(id=task.id))
    elif one.state == "parked":
        yield from finishing.park(ctx, task.id, one.reason)
    elif one.state == "done":
        # It is done once nothing holds it back, and no sooner.
        yield imports.MARKED_DONE({"ids": [task.id]}, audience=AUDITORS)
        ctx.continue_later()


def note_export(ctx: Context, plan: str, ids: Sequence[str], seq: int) -> Decision[None]:
    """A task that has changed since the export began may be in the file either way, and is left as it was."""
    agreed = {}
    for task in (queries.get(ctx.view, name) for name in ids):
        news = fields.changes(fields.as_added(ctx, task), fields.on_board(ctx, task) | fields.positions(task))
        if task.changed_seq <= seq and news != plans.of_task(ctx.view, task.id).get(plan):
            agreed[task.id] = news
    yield from note(plan, agreed)
