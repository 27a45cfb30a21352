"""Parked tasks, as things that need the person."""

import shlex
from collections.abc import Iterator

from tallyboard.board.extension_points import NEEDS, Need
from tallyboard.kernel import Context, Topics
from tallyboard.projections.tasks import answers, queries
from tallyboard.projections.tasks.queries import Task


def _need(kind: str, task: Task, text: str, command: str, priority: int) -> Need:
    seq = task.parked_seq or task.changed_seq
    # An id may begin like an option.
    words = f"{'-- ' * task.id.startswith('-')}{shlex.quote(task.id)}"
    return Need(
        kind, task.id, f"{task.id}@{seq}", seq, text, f"tallyboard task {command.format(words)}", priority
    )


def _questions(ctx: Context, topics: Topics) -> Iterator[Need]:
    for task in answers.awaited(ctx.view, topics):
        if queries.is_question(ctx.view, task):
            text = f"{task.holder} asks: {queries.why_parked(ctx.view, task.parked_seq)}"
            yield _need("question", task, text, "answer {} ANSWER", 1)


def _parked(ctx: Context, topics: Topics) -> Iterator[Need]:
    for task in answers.awaited(ctx.view, topics):
        if not queries.is_question(ctx.view, task):
            text = queries.why_parked(ctx.view, task.parked_seq)
            if task.rejections or task.returns or task.waits:
                yield _need("parked", task, text, "answer {} ADVICE", 2)
            else:
                yield _need("parked", task, text, "reopen {}", 3)


PROVIDES = (NEEDS.provide(_questions), NEEDS.provide(_parked))
