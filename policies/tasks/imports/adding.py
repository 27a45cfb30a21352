"""Adding a whole plan, with its finished and parked tasks, beside what the board has of it already.

A small plan takes one command. A large one is matched outside the write lock and takes a command for each
batch. The import holds its tasks back until a last command ends it.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypedDict

from tallyboard.kernel import (
    AUDITORS,
    Context,
    Decision,
    Refusal,
    event_text,
    listing,
    quote,
    read_event,
)
from tallyboard.policies.tasks import planning, references
from tallyboard.policies.tasks.imports import finishing, graph, matching
from tallyboard.policies.tasks.imports.matching import Planned
from tallyboard.policies.tasks.lookup import draft, sees
from tallyboard.policies.tasks.planning import NewTask
from tallyboard.projections.tasks import events, imports, queries
from tallyboard.projections.tasks.queries import Task

# For one hold of the write lock. A link, a label or a path counts as a quarter of a task.
TASKS_PER_BATCH = 400

_EVERY = 2**31


class Request(NamedTuple):
    tasks: Sequence[Planned]
    # Put before the ids, should another plan have taken them.
    stem: str
    dry_run: bool = False


class Imported(TypedDict):
    # The board's id for each task, in order.
    ids: list[str]
    prefix: str
    # How many were added, by the state that they came in. `waiting` is done, once its prerequisites are.
    states: dict[str, int]
    # A task's position, what was found, and the ids or fields that this concerns.
    findings: list[tuple[int, str, list[str]]]
    # Whether it finishes an import that was cut short.
    resumed: bool


class Matched(NamedTuple):
    new: dict[str, Planned]
    summary: Imported
    # The unfinished imports of this plan.
    import_ids: list[int]


def is_large(request: Request) -> bool:
    return sum(map(_cost, request.tasks)) > TASKS_PER_BATCH


def match(ctx: Context, request: Request) -> Matched:
    """Refuses what it can see that a later batch would."""
    prefix = matching.prefix_for(ctx, request.tasks, request.stem)
    ids = {one.id: prefix + one.id for one in request.tasks} | matching.generated_ids(ctx, request.tasks)
    states = {ids[one.id]: one.state for one in request.tasks}
    new: dict[str, Planned] = {}
    findings: list[tuple[int, str, list[str]]] = []
    for position, one in enumerate(request.tasks):
        task, missing = _linked(ctx, one.task, ids, prefix)
        # Finished work would wait for these for ever.
        dropped = [name for name in task.after if one.state == "done" and _is_cancelled(ctx, name, states)]
        if dropped:
            missing.append(("cancelled", dropped))
            task = task._replace(after=sorted(set(task.after) - set(dropped)))
        one = one._replace(id=ids[one.id], task=task)
        if (existing := queries.find(ctx.view, one.id)) is not None:
            findings += [(position, *found) for found in _compare(ctx, existing, one, dropped)]
        else:
            findings += [(position, *found) for found in missing]
            new[one.id] = one
    batch = {name: one.task for name, one in new.items()}
    for task in batch.values():
        planning.topic_for(ctx, task, batch)
    waiting = graph.done_too_early(ctx, new, walk_board=is_large(request))
    names = [*ids.values()]
    findings += [(position, "waiting", []) for position, name in enumerate(names) if name in waiting]
    taken = {names[position] for position, kind, _ in findings if kind == "taken"}
    import_ids = _unfinished_of(ctx, request, set(names) - taken)
    counts = dict(Counter("waiting" if name in waiting else str(one.state) for name, one in new.items()))
    summary = Imported(ids=names, prefix=prefix, states=counts, findings=findings, resumed=bool(import_ids))
    return Matched(new, summary, import_ids)


def import_small(ctx: Context, request: Request) -> Decision[Imported]:
    matched = match(ctx, request)
    if not request.dry_run:
        yield from _add(ctx, matched.new, None)
        yield from finishing.finish_marked(ctx, matched.new)
        yield from end(ctx, matched.import_ids)
    return matched.summary


def batches(new: Mapping[str, Planned]) -> list[dict[str, Planned]]:
    """No task is linked to one of a later batch."""
    found: list[dict[str, Planned]] = []
    room = 0.0
    for one in graph.prerequisites_first(new):
        if (cost := _cost(one)) > room:
            found.append({})
            room = TASKS_PER_BATCH
        found[-1][one.id] = one
        room -= cost
    return found


def add_batch(ctx: Context, batch: Mapping[str, Planned], import_id: int | None) -> Decision[int | None]:
    """Gives the import's id, which it has once it holds a task."""
    if import_id is not None and import_id not in imports.unfinished(ctx.view):
        raise Refusal("conflict", "Another caller has finished or cancelled this import meanwhile.")
    return _add(ctx, batch, import_id, hold=True)


def end(ctx: Context, import_ids: Iterable[int], outcome: imports.Outcome = "finished") -> Decision[None]:
    for import_id in sorted(set(import_ids) & set(imports.unfinished(ctx.view))):
        yield imports.ENDED({"import_id": import_id, "outcome": outcome}, audience=AUDITORS)
        ctx.continue_later()


def cancel(ctx: Context, plan: str) -> Decision[int]:
    """Gives up the unfinished imports of a plan. Gives how many tasks they had added."""
    plans = {import_id: _plan_of(ctx, import_id) for import_id in imports.unfinished(ctx.view)}
    import_ids = [import_id for import_id, name in plans.items() if name == plan]
    if not import_ids:
        others = listing(quote(name) for name in plans.values() if name)
        raise Refusal(
            "not_found",
            f"No import of {quote(plan)} is unfinished." + (f" These are: {others}." if others else ""),
        )
    count = sum(len(imports.held(ctx.view, import_id, _EVERY)) for import_id in import_ids)
    yield from end(ctx, import_ids, "cancelled")
    return count


def _cost(one: Planned) -> float:
    task = one.task
    parts = len(task.after) + len(task.labels) + len(task.paths) + len(task.inputs)
    return (3 if one.state == "parked" else 1) + parts / 4 + len(one.text.get("body", "")) / 2000


def _plan_of(ctx: Context, import_id: int) -> str | None:
    """None unless the caller's grant covers all that the import holds."""
    topics = ctx.caller.scope.topics
    if not all(map(topics.covers, imports.topics(ctx.view, import_id))):
        return None
    first = queries.get(ctx.view, imports.held(ctx.view, import_id, 1)[0])
    return event_text(ctx.view, first.added_seq, "plan")


def _unfinished_of(ctx: Context, request: Request, ids: set[str]) -> list[int]:
    """By their tasks, since a file may have been renamed, and many plans come from standard input."""
    found = []
    for import_id in imports.unfinished(ctx.view):
        held = imports.held(ctx.view, import_id, _EVERY)
        shared = len(ids.intersection(held))
        plan = shared and _plan_of(ctx, import_id)
        if plan and (2 * shared > len(held) or plan == request.tasks[0].text["plan"]):
            found.append(import_id)
    return found


def _is_cancelled(ctx: Context, name: str, planned: Mapping[str, str]) -> bool:
    return (planned.get(name) or queries.state_of(ctx.view, name)) == "cancelled"


def _add(
    ctx: Context, new: Mapping[str, Planned], import_id: int | None, hold: bool = False
) -> Decision[int | None]:
    added = yield from planning.record(ctx, {name: one.task for name, one in new.items()})
    if hold and added:
        import_id = import_id or ctx.head.seq + 1
        yield imports.HELD({"import_id": import_id, "ids": [*added]}, audience=AUDITORS)
    if done := [name for name in added if new[name].state == "done"]:
        yield imports.MARKED_DONE({"ids": done}, audience=AUDITORS)
    for name in added:
        if new[name].state == "cancelled":
            yield draft(events.CANCELLED, queries.get(ctx.view, name), events.Ended(id=name))
        elif new[name].state == "parked":
            yield from finishing.hold_and_release(
                ctx, queries.get(ctx.view, name), events.PARKED, "Put aside"
            )
    yield from planning.recheck_added(ctx, added)
    return import_id


def _linked(
    ctx: Context, task: NewTask, ids: Mapping[str, str], prefix: str
) -> tuple[NewTask, list[tuple[str, list[str]]]]:
    """The task with the board's ids in its links, and the links that lead nowhere."""

    def find(name: str) -> str | None:
        if name in ids:
            known = queries.find(ctx.view, ids[name])
            return ids[name] if known is None or sees(ctx, known) else None
        known = queries.find(ctx.view, prefix + name)
        return known.id if known and sees(ctx, known) else None

    after = {name: find(name) for name in task.after}
    parent = task.parent and find(task.parent)
    missing = [("missing", [name]) for name, found in after.items() if found is None]
    if task.parent and not parent:
        missing.append(("orphan", [task.parent]))
    return task._replace(after=[*filter(None, after.values())], parent=parent), missing


def _compare(
    ctx: Context, existing: Task, one: Planned, dropped: Sequence[str]
) -> Iterator[tuple[str, list[str]]]:
    """What the file says now that it did not say when the task was added."""
    if "place" not in one.text and matching.kinship(ctx, existing, one) == "none":
        yield "taken", []
        return
    first = read_event(ctx.view, existing.added_seq)
    if first is None or first.text is None:
        return
    after = set(one.task.after)
    differs = {
        "title": first.text.get("title") != one.text["title"],
        "body": any(first.text.get(field) != one.text.get(field) for field in ("body", "sha256")),
        "priority": first.data["priority"] != one.task.priority,
        "labels": set(first.data.get("labels", ())) != set(one.task.labels),
        "parent": existing.parent != one.task.parent,
        "dependencies": after != set(references.as_added(ctx, first).get("after", ())) - set(dropped)
        and after != set(queries.needs(ctx.view, existing.id, "after")) - set(dropped),
        "state": one.state in ("done", "cancelled")
        and existing.state not in ("done", "cancelled")
        and not imports.is_marked(ctx.view, existing.id),
    }
    if fields := [name for name, is_other in differs.items() if is_other]:
        yield "changed", fields
