"""Adding a whole plan, with its finished and parked tasks, beside what the board has of it already."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypedDict

from tallyboard.kernel import Context, Decision, journal, limits
from tallyboard.policies import leases as lease_rules
from tallyboard.policies.tasks import matching, planning, references
from tallyboard.policies.tasks.lookup import draft, sees
from tallyboard.policies.tasks.matching import Planned
from tallyboard.policies.tasks.planning import NewTask
from tallyboard.projections.tasks import events, queries
from tallyboard.projections.tasks.queries import Task


class Request(NamedTuple):
    tasks: Sequence[Planned]
    # Put before the ids, should another plan have taken them.
    stem: str
    dry_run: bool = False


class Imported(TypedDict):
    # The board's id for each task, in order.
    ids: list[str]
    prefix: str
    # How many were added, by the state that they came in.
    states: dict[str, int]
    # A task's position, what was found, and the ids or fields that this concerns.
    findings: list[tuple[int, str, list[str]]]


def import_plan(ctx: Context, request: Request) -> Decision[Imported]:
    prefix = matching.prefix_for(ctx, request.tasks, request.stem)
    ids = {one.id: prefix + one.id for one in request.tasks} | matching.made_up_ids(ctx, request.tasks)
    new: dict[str, Planned] = {}
    findings: list[tuple[int, str, list[str]]] = []
    for position, one in enumerate(request.tasks):
        task, missing = _linked(ctx, one.task, ids, prefix)
        one = one._replace(id=ids[one.id], task=task)
        if (existing := queries.find(ctx.view, one.id)) is not None:
            findings += [(position, *found) for found in _compare(ctx, existing, one)]
        else:
            findings += [(position, *found) for found in missing]
            new[one.id] = one
    batch = {
        name: one.task if one.state == "open" else one.task._replace(paths=()) for name, one in new.items()
    }
    if request.dry_run:
        for task in batch.values():
            planning.topic_for(ctx, task, batch)
    else:
        yield from planning.record(ctx, batch)
        for one in new.values():
            yield from _put_in_state(ctx, one)
        yield from planning.settle_added(ctx, batch)
    states: dict[str, int] = dict(Counter(one.state for one in new.values()))
    return Imported(ids=[*ids.values()], prefix=prefix, states=states, findings=findings)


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


def _compare(ctx: Context, existing: Task, one: Planned) -> Iterator[tuple[str, list[str]]]:
    """What the file says now that it did not say when the task was added."""
    if "place" not in one.text and matching.kinship(ctx, existing, one) == "none":
        yield "taken", []
        return
    first = journal.event(ctx.view, existing.added_seq)
    if first is None or first.text is None:
        return
    after = set(one.task.after)
    differs = {
        "title": first.text.get("title") != one.text["title"],
        "body": any(first.text.get(field) != one.text.get(field) for field in ("body", "sha256")),
        "priority": first.data["priority"] != one.task.priority,
        "labels": set(first.data.get("labels", ())) != set(one.task.labels),
        "parent": existing.parent != one.task.parent,
        "dependencies": after != set(references.as_added(ctx, first).get("after", ()))
        and after != set(queries.needs(ctx.view, existing.id, "after")),
        "state": one.state in ("done", "cancelled") and existing.state not in ("done", "cancelled"),
    }
    if fields := [name for name, is_other in differs.items() if is_other]:
        yield "changed", fields


def _put_in_state(ctx: Context, one: Planned) -> Decision[None]:
    """Only a holder finishes or parks a task, so the importer holds it for that instant."""
    if one.state == "open":
        return
    task = queries.get(ctx.view, one.id)
    if one.state == "cancelled":
        yield draft(events.CANCELLED, task)
    else:
        if task.state == "blocked":
            yield draft(events.READY, task)
        terms = lease_rules.terms(ctx, limits.CLAIM_MIN_S * 1000)
        yield draft(events.CLAIMED, task, attempt=1, **terms)
        kind, word = (events.DONE, "Done") if one.state == "done" else (events.PARKED, "Put aside")
        yield draft(kind, task, {"digest": f"{word} before it was imported."}, fence=terms["fence"])
    # Only now, or that claim would have taken them from whoever holds them.
    if one.task.paths:
        yield draft(events.EDITED, task, paths=list(dict.fromkeys(one.task.paths)))
