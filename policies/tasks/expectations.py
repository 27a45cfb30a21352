"""Refusing to steer a task that is no longer as the caller saw it."""

from typing import NamedTuple

from tallyboard.kernel import Context, Refusal, Remedy, cursor_position
from tallyboard.projections.tasks.events import State
from tallyboard.projections.tasks.queries import Task


class Expectation(NamedTuple):
    state: State | None = None
    # A cursor. The state alone would not tell one claim or question from the next.
    unchanged_since: str | None = None


def require(ctx: Context, task: Task, expected: Expectation) -> None:
    now = f"claimed by {task.holder}" if task.state == "claimed" else _worded(task.state)
    if expected.state and expected.state != task.state:
        cause = f"{task.id} is {now} now, not {_worded(expected.state)}."
    elif change := _change(ctx, task, expected.unchanged_since):
        cause = f"{task.id} was {change} after you looked, and is {now}."
    else:
        return
    remedy = Remedy("Look at it again.", page="Nothing was changed. Look at it again.")
    raise Refusal("conflict", cause, {"state": task.state}, remedy=remedy)


def _worded(state: State) -> str:
    return "in review" if state == "review" else state


def _change(ctx: Context, task: Task, cursor: str | None) -> str | None:
    """Progress notes do not count, or a busy holder could never be stopped."""
    if cursor is None:
        return None
    seen = cursor_position(ctx.view, cursor)
    changes = {"claimed": task.fence, "parked": task.parked_seq, "edited": task.edited_seq}
    return next((change for change, seq in changes.items() if (seq or 0) > seen), None)
