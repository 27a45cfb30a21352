"""Telling a holder that its task is no longer the one that it was handed."""

from tallyboard.kernel import Context, Decision, Event, Policy
from tallyboard.policies import access, mail
from tallyboard.projections.mail.events import SENT
from tallyboard.projections.tasks import events, queries

# Priority and labels only decide who gets a task.
_OF_THE_WORK = frozenset({"rewrites", "after", "paths", "assignee"})


def _tell_holder(ctx: Context, event: Event[events.Edited]) -> Decision[None]:
    task = queries.get(ctx.view, event.data["id"])
    holder = task.holder if task.state == "claimed" else None
    if holder is None or holder == event.actor or _OF_THE_WORK.isdisjoint(event.data):
        return
    subject = f"Your task {task.id} was edited"
    # One edit may be two events.
    told = any(one.type == SENT.name and (one.text or {}).get("subject") == subject for one in ctx.written)
    if not told and access.agent_topics(ctx, holder).covers(task.topic):
        body = f"{event.actor} has changed it since you claimed it. Read it again: status with id {task.id}."
        yield from mail.notify(ctx, holder, subject, body)


POLICY = Policy("task_edits", "Tells a holder that its task was edited.", react={events.EDITED: _tell_holder})
