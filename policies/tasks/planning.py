"""Adding tasks."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import count, islice
from typing import Any, NamedTuple

from tallyboard.kernel import (
    ALL_TOPICS,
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
)
from tallyboard.policies import access
from tallyboard.policies.tasks import references
from tallyboard.policies.tasks.cycles import refuse_cycles
from tallyboard.policies.tasks.lookup import sees, visible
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

DEFAULT_TOPIC = "general"
DEFAULT_PRIORITY = 2


class Wording(NamedTuple):
    """A task's text: `title`, and `body` or, for a body in `artifact`, its `sha256`."""

    text: Mapping[str, str]
    artifact: str | None = None


class NewTask(NamedTuple):
    """A task that is to be added, with the fields of `add_tasks`."""

    wording: Wording
    id: str | None = None
    topic: str | None = None
    # By default its parent's, as are the labels.
    priority: int | None = None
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
    # The key of the plan that it is imported from.
    plan: str | None = None


# What `HOLDS` would say of a task with these fields, for an import's summary and its dry run.
WOULD_HOLD = ExtensionPoint[Callable[[Context, NewTask], bool]]("what would hold new tasks back")


def add(ctx: Context, tasks: Sequence[NewTask]) -> Decision[list[str]]:
    """All or nothing. Tasks may refer to each other, in any order."""
    free = _free_ids(ctx, tasks)
    ids = [task.id or next(free) for task in tasks]
    batch: dict[str, NewTask] = {}
    for task_id, task in zip(ids, tasks, strict=True):
        first = batch.setdefault(task_id, task)
        if (first.wording.text, first[1:]) != (task.wording.text, task[1:]):
            raise Refusal("invalid", f"Two different tasks have the id {quote(task_id)}. Give each its own.")
    added = yield from record(ctx, {name: inherited(ctx, name, batch) for name in batch})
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
        check_depth(ctx, parent)
    return added


def recheck_added(ctx: Context, added: Mapping[str, NewTask]) -> Decision[None]:
    for task_id in dict.fromkeys((*added, *_parents(added))):
        yield from recheck(ctx, task_id, tell_holder=True)


def _parents(tasks: Mapping[str, NewTask]) -> list[str]:
    return list(dict.fromkeys(task.parent for task in tasks.values() if task.parent))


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
        return visible(ctx, task.parent, "parent: ", "parent").topic
    if topics.covers(DEFAULT_TOPIC):
        return DEFAULT_TOPIC
    if len(topics.patterns) == 1 and topics.patterns[0].reach != "*":
        return topics.patterns[0].root
    raise Refusal("invalid", f"Give each task a topic. Your grant covers {topics}.")


def inherited(ctx: Context, task_id: str, batch: Mapping[str, NewTask]) -> NewTask:
    """With its parent's priority and labels, where it names none. Else no worker might be looking for it."""
    task = batch[task_id]
    # One that is sent again is compared as it was given.
    parent = task.parent if task.parent and queries.find(ctx.view, task_id) is None else None
    for _ in range(limits.PARENT_DEPTH):
        if parent is None or (task.priority is not None and task.labels):
            break
        saved = queries.find(ctx.view, parent)
        if (above := saved or batch.get(parent)) is None:
            break
        priority = above.priority if task.priority is None else task.priority
        task = task._replace(priority=priority, labels=task.labels or above.labels)
        parent = None if saved else above.parent
    return task


def _topic_of(ctx: Context, task_id: str, batch: Mapping[str, NewTask]) -> str:
    return topic_for(ctx, batch[task_id], batch) if task_id in batch else queries.get(ctx.view, task_id).topic


def _added(ctx: Context, task_id: str, task: NewTask) -> events.Added:
    max_attempts = task.max_attempts or ctx.setting(MAX_ATTEMPTS)
    priority = DEFAULT_PRIORITY if task.priority is None else task.priority
    data = events.Added(id=task_id, priority=priority, max_attempts=max_attempts)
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
    if task.plan:
        data["plan"] = task.plan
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
    ignored = {"artifact", "plan", "not_before_ms"} | (
        {"max_attempts"} if task.max_attempts is None else set()
    )
    # What it inherited may have been edited since.
    if task.parent and task.priority is None:
        ignored.add("priority")
    if task.parent and not task.labels:
        ignored.add("labels")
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
                page="Use another id, or edit that task.",
            ),
        )


def _check_links(ctx: Context, task_id: str, task: NewTask, batch: Mapping[str, NewTask]) -> None:
    for needed in task.after:
        if needed not in batch:
            visible(ctx, needed, f"Task {quote(task_id)}, after: ", "after")
    if task.parent is not None and not (task.parent in batch and queries.find(ctx.view, task.parent) is None):
        require_say_over(
            ctx, visible(ctx, task.parent, f"Task {quote(task_id)}, parent: ", "parent"), "Adding a child to"
        )


def require_say_over(ctx: Context, parent: Task, what: str) -> None:
    """A child holds its parent back, so adding or removing one is a kind of edit."""
    if parent.author != ctx.agent and not (parent.state == "claimed" and parent.holder == ctx.agent):
        access.require(ctx, "plan", f"{what} {parent.id}, which you neither added nor hold,")


def check_depth(ctx: Context, parent: str, levels_below: int = 1) -> None:
    above = queries.lineage(ctx.view, queries.get(ctx.view, parent))
    if any(islice(above, max(0, limits.PARENT_DEPTH - levels_below), None)):
        raise Refusal(
            "too_large",
            f"Tasks nest at most {limits.PARENT_DEPTH} deep.",
            remedy=Remedy(
                "Use `after` for a chain of steps.",
                shell="Use --after for a chain of steps.",
                page="Use After for a chain of steps.",
            ),
        )
