"""One task for a person: what `status` leaves out, and its fields as a form needs them."""

from typing import Any, Literal, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from tallyboard.board.operations.tasks.effects import Related, related
from tallyboard.board.operations.tasks.handover import body_of
from tallyboard.board.protocol import values
from tallyboard.board.protocol.arguments import Arguments
from tallyboard.board.protocol.operation import OPERATIONS, Query
from tallyboard.board.protocol.replies import BaseReply
from tallyboard.board.render.reply import Reply, compact, maybe
from tallyboard.kernel import Artifact, Context, artifacts, read_event
from tallyboard.kernel.storage import Store
from tallyboard.policies.tasks import lookup, readiness, references
from tallyboard.projections import reviews
from tallyboard.projections.tasks import browsing, queries
from tallyboard.projections.tasks import references as stored
from tallyboard.projections.tasks.events import HANDED_IN, State
from tallyboard.projections.tasks.queries import Task

_SHOWN = 10


class OneTaskArguments(Arguments):
    id: values.Id = Field(description="The task.")


class ReviewStanding(TypedDict):
    state: Literal["needed", "waiting", "approved", "sent_back", "passed_over"]
    by: NotRequired[str]


class Note(TypedDict):
    by: str
    at: int


class StandingReply(BaseReply):
    holds_up: list[Related]
    holds_up_total: int
    review: NotRequired[ReviewStanding]
    progress: NotRequired[Note]
    # Whether another task or a gate keeps it from being done.
    waits: bool


class FieldsReply(BaseReply):
    id: str
    state: State
    title: str
    body: str
    priority: int
    after: list[str]
    parent: str
    assignee: str
    labels: list[str]
    paths: list[str]
    inputs: list[str]
    gates: list[str]
    review: bool
    max_attempts: int
    delay_s: int


def _review(ctx: Context, task: Task) -> ReviewStanding | None:
    last = next(iter(reviews.of_task(ctx.view, task.id, 1)), None)
    if task.state == "review":
        return ReviewStanding(state="waiting")
    if task.state in HANDED_IN:
        if last and (last.fence, last.verdict) == (task.fence, "endorse"):
            return ReviewStanding(state="approved", by=last.agent)
        return ReviewStanding(state="passed_over") if task.review else None
    if last and (last.fence, last.verdict) == (task.fence, "contest"):
        return ReviewStanding(state="sent_back", by=last.agent)
    return ReviewStanding(state="needed") if task.review and task.state != "cancelled" else None


def _standing(ctx: Context, arguments: OneTaskArguments) -> Reply[StandingReply]:
    task = lookup.visible(ctx, arguments.id)
    held_up = browsing.held_up(ctx.view, task, ctx.caller.scope.topics)
    noted = read_event(ctx.view, task.progress_seq) if task.progress_seq else None
    return Reply(
        compact(
            StandingReply(
                holds_up=[related(ctx, one) for one in held_up[:_SHOWN]],
                holds_up_total=len(held_up),
                review=maybe(_review(ctx, task)),
                progress=maybe(Note(by=noted.actor, at=noted.at) if noted else None),
                waits=readiness.waits_for_others(ctx, task),
                cursor=ctx.head.cursor,
            )
        )
    )


def _fields(ctx: Context, arguments: OneTaskArguments) -> Reply[FieldsReply]:
    """Without what lies outside the caller's topics, which an edit leaves as it is."""
    view, task = ctx.view, lookup.visible(ctx, arguments.id)
    body, topics = body_of(view, task), references.topics(ctx, task.inputs, unwritten=True)

    def seen(*names: str | None) -> list[str]:
        return [name for name in names if name and lookup.sees(ctx, queries.get(view, name))]

    def read_body(reply: Reply[Any], store: Store) -> None:
        if isinstance(body, Artifact):
            reply.head["body"] = b"".join(artifacts.load(store.artifacts, body)).decode()

    head = FieldsReply(
        id=task.id,
        state=task.state,
        title=queries.title(view, task),
        body=body if isinstance(body, str) else "",
        priority=task.priority,
        after=seen(*queries.needs(view, task.id, "after")),
        parent="".join(seen(task.parent)),
        assignee=task.assignee,
        labels=task.labels,
        paths=task.paths,
        inputs=[text for text in stored.inputs(view, task) if ctx.caller.scope.allows(topics.get(text))],
        gates=task.gates,
        review=task.review,
        max_attempts=task.max_attempts,
        delay_s=ctx.seconds_until(task.not_before_ms) if task.not_before_ms else 0,
        cursor=ctx.head.cursor,
    )
    return Reply(head, complete=read_body)


STANDING = Query(
    name="task_standing",
    description="What a task holds up, how its review stands, and whose its progress note is.",
    arguments=OneTaskArguments,
    reply=StandingReply,
    right="read",
    tool_sets=(),
    answer=_standing,
)
FIELDS = Query(
    name="task_fields",
    description="A task's own fields, uncut, as `edit_task` takes them.",
    arguments=OneTaskArguments,
    reply=FieldsReply,
    right="read",
    tool_sets=(),
    answer=_fields,
)

PROVIDES = (OPERATIONS.provide(STANDING), OPERATIONS.provide(FIELDS))
