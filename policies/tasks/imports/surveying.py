"""What an import would do: which tasks are new, where their links lead, and what differs in the others."""

from collections import Counter
from collections.abc import Container, Mapping
from typing import NamedTuple, TypedDict

from tallyboard.kernel import Context, listing, quote
from tallyboard.policies.tasks import planning
from tallyboard.policies.tasks.imports import board_ids, fields, graph, matching, updating
from tallyboard.policies.tasks.imports.matching import Planned, Request
from tallyboard.policies.tasks.imports.updating import Finding
from tallyboard.policies.tasks.lookup import sees
from tallyboard.projections.tasks import plans, queries

# The findings that come of a task's links or id, and not of comparing it with the board.
OF_LINKS = ("missing", "orphan", "cancelled", "waiting", "renamed", "renumbered")
_NAMED = 20


class Imported(TypedDict):
    # The board's id for each task, in order.
    ids: list[str]
    prefix: str
    # In a dry run, the positions of those that would be added.
    new: list[int]
    # How many were added, by the state that they came in. `waiting` is done, once its prerequisites are.
    states: dict[str, int]
    # Of those that were added: their dependencies and parents, and how many are ready.
    links: int
    ready: int
    # A task's position, what was found, and the ids or fields that this concerns.
    findings: list[tuple[int, str, list[str]]]
    # For each other plan that had some of its tasks first, one of those.
    shared_with: list[str]
    # If half of it repeats tasks that are taken for another plan's: the first few of those, and how many.
    doubled: tuple[list[str], int]
    # The first few of the unfinished tasks that it once had and now lacks, and how many there are.
    absent: tuple[list[str], int]
    # Whether it finishes an import that was cut short.
    resumed: bool


class Survey(NamedTuple):
    new: dict[str, Planned]
    # The board's tasks for which there is something to write, prerequisites first.
    known: list[Planned]
    ticked: list[Planned]
    summary: Imported


def survey(ctx: Context, request: Request, is_locked: bool) -> Survey:
    """Refuses what it can see that a later batch would."""
    ids, prefix, exceptions = board_ids.assign(ctx, request)
    existing = {name: task for name in ids.values() if (task := queries.find(ctx.view, name))}
    tasks, found = _linked(ctx, request, ids, prefix)
    new = {name: one for name, one in tasks.items() if name not in existing}
    writes, ticked, after_update, shared = set(), [], dict(new), {}
    for name in (name for name in tasks if name in existing):
        seen = updating.compare(ctx, request, existing[name], tasks[name])
        unlinked = found[name] if request.update else []
        found[name] = [
            *seen.findings,
            *(
                ("missing" if kind == "parked" else kind, names)
                for kind, names in unlinked
                if kind != "parked_above"
            ),
        ]
        if seen.is_unnoted and not (request.is_export or matching.is_own(ctx, request, existing[name])):
            shared[matching.first_plan(ctx, existing[name])] = name
        if seen.is_unnoted or (request.update and (seen.brought or seen.agreed is not None)):
            writes.add(name)
        if request.update and not {"after", "parent", "gates", "state"}.isdisjoint(seen.brought):
            after_update[name] = _updated(ctx, tasks[name], seen.brought)
            ticked += [tasks[name]] if seen.brought.get("state") == "done" else []
    batch = {name: one.task for name, one in new.items()}
    for one in new.values():
        planning.topic_for(ctx, one.task, batch)
    waiting, ready = graph.outlook(
        ctx, after_update, walk_board=not is_locked or len(after_update) > len(new)
    )
    for name in waiting & {*new, *(one.id for one in ticked)}:
        found[name].append(("waiting", []))
    for name, why in exceptions.items():
        found[ids[name]].append((why, [name]))
    names = [*ids.values()]
    # A reworded title makes a new task. A tracker's export or a pipe may hold just a part of its plan.
    may_be_reworded = new and existing and not (request.source or request.is_piped)
    summary = Imported(
        ids=names,
        prefix=prefix,
        new=[at for at, name in enumerate(names) if request.dry_run and name in new],
        states=dict(Counter("waiting" if name in waiting else str(one.state) for name, one in new.items())),
        links=sum(len(set(task.after)) + bool(task.parent) for task in batch.values()),
        ready=len(ready & {*new}),
        findings=[(at, *one) for at, name in enumerate(names) for one in found[name]],
        shared_with=[name for plan, name in shared.items() if plan][:_NAMED],
        doubled=_doubled(ctx, request, ids, new),
        absent=_absent(ctx, request, set(names)) if request.update or may_be_reworded else ([], 0),
        resumed=False,
    )
    return Survey(new, [one for one in graph.in_order(tasks) if one.id in writes], ticked, summary)


def _updated(ctx: Context, one: Planned, brought: fields.Fields) -> Planned:
    task = queries.get(ctx.view, one.id)
    now: fields.Fields = fields.on_board(ctx, task) | {"parent": task.parent} | brought
    links = {name: now[name] for name in ("after", "parent", "gates")}
    return one._replace(task=one.task._replace(**links), state=now["state"])


def _doubled(
    ctx: Context, request: Request, ids: Mapping[str, str], new: Container[str]
) -> tuple[list[str], int]:
    """A file that was renamed and edited looks like another plan with the same boilerplate."""
    own = {*ids.values()}
    moved = (one for one in request.tasks if ids[one.id] in new and one.id not in own)
    names = [
        task.id
        for one in moved
        if (task := queries.find(ctx.view, one.id)) and matching.has_title(ctx, task, one)
    ]
    return (names[:_NAMED], len(names)) if 2 * len(names) >= len(ids) else ([], 0)


def _absent(ctx: Context, request: Request, present: set[str]) -> tuple[list[str], int]:
    tasks = (queries.get(ctx.view, name) for name in sorted(plans.tasks_in(ctx.view, request.key) - present))
    names = [task.id for task in tasks if sees(ctx, task) and task.state not in ("done", "cancelled")]
    return names[:_NAMED], len(names)


def _linked(
    ctx: Context, request: Request, ids: Mapping[str, str], prefix: str
) -> tuple[dict[str, Planned], dict[str, list[Finding]]]:
    """The tasks with the board's ids, and what came of the links that lead nowhere."""
    states = {ids[one.id]: one.state for one in request.tasks}
    meant: dict[str, str | None] = {**ids}

    def find(name: str) -> str | None:
        if name not in meant:
            task = matching.find_link(ctx, request, prefix, name)
            meant[name] = task.id if task else None
        return meant[name]

    def is_cancelled(name: str) -> bool:
        return (states.get(name) or queries.state_of(ctx.view, name)) == "cancelled"

    tasks: dict[str, Planned] = {}
    found: dict[str, list[Finding]] = {}
    unresolved = set()
    for one in request.tasks:
        name, notes = ids[one.id], list[Finding]()
        after = {task_id for link in one.task.after if (task_id := find(link))}
        parent = one.task.parent and find(one.task.parent)
        if missing := [link for link in one.task.after if find(link) is None]:
            notes.append(("parked" if one.state == "open" else "missing", missing))
            if one.state in ("open", "parked"):
                reason = f"It depends on {listing(map(quote, missing))}, which its import could not find."
                one = one._replace(state="parked", reason=reason)
                unresolved.add(name)
        if one.task.parent and not parent:
            notes.append(("orphan", [one.task.parent]))
        # Finished work would wait for these for ever.
        if dropped := {other for other in after if one.state == "done" and is_cancelled(other)}:
            notes.append(("cancelled", sorted(dropped)))
        task = one.task._replace(after=sorted(after - dropped), parent=parent)
        tasks[name], found[name] = one._replace(id=name, task=task), notes
    # A parked parent does not hold its parts back, though its prerequisites would have.
    for one in [*graph.in_order(tasks)] if unresolved else ():
        if one.task.parent in unresolved:
            unresolved.add(one.id)
            if one.state == "open":
                reason = f"It is part of {one.task.parent}, which depends on a task that was not found."
                tasks[one.id] = one._replace(state="parked", reason=reason)
                found[one.id].append(("parked_above", [str(one.task.parent)]))
    return tasks, found
