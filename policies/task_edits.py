"""Telling a holder that its task is no longer the one that it was handed."""

from tallyboard.kernel import Context, Decision, Policy
from tallyboard.policies import access, mail
from tallyboard.policies.tasks.planning import AFTER_EDIT
from tallyboard.projections.tasks.queries import Task

# Priority and labels only decide who gets a task.
_OF_THE_WORK = frozenset({"rewrites", "after", "paths", "assignee"})


def _tell_holder(ctx: Context, task: Task, changed: set[str]) -> Decision[None]:
    holder = task.holder if task.state == "claimed" else None
    if holder is None or holder == ctx.agent or not changed & _OF_THE_WORK:
        return
    if access.agent_topics(ctx, holder).covers(task.topic):
        body = f"{ctx.agent} has changed it since you claimed it. Read it again: status with id {task.id}."
        yield from mail.notify(ctx, holder, f"Your task {task.id} was edited", body)


POLICY = Policy(
    "task_edits", "Tells a holder that its task was edited.", provides=(AFTER_EDIT.provide(_tell_holder),)
)
