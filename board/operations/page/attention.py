"""What needs the person, each with the thing itself, so that the page can offer its action."""

from typing import Any, NotRequired, cast

from typing_extensions import TypedDict

from tallyboard.board.extension_points import Need
from tallyboard.board.operations.entries import read
from tallyboard.board.operations.entries.replies import EntryRow
from tallyboard.board.operations.needs.query import NeedRow, as_row, gather
from tallyboard.board.operations.page import schedules
from tallyboard.board.operations.page.thread import ShownMessage, may_reply
from tallyboard.board.operations.page.threads import ConversationRow, conversation, excerpt
from tallyboard.board.operations.spend import budgeting
from tallyboard.board.operations.tasks import status
from tallyboard.board.operations.tasks.replies import ResultRow, TaskRow
from tallyboard.board.operations.tasks.results import result
from tallyboard.board.protocol.arguments import Arguments
from tallyboard.board.protocol.operation import OPERATIONS, Query, named
from tallyboard.board.protocol.replies import BaseReply
from tallyboard.board.render.reply import Reply, compact, maybe
from tallyboard.kernel import Action, Context, clip, journal
from tallyboard.policies import access
from tallyboard.policies.governance import verdicts
from tallyboard.policies.governance.opinions import fence_to_review
from tallyboard.policies.tasks import lookup
from tallyboard.projections import threads
from tallyboard.projections.entries import queries as entries
from tallyboard.projections.landing import queries as landing
from tallyboard.projections.mail import queries as mail
from tallyboard.projections.tasks import queries as tasks

_ABOUT_A_TASK = ("question", "parked", "failed", "stuck", "review")
_TEXT_CHARS = 4000


class TaskWithResult(TaskRow, ResultRow):
    pass


class EntryWithChoices(EntryRow):
    choices: list[verdicts.Choice]


class ActionRow(TypedDict):
    label: str
    operation: NotRequired[str]
    view: NotRequired[str]
    arguments: dict[str, Any]


class AttentionRow(NeedRow):
    priority: int
    # Since when it has waited.
    at: NotRequired[int]
    action: NotRequired[ActionRow]
    task: NotRequired[TaskWithResult]
    message: NotRequired[ShownMessage]
    thread: NotRequired[ConversationRow]
    entry: NotRequired[EntryWithChoices]
    gate: NotRequired[schedules.GateWithStates]
    budget: NotRequired[budgeting.BudgetState]
    # Why landing on a target has stopped.
    stopped: NotRequired[str]


class AttentionReply(BaseReply):
    needs: list[AttentionRow]
    partial: list[str]
    budgets: list[budgeting.BudgetState]


def _offered(ctx: Context, action: Action) -> ActionRow | None:
    if action.operation is not None:
        operation = named(ctx.rules).get(action.operation)
        if operation is None or not access.may(ctx, operation.right):
            return None
    return compact(
        ActionRow(
            label=action.label,
            operation=maybe(action.operation),
            view=maybe(action.view),
            arguments=dict(action.arguments or {}),
        )
    )


def _detailed(ctx: Context, need: Need) -> AttentionRow:
    """A plug-in may use a built-in kind for something else, so nothing is sure to be found."""
    view = ctx.view
    shown = cast(AttentionRow, as_row(need))
    shown["text"] = clip(need.text, _TEXT_CHARS)
    shown["priority"] = need.priority
    if 0 < need.seq <= ctx.head.seq:
        shown["at"] = journal.without_text(view, need.seq - 1, need.seq)[0].at
    if need.action:
        if action := _offered(ctx, need.action):
            shown["action"] = action
    elif need.kind in _ABOUT_A_TASK and (task := tasks.find(view, need.id)) and lookup.sees(ctx, task):
        shown["task"] = {**result(ctx, task), **status.describe(ctx, task)}
        if task.state == "review" and (fence := fence_to_review(view, task)):
            shown["task"]["fence"] = fence
    elif need.kind == "mail" and (message := mail.find(view, need.id, None)):
        shown["message"] = cast(ShownMessage, excerpt(ctx, message))
        shown["message"]["may_reply"] = may_reply(ctx, message)
    elif need.kind == "paused" and (thread := threads.find(view, need.id)):
        shown["thread"] = conversation(ctx, thread)
    elif need.kind == "dispute" and (version := entries.find(view, need.id)):
        row = read.summary(ctx, version, full=True) | {"author": version.author}
        shown["entry"] = EntryWithChoices(**row, choices=verdicts.choices(ctx, version))
    elif need.kind == "landing" and (stopped := landing.target(view, need.id).stopped):
        shown["stopped"] = stopped
    elif need.kind == "gate":
        shown["gate"] = schedules.gate(ctx, need.id)
    elif need.kind == "budget" and (budget := budgeting.warned_of(ctx, need.key)):
        shown["budget"] = budget
    return shown


def _attention(ctx: Context, arguments: Arguments) -> Reply[AttentionReply]:
    found = gather(ctx, ctx.caller.scope.topics)
    needs = [_detailed(ctx, need) for need in found.needs]
    budgets = [budgeting.state(ctx, budget) for budget in budgeting.seen(ctx)]
    return Reply({"needs": needs, "partial": found.partial, "budgets": budgets})


ATTENTION = Query(
    name="attention",
    description="What `needs` lists, each with its task, message, thread, entry, gate or budget.",
    arguments=Arguments,
    reply=AttentionReply,
    right="read",
    tool_sets=(),
    answer=_attention,
)

PROVIDES = (OPERATIONS.provide(ATTENTION),)
