"""Adding, editing, cancelling and reopening tasks."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import count, islice
from typing import Any, Literal, NamedTuple

from tallyboard.kernel import (
    ALL_TOPICS,
    Action,
    Context,
    Decision,
    ExtensionPoint,
    Refusal,
    Remedy,
    Setting,
    limits,
    parse_topic,
    quote,
    read_event,
    read_text,
)
from tallyboard.policies import access
from tallyboard.policies.tasks import references
from tallyboard.policies.tasks.cycles import refuse_cycles
from tallyboard.policies.tasks.lookup import draft, sees, visible
from tallyboard.policies.tasks.readiness import recheck
from tallyboard.projections.tasks import events, queries, queue
from tallyboard.projections.tasks.queries import Task

MAX_ATTEMPTS = Setting.integer(
    "tasks.max_attempts",
    3,
    1,
    limits.ATTEMPTS,
    "How many attempts a task gets when it names no max_attempts.",
)
# Run once an edit is whole, with the task as it now is and the names of the fields in its events.
AFTER_EDIT = ExtensionPoint[Callable[[Context, Task, set[str]], Decision[None]]]("what follows an edit")

DEFAULT_TOPIC = "general"
DEFAULT_PRIORITY = 2


class Wording(NamedTuple):
    """A task's text: `title`, and `body` or, for a body in `artifact`, its `sha256`."""

    text: Mapping[str, str]
    artifact: str | None = None


class NewTask(NamedTuple):
    wording: Wording
    id: str | None = None
    topic: str | None = None
    priority: int = DEFAULT_PRIORITY
    after: Sequence[str] = ()
    parent: str | None = None
    assignee: str | None = None
    labels: Sequence[str] = ()
    paths: Sequence[str] = ()
    inputs: Sequence[str] = ()
    review: bool = False
    max_attempts: int | None = None
    delay_ms: int = 0
    gates: Sequence[str] = ()


class Edit(NamedTuple):
    """None leaves a field as it is. An empty `assignee` is anyone."""

    id: str
    wording: Wording
    priority: int | None = None
    after: Sequence[str] | None = None
    assignee: str | None = None
    labels: Sequence[str] | None = None
    paths: Sequence[str] | None = None
    state: Literal["cancelled", "open"] | None = None
    gates: Sequence[str] | None = None


def add(ctx: Context, tasks: Sequence[NewTask]) -> Decision[list[str]]:
    """All or nothing. Tasks may refer to each other, in any order."""
    free = _free_ids(ctx, tasks)
    ids = [task.id or next(free) for task in tasks]
    batch: dict[str, NewTask] = {}
    for task_id, task in zip(ids, tasks, strict=True):
        first = batch.setdefault(task_id, task)
        if (first.wording.text, first[1:]) != (task.wording.text, task[1:]):
            raise Refusal("invalid", f"Two different tasks have the id {quote(task_id)}. Give each its own.")
    added = yield from record(ctx, batch)
    yield from recheck_added(ctx, added)
    return ids


def add_one(
    ctx: Context,
    title: str,
    *,
    body: str = "",
    topic: str = DEFAULT_TOPIC,
    priority: int = DEFAULT_PRIORITY,
    labels: Sequence[str] = (),
) -> Decision[str]:
    """A task that a policy files, in the caller's name. Gives its id."""
    if not 0 <= priority <= limits.LEAST_PRIORITY:
        raise Refusal("invalid", f"A priority is from 0 to {limits.LEAST_PRIORITY}, not {priority}.")
    if not title.strip():
        raise Refusal("invalid", "A task needs a title.")
    for what, size, most in (
        ("characters of title", len(title), limits.TITLE_CHARS),
        ("bytes of body", len(body.encode()), limits.TEXT_BODY_BYTES),
        ("labels", len(labels), limits.LABELS),
        ("characters of label", max(map(len, labels), default=0), limits.NAME_CHARS),
    ):
        if size > most:
            raise Refusal("too_large", f"A policy's task has at most {most} {what}, not {size}. Shorten it.")
    wording = Wording({"title": title, "body": body} if body else {"title": title})
    (task_id,) = yield from add(ctx, [NewTask(wording, None, parse_topic(topic), priority, labels=labels)])
    return task_id


def record(ctx: Context, batch: Mapping[str, NewTask]) -> Decision[dict[str, NewTask]]:
    """Gives the tasks that are new. They are blocked until `recheck_added` has run."""
    added = {}
    for task_id, task in batch.items():
        topic, data = topic_for(ctx, task, batch), _added(ctx, task_id, task)
        existing = queries.find(ctx.view, task_id)
        if existing is not None:
            _require_same(ctx, existing, task, topic, data)
            continue
        _check_links(ctx, task_id, task, batch)
        topics = {name: _topic_of(ctx, name, batch) for name in (*task.after, task.parent) if name}
        yield from references.announce(
            events.ADDED(
                data,
                about=queries.resource(task_id),
                topic=topic,
                text=task.wording.text,
                also=[topics[task.parent]] if task.parent else (),
            ),
            after=topics,
            inputs=references.topics(ctx, data.get("inputs", ()), unwritten=True),
        )
        added[task_id] = task
    # A child of an older task closes no cycle by that link alone.
    refuse_cycles(ctx, [task_id for task_id, task in added.items() if task.after or task.parent in added])
    for parent in _parents(added):
        _check_depth(ctx, parent)
    return added


def recheck_added(ctx: Context, added: Mapping[str, NewTask]) -> Decision[None]:
    for task_id in dict.fromkeys((*added, *_parents(added))):
        yield from recheck(ctx, task_id, tell_holder=True)


def _parents(tasks: Mapping[str, NewTask]) -> list[str]:
    return list(dict.fromkeys(task.parent for task in tasks.values() if task.parent))


def edit(ctx: Context, change: Edit) -> Decision[events.State]:
    task = visible(ctx, change.id)
    if task.author != ctx.agent:
        access.require(ctx, "plan", f"Editing {task.id}, which {task.author} added,")
    data = _changed_fields(ctx, task, change)
    after = _changed_after(ctx, task, change.after)
    text = _changed_text(ctx, task, change.wording)
    if text:
        data["rewrites"] = ["title" if field == "title" else "body" for field in text]
        if "sha256" in text and change.wording.artifact:
            data["artifact"] = change.wording.artifact
    if changed := {*data} - {"id"}:
        yield draft(events.EDITED, task, data, text or None)
    if after is not None:
        # An event of its own, which only those who may see every prerequisite get.
        topics = {queries.get(ctx.view, needed).topic for needed in after} - {task.topic}
        yield draft(events.EDITED, task, events.Edited(id=task.id, after=after))._replace(also=sorted(topics))
        refuse_cycles(ctx, [task.id])
    if change.state == "cancelled":
        yield from _cancel(ctx, queries.get(ctx.view, task.id))
    elif change.state == "open":
        yield from reopen(ctx, queries.get(ctx.view, task.id))
    task = queries.get(ctx.view, task.id)
    for follow in ctx.extensions(AFTER_EDIT):
        yield from follow(ctx, task, changed if after is None else {*changed, "after"})
    return task.state


def reopen(ctx: Context, task: Task) -> Decision[None]:
    """A finished task starts afresh. One that is taken from its holder keeps its count of attempts."""
    waits_only_for_others = task.state == "blocked" and not task.parked and task.not_before_ms is None
    if task.state == "ready" or waits_only_for_others:
        return
    if task.state not in events.FINISHED:
        access.require(ctx, "plan", f"Reopening a task that is {task.state}")
    spent = 0 if task.state in events.FINISHED else task.spent
    yield draft(events.REOPENED, task, events.Reopened(**_ended(task), spent=spent))


def _cancel(ctx: Context, task: Task) -> Decision[None]:
    if task.state == "done":
        raise Refusal(
            "conflict",
            f"Task {task.id} is done, so it cannot be cancelled.",
            {"state": task.state},
            remedy=Remedy(
                "Use edit_task state=open first.",
                shell="Use `tallyboard task reopen` first.",
                page="Reopen it first.",
                action=Action("Reopen", "edit_task", {"id": task.id, "state": "open"}),
            ),
        )
    if task.parked or (task.state in ("claimed", "review", "landing") and task.holder != ctx.agent):
        access.require(ctx, "plan", f"Cancelling a task that {task.holder} has worked on")
    if task.state != "cancelled":
        yield draft(events.CANCELLED, task, _ended(task))


def _ended(task: Task) -> events.Ended:
    if task.state == "claimed" and task.holder is not None:
        return events.Ended(id=task.id, holder=task.holder)
    return events.Ended(id=task.id)


def _free_ids(ctx: Context, tasks: Sequence[NewTask]) -> Iterator[str]:
    # An id that the call only refers to must not come to mean one of its own tasks by chance.
    named = {name for task in tasks for name in (task.id, task.parent, *task.after)}
    for number in count(sum(queue.counts(ctx.view, ALL_TOPICS).values()) + 1):
        if f"t{number}" not in named and queries.find(ctx.view, f"t{number}") is None:
            yield f"t{number}"


def topic_for(ctx: Context, task: NewTask, batch: Mapping[str, NewTask]) -> str:
    """Its own, else its parent's, else the default, else the only one that the grant names."""
    topics = ctx.caller.scope.topics
    for _ in range(limits.PARENT_DEPTH):
        if task.topic is not None or task.parent is None or task.parent not in batch:
            break
        task = batch[task.parent]
    if task.topic is not None:
        topics.narrow(task.topic)
        return task.topic
    if task.parent is not None and task.parent not in batch:
        return visible(ctx, task.parent, "parent: ").topic
    if topics.covers(DEFAULT_TOPIC):
        return DEFAULT_TOPIC
    if len(topics.patterns) == 1 and topics.patterns[0].reach != "*":
        return topics.patterns[0].root
    raise Refusal("invalid", f"Give each task a topic. Your grant covers {topics}.")


def _topic_of(ctx: Context, task_id: str, batch: Mapping[str, NewTask]) -> str:
    return topic_for(ctx, batch[task_id], batch) if task_id in batch else queries.get(ctx.view, task_id).topic


def _added(ctx: Context, task_id: str, task: NewTask) -> events.Added:
    max_attempts = task.max_attempts or ctx.setting(MAX_ATTEMPTS)
    data = events.Added(id=task_id, priority=task.priority, max_attempts=max_attempts)
    if task.after:
        data["after"] = sorted(set(task.after))
    if task.parent:
        data["parent"] = task.parent
    if task.assignee:
        data["assignee"] = task.assignee
    if task.labels:
        data["labels"] = sorted(set(task.labels))
    if task.paths:
        data["paths"] = list(dict.fromkeys(task.paths))
    if task.gates:
        data["gates"] = sorted(set(task.gates))
    if inputs := references.spelled(ctx, task.inputs):
        data["inputs"] = inputs
    if task.review:
        data["review"] = True
    if task.delay_ms:
        data["not_before_ms"] = ctx.now_ms + task.delay_ms
    if task.wording.artifact:
        data["artifact"] = task.wording.artifact
    return data


def _require_same(ctx: Context, existing: Task, task: NewTask, topic: str, data: Mapping[str, Any]) -> None:
    """Compares with the task as it was first added, so that a plan can be sent again after edits."""
    first = read_event(ctx.view, existing.added_seq)
    if first is None or not sees(ctx, existing):
        raise Refusal("conflict", f"The id {quote(existing.id)} is taken. Choose another.")
    was = references.as_added(ctx, first)
    ignored = {"artifact", "not_before_ms"} | ({"max_attempts"} if task.max_attempts is None else set())
    differing = {name for name in {*data, *was} - ignored if data.get(name) != was.get(name)}
    if references.same_inputs(was.get("inputs", ()), data.get("inputs", ())):
        differing.discard("inputs")
    if references.same_paths(ctx, was.get("paths", ()), data.get("paths", ())):
        differing.discard("paths")
    if first.data.get("not_before_ms", first.board_ms) - first.board_ms != task.delay_ms:
        differing.add("delay_s")
    if topic != existing.topic:
        differing.add("topic")
    for field in ("title", "body", "sha256"):
        if first.text is not None and first.text.get(field) != task.wording.text.get(field):
            differing.add("title" if field == "title" else "body")
    if differing:
        raise Refusal(
            "conflict",
            f"Task {quote(existing.id)} exists with another {', '.join(sorted(differing))}.",
            effect="No task was added.",
            remedy=Remedy(
                "Use another id, or change it with edit_task.",
                shell="Use another id, or change it with `tallyboard task edit`.",
            ),
        )


def _check_links(ctx: Context, task_id: str, task: NewTask, batch: Mapping[str, NewTask]) -> None:
    for needed in task.after:
        if needed not in batch:
            visible(ctx, needed, f"Task {quote(task_id)}, after: ")
    # A child holds its parent back, so adding one is a kind of edit.
    if task.parent is None or (task.parent in batch and queries.find(ctx.view, task.parent) is None):
        return
    parent = visible(ctx, task.parent, f"Task {quote(task_id)}, parent: ")
    if parent.author != ctx.agent and not (parent.state == "claimed" and parent.holder == ctx.agent):
        access.require(ctx, "plan", f"Adding a child to {parent.id}, which you neither added nor hold,")


def _check_depth(ctx: Context, parent: str) -> None:
    above = queries.lineage(ctx.view, queries.get(ctx.view, parent))
    if any(islice(above, limits.PARENT_DEPTH - 1, None)):
        raise Refusal(
            "too_large",
            f"Tasks nest at most {limits.PARENT_DEPTH} deep.",
            remedy=Remedy("Use `after` for a chain of steps.", shell="Use --after for a chain of steps."),
        )


def _changed_fields(ctx: Context, task: Task, change: Edit) -> events.Edited:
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
        if set(task.gates) - set(change.gates):
            access.require(ctx, "plan", f"Taking a gate off {task.id}")
        data["gates"] = sorted(set(change.gates))
    return data


def _changed_after(ctx: Context, task: Task, after: Sequence[str] | None) -> list[str] | None:
    if after is None:
        return None
    current = queries.needs(ctx.view, task.id, "after")
    # The caller could not have listed what it cannot see, so that stays.
    hidden = {needed for needed in current if not sees(ctx, queries.get(ctx.view, needed))}
    wanted = hidden | {visible(ctx, needed, "after: ").id for needed in after}
    return None if wanted == set(current) else sorted(wanted)


def _changed_text(ctx: Context, task: Task, wording: Wording) -> dict[str, str]:
    changed = {}
    for field, value in wording.text.items():
        current = read_text(ctx.view, task.title_seq if field == "title" else task.body_seq)
        if current is None or current.get(field) != value:
            changed[field] = value
    return changed
