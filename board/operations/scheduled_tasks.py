"""What a task shows of the schedule that added it."""

from typing import Any

from tallyboard.board.extension_points import TASK_FIELDS
from tallyboard.kernel import BOARD, Context
from tallyboard.projections import schedules
from tallyboard.projections.tasks.queries import Task


def _fields(ctx: Context, task: Task) -> dict[str, Any]:
    """Only while it is claimed, which is when a runner needs to know."""
    is_at_work = task.author == BOARD.actor and task.state == "claimed"
    name = schedules.of_last_task(ctx.view, task.id) if is_at_work else None
    return {"schedule": name} if name else {}


PROVIDES = (TASK_FIELDS.provide(_fields),)
