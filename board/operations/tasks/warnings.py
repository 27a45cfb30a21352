"""What a plan may say, but probably does not mean.

Each is read from the board and not from the call's events, so that a retry is told too.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from tallyboard.kernel import Context, Refusal, listing, quote, suggest
from tallyboard.policies import entries
from tallyboard.policies.tasks import lookup
from tallyboard.policies.tasks.editing import Edit
from tallyboard.policies.tasks.planning import NewTask
from tallyboard.projections import agents
from tallyboard.projections.tasks import events, queries

_NAMED = 3
# Each is compared with every agent's name.
_ASSIGNEES_COMPARED = 20
_NUMBERS = re.compile(r"[0-9]+")


def of_added(ctx: Context, tasks: Sequence[NewTask], ids: Sequence[str]) -> str | None:
    warnings = (
        *_finished_parents(ctx, zip((task.parent for task in tasks), ids, strict=False)),
        *_missing_inputs(ctx, (text for task in tasks for text in task.inputs)),
        *islice(_misspelt_assignees(ctx, (task.assignee for task in tasks)), _NAMED),
    )
    return " ".join(warnings) or None


def of_edited(ctx: Context, edit: Edit) -> str | None:
    task = lookup.visible(ctx, edit.id)
    warnings = [
        *_finished_parents(ctx, [(edit.parent, task.id)]),
        *_missing_inputs(ctx, edit.inputs or ()),
        *_misspelt_assignees(ctx, [edit.assignee]),
    ]
    if edit.note and not edit.state and task.state in ("done", "cancelled"):
        warnings.append(f"{task.id} is {task.state}. Nobody acts on the note, unless it is reopened.")
    if edit.review is False and task.state == "review":
        warnings.append(f"{task.id} is in review already, and stays there until a verdict.")
    if edit.after and task.state == "done":
        warnings.append(f"{task.id} is done already. It waits for no prerequisite, unless it is reopened.")
    if edit.state == "open" and edit.assignee is None and (kept := of_taken(ctx, task.id)):
        warnings.append(kept)
    return " ".join(warnings) or None


def of_taken(ctx: Context, task_id: str) -> str | None:
    """Who may claim a task that this call took from its holder, where that is or was not anyone."""
    written = {event.type: event.data for event in ctx.written}
    if (holder := written.get(events.REOPENED.name, {}).get("holder")) is None:
        return None
    if assignee := queries.get(ctx.view, task_id).assignee:
        return f"{task_id} is assigned to {assignee}, so nobody else can claim it."
    if "assignee" in written.get(events.EDITED.name, {}):
        return f"{task_id} is no longer assigned to {holder}, so anyone can claim it."
    return None


def _finished_parents(ctx: Context, links: Iterable[tuple[str | None, str]]) -> Iterator[str]:
    def is_over(task_id: str) -> bool:
        task = queries.find(ctx.view, task_id)
        return task is not None and task.state in ("done", "cancelled") and lookup.sees(ctx, task)

    if ended := {
        parent: None for parent, child in links if parent and is_over(parent) and not is_over(child)
    }:
        yield f"A finished parent waits for no new child, unless it is reopened: {listing(ended, _NAMED)}."


def _missing_inputs(ctx: Context, inputs: Iterable[str]) -> Iterator[str]:
    def reasons() -> Iterator[str]:
        for text in dict.fromkeys(inputs):
            where = entries.recognise(ctx, text)
            # Outside the caller's topics, a warning or its absence would tell whether the entry exists.
            if where is not None and ctx.caller.scope.allows(where.topic):
                try:
                    entries.visible(ctx, where)
                except Refusal as refusal:
                    yield refusal.message

    if missing := list(islice(reasons(), _NAMED + 1)):
        yield "An input names no entry, which is fine only if it is a file or will be written."
        yield from missing[:_NAMED]
        if len(missing) > _NAMED:
            yield "There are more such inputs."


def _misspelt_assignees(ctx: Context, assignees: Iterable[str | None]) -> Iterator[str]:
    """Agents belong to no topic, and every caller can list them."""
    unknown = (name for name in dict.fromkeys(assignees) if name and agents.owner(ctx.view, name) is None)
    names = list(islice(unknown, _ASSIGNEES_COMPARED))
    known = [agent.name for agent in agents.every(ctx.view)] if names else []
    for name in names:
        # worker-3 beside worker-1 is one that has not started yet.
        others = [other for other in known if _NUMBERS.sub("0", other) != _NUMBERS.sub("0", name)]
        same = [other for other in others if other.casefold() == name.casefold()]
        if hint := suggest(name, same, cutoff=0) or suggest(name, others, cutoff=0.65):
            yield f"No agent {quote(name)} has joined, and only it may claim what is assigned to it.{hint}"
