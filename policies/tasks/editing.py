"""Changing a task's fields."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from tallyboard.kernel import Context, Decision, ExtensionPoint, Refusal, Remedy, read_text
from tallyboard.policies import access
from tallyboard.policies.tasks import cycles, expectations, planning, questions, references, steering
from tallyboard.policies.tasks.expectations import Expectation
from tallyboard.policies.tasks.lookup import draft, sees, visible
from tallyboard.policies.tasks.planning import Wording
from tallyboard.policies.tasks.readiness import recheck, recheck_with_children
from tallyboard.projections.tasks import events, queries
from tallyboard.projections.tasks import references as stored
from tallyboard.projections.tasks.queries import Task

# Run once an edit is whole, with the task as it now is and the names of the fields in its events.
AFTER_EDIT = ExtensionPoint[Callable[[Context, Task, set[str]], Decision[None]]]("what follows an edit")


class Edit(NamedTuple):
    """A change to a task. None leaves a field. An empty `assignee` is anyone, an empty `parent` none."""

    id: str
    wording: Wording
    priority: int | None = None
    after: Sequence[str] | None = None
    assignee: str | None = None
    labels: Sequence[str] | None = None
    paths: Sequence[str] | None = None
    state: Literal["cancelled", "open"] | None = None
    gates: Sequence[str] | None = None
    parent: str | None = None
    inputs: Sequence[str] | None = None
    review: bool | None = None
    max_attempts: int | None = None
    delay_ms: int | None = None
    # Refused unless it is the task's own.
    topic: str | None = None
    # For all later holders. It frees a parked or failed task.
    note: str | None = None
    expected: Expectation = Expectation()


def edit(ctx: Context, change: Edit) -> Decision[events.State]:
    """Changes a task with the caller's rights, and gives its state."""
    task = visible(ctx, change.id)
    if task.author != ctx.agent:
        access.require(ctx, "plan", f"Editing {task.id}, which {task.author} added,")
    expectations.require(ctx, task, change.expected)
    if change.topic not in (None, task.topic):
        raise Refusal(
            "invalid",
            f"{task.id} cannot leave the topic {task.topic}, which decides who may read its history.",
            remedy="Add a task in the other topic, and cancel this one.",
        )
    changed = yield from _edit_fields(ctx, task, change)
    changed |= yield from _edit_inputs(ctx, task, change.inputs)
    changed |= yield from _edit_links(ctx, task, change)
    if change.note is not None and (yield from questions.answer(ctx, task, change.note)):
        changed.add("note")
    yield from _edit_state(ctx, queries.get(ctx.view, task.id), change, changed)
    # After any reopening, which ends a delay.
    yield from _edit_delay(ctx, queries.get(ctx.view, task.id), change.delay_ms)
    task = queries.get(ctx.view, task.id)
    for follow in ctx.extensions(AFTER_EDIT):
        yield from follow(ctx, task, changed)
    return task.state


def _edit_fields(ctx: Context, task: Task, change: Edit) -> Decision[set[str]]:
    data = _changed_fields(task, change)
    if set(task.gates) - set(data.get("gates", task.gates)):
        access.require(ctx, "plan", f"Taking a gate off {task.id}")
    if data.get("review") is False:
        access.require(ctx, "plan", f"Sparing {task.id} its review")
    if task.state not in events.FINISHED and data.get("max_attempts", task.spent + 1) <= task.spent:
        raise Refusal(
            "invalid",
            f"{task.id} has spent {task.spent} attempts, so it would have none left.",
            remedy="Give it more, or cancel it.",
        )
    text = _changed_text(ctx, task, change.wording)
    if text:
        data["rewrites"] = ["title" if field == "title" else "body" for field in text]
        if "sha256" in text and change.wording.artifact:
            data["artifact"] = change.wording.artifact
    if changed := {*data} - {"id"}:
        yield draft(events.EDITED, task, data, text or None)
    return changed


def _edit_inputs(ctx: Context, task: Task, inputs: Sequence[str] | None) -> Decision[set[str]]:
    if inputs is None:
        return set()
    current = stored.inputs(ctx.view, task)
    # The caller could not have listed what it cannot see, so that stays.
    topics = references.topics(ctx, task.inputs, unwritten=True)
    hidden = [text for text, topic in topics.items() if not ctx.caller.scope.allows(topic)]
    wanted = references.spelled(ctx, (*(text for text in inputs if text != references.HIDDEN), *hidden))
    if wanted == current:
        return set()
    event = draft(events.EDITED, task, events.Edited(id=task.id, inputs=wanted))
    yield from references.announce(event, inputs=references.topics(ctx, wanted, unwritten=True))
    return {"inputs"}


def _edit_links(ctx: Context, task: Task, change: Edit) -> Decision[set[str]]:
    """An event of its own, which only those who may see every task that it names get."""
    data = events.Edited(id=task.id)
    if (after := _changed_after(ctx, task, change.after)) is not None:
        data["after"] = after
    if change.parent not in (None, task.parent or ""):
        data["parent"] = _new_parent(ctx, task, change.parent)
    if not (changed := {*data} - {"id"}):
        return changed
    named = filter(None, (*(after or ()), data.get("parent")))
    topics = {queries.get(ctx.view, name).topic for name in named} - {task.topic}
    yield draft(events.EDITED, task, data)._replace(also=sorted(topics))
    if "parent" not in data:
        cycles.refuse_cycles(ctx, [task.id])
        return changed
    cycles.refuse_cycles_through(ctx, task.id)
    if after is None:
        yield from recheck_with_children(ctx, task.id)
    for parent in filter(None, (task.parent, data["parent"])):
        yield from recheck(ctx, parent, tell_holder=parent != task.parent)
    return changed


def _new_parent(ctx: Context, task: Task, parent_id: str | None) -> str | None:
    if task.parent is not None:
        old = queries.get(ctx.view, task.parent)
        if not sees(ctx, old):
            raise Refusal("forbidden", f"{task.id} is part of a task outside your topics. Ask its planner.")
        planning.require_say_over(ctx, old, "Taking a child from")
    if not parent_id:
        return None
    parent = visible(ctx, parent_id, "parent: ", "parent")
    planning.require_say_over(ctx, parent, "Adding a child to")
    # Before the event, since a task that is its own ancestor has no end to its lineage.
    cycles.refuse_own_ancestor(ctx, task, parent)
    planning.check_depth(ctx, parent.id, queries.height(ctx.view, task.id))
    return parent.id


def _edit_state(ctx: Context, task: Task, change: Edit, changed: set[str]) -> Decision[None]:
    if change.state == "cancelled":
        yield from steering.cancel(ctx, task)
    elif change.state == "open" or ("note" in changed and (task.parked or task.state == "failed")):
        yield from steering.reopen(ctx, task)
    elif task.state == "failed" and task.spent < task.max_attempts:
        yield draft(events.REOPENED, task, events.Reopened(id=task.id, spent=task.spent))


def _edit_delay(ctx: Context, task: Task, delay_ms: int | None) -> Decision[None]:
    not_before_ms = ctx.now_ms + delay_ms if delay_ms else None
    if delay_ms is None or not_before_ms == task.not_before_ms:
        return
    if task.state not in ("ready", "blocked"):
        raise Refusal(
            "conflict",
            f"{task.id} is {task.state}, and only a task that waits to be claimed can be delayed.",
            {"state": task.state},
            remedy=Remedy(
                "Add state=open.", shell="Use `tallyboard task reopen` with --delay.", page="Reopen it first."
            ),
        )
    if (not_before_ms or 0) < (task.not_before_ms or 0):
        access.require(ctx, "plan", f"Shortening the delay of {task.id}")
    yield draft(events.EDITED, task, events.Edited(id=task.id, not_before_ms=not_before_ms))
    yield from recheck(ctx, task.id)


def _changed_fields(task: Task, change: Edit) -> events.Edited:
    data = events.Edited(id=task.id)
    if change.priority is not None and change.priority != task.priority:
        data["priority"] = change.priority
    if change.assignee not in (None, task.assignee):
        data["assignee"] = change.assignee or None
    if change.labels is not None and sorted(set(change.labels)) != task.labels:
        data["labels"] = sorted(set(change.labels))
    if change.paths is not None and list(dict.fromkeys(change.paths)) != task.paths:
        data["paths"] = list(dict.fromkeys(change.paths))
    if change.gates is not None and sorted(set(change.gates)) != task.gates:
        data["gates"] = sorted(set(change.gates))
    if change.review is not None and change.review != task.review:
        data["review"] = change.review
    if change.max_attempts is not None and change.max_attempts != task.max_attempts:
        data["max_attempts"] = change.max_attempts
    return data


def _changed_after(ctx: Context, task: Task, after: Sequence[str] | None) -> list[str] | None:
    if after is None:
        return None
    current = queries.needs(ctx.view, task.id, "after")
    # The caller could not have listed what it cannot see, so that stays.
    hidden = {needed for needed in current if not sees(ctx, queries.get(ctx.view, needed))}
    wanted = hidden | {visible(ctx, needed, "after: ", "after").id for needed in after}
    return None if wanted == set(current) else sorted(wanted)


def _changed_text(ctx: Context, task: Task, wording: Wording) -> dict[str, str]:
    changed = {}
    for field, value in wording.text.items():
        current = read_text(ctx.view, task.title_seq if field == "title" else task.body_seq)
        if current is None or current.get(field) != value:
            changed[field] = value
    return changed
