"""Adding a whole plan, with its finished and parked tasks, beside what the board has of it already.

A small plan takes one command. A large one is matched outside the write lock and takes a command for each
batch. The import holds its tasks back until a last command ends it.
"""

from collections.abc import Iterable, Mapping

from tallyboard.kernel import AUDITORS, Context, Decision, Refusal, event_text, listing, quote
from tallyboard.policies.tasks import planning
from tallyboard.policies.tasks.imports import finishing, updating
from tallyboard.policies.tasks.imports.matching import Planned, Request
from tallyboard.policies.tasks.imports.surveying import Imported, Survey, survey
from tallyboard.policies.tasks.lookup import draft
from tallyboard.projections.tasks import events, imports, queries

# For one hold of the write lock. A link, a label or a path counts as a quarter of a task.
TASKS_PER_BATCH = 400

_EVERY = 2**31


def is_large(request: Request) -> bool:
    return sum(map(_cost, request.tasks)) > TASKS_PER_BATCH


def match(ctx: Context, request: Request) -> tuple[Survey, list[int]]:
    """With the unfinished imports of this plan."""
    found = survey(ctx, request, is_locked=not is_large(request))
    import_ids = _unfinished_of(ctx, request, set(found.summary["ids"]))
    found.summary["resumed"] = bool(import_ids)
    return found, import_ids


def import_small(ctx: Context, request: Request) -> Decision[Imported]:
    found, import_ids = match(ctx, request)
    if request.dry_run:
        return found.summary
    yield from _add(ctx, request.key, found.new, None)
    yield from updating.bring(ctx, request, found.known, ticks=False)
    yield from updating.bring(ctx, request, found.ticked, ticks=True)
    yield from finishing.finish_marked(ctx, {*found.new, *(one.id for one in found.ticked)})
    yield from end(ctx, import_ids)
    return found.summary


def batches(tasks: Iterable[Planned], weight: int = 1) -> list[dict[str, Planned]]:
    found: list[dict[str, Planned]] = []
    room = 0.0
    for one in tasks:
        if (cost := weight * _cost(one)) > room:
            found.append({})
            room = TASKS_PER_BATCH
        found[-1][one.id] = one
        room -= cost
    return found


def add_batch(
    ctx: Context, plan: str, batch: Mapping[str, Planned], import_id: int | None
) -> Decision[int | None]:
    """Gives the import's id, which it has once it holds a task."""
    if import_id is not None and import_id not in imports.unfinished(ctx.view):
        raise Refusal("conflict", "Another caller has finished or cancelled this import meanwhile.")
    return _add(ctx, plan, batch, import_id, hold=True)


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
    return (2 if one.state == "parked" else 1) + parts / 4 + len(one.text.get("body", "")) / 2000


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
        if plan and (2 * shared > len(held) or plan == request.plan):
            found.append(import_id)
    return found


def _add(
    ctx: Context, plan: str, new: Mapping[str, Planned], import_id: int | None, hold: bool = False
) -> Decision[int | None]:
    added = yield from planning.record(ctx, {name: one.task._replace(plan=plan) for name, one in new.items()})
    if hold and added:
        import_id = import_id or ctx.head.seq + 1
        yield imports.HELD({"import_id": import_id, "ids": [*added]}, audience=AUDITORS)
    if done := [name for name in added if new[name].state == "done"]:
        yield imports.MARKED_DONE({"ids": done}, audience=AUDITORS)
    for name in added:
        if new[name].state == "cancelled":
            yield draft(events.CANCELLED, queries.get(ctx.view, name), events.Ended(id=name))
        elif new[name].state == "parked":
            yield from finishing.park(ctx, name, new[name].reason)
    states = {name: {"state": new[name].state} for name in added if new[name].state != "open"}
    yield from updating.note(plan, states)
    yield from planning.recheck_added(ctx, added)
    return import_id
