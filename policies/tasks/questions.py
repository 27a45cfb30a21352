"""Answering a task that its holder parked, with a note or by a reply to the mail that asked."""

from tallyboard.kernel import BOARD, Context, Decision, Event, Policy, Refusal
from tallyboard.policies import access
from tallyboard.policies.tasks.lookup import draft
from tallyboard.projections import agents, grants
from tallyboard.projections.mail import events as mail_events
from tallyboard.projections.mail import queries as mail
from tallyboard.projections.mail.queries import Message
from tallyboard.projections.tasks import answers, events, queries
from tallyboard.projections.tasks.answers import Question
from tallyboard.projections.tasks.queries import Task

_LOOK_BACK = 50


def answer(ctx: Context, task: Task, note: str) -> Decision[bool]:
    """False if it only repeats the last note. The caller reopens the task."""
    access.require(ctx, "plan", f"Answering {task.id}, or leaving a note on it,")
    is_own = queries.is_question(ctx.view, task) and access.is_own(ctx, task.holder or "", task.fence or 0)
    if is_own and ctx.agent != access.OPERATOR:
        raise Refusal(
            "forbidden",
            f"The question on {task.id} was asked by you, or with your token.",
            remedy="Leave it to the person or another planner.",
            about=queries.resource(task.id),
            topic=task.topic,
        )
    earlier = [(one.by, one.answer) for one in answers.of_task(ctx.view, task)[:1]]
    if earlier == [(ctx.agent, note)] and not task.parked and task.state != "failed":
        return False
    data = events.Answered(id=task.id)
    if task.parked and task.parked_seq:
        data["parked"] = task.parked_seq
    yield draft(events.ANSWERED, task, data, {"note": note})
    return True


def _answered_mail(ctx: Context, reply: Message) -> Message | None:
    """The message that it names, or else the last that somebody else wrote in its thread."""
    if reply.thread == f"th{reply.seq}":
        return None
    named = mail.find(ctx.view, reply.data.get("reply_to", ""), None)
    if named is not None and named.author != reply.author:
        return named
    earlier = mail.latest(ctx.view, reply.thread, reply.author, _LOOK_BACK)
    return next((one for one in earlier if one.author != reply.author and one.seq < reply.seq), None)


def asked_in(ctx: Context, asking: Message) -> Question | None:
    """The question of the task that its author held then, or had just parked. Of two, neither."""
    questions = answers.asked_by(ctx.view, asking.author, asking.seq, _LOOK_BACK)
    if held := [one for one in questions if asking.seq < one.seq]:
        return held[0] if len(held) == 1 else None
    last = max(questions, key=lambda one: one.seq, default=None)
    if last is None or not (_is_open(ctx, last) or answers.answered_at(ctx.view, last) > asking.seq):
        return None
    return None if answers.has_claimed_between(ctx.view, asking.author, last.seq, asking.seq) else last


def _is_open(ctx: Context, question: Question) -> bool:
    task = queries.get(ctx.view, question.task)
    return bool(task.parked) and task.parked_seq == question.seq


def _may_answer(ctx: Context, name: str, asker: str, task: Task) -> bool:
    """Without a token every agent may plan, and a fellow worker's reply must not free a task."""
    if name == access.OPERATOR:
        return True
    owner = agents.owner(ctx.view, name)
    if not (owner and owner[0]):
        return name == task.author
    grant = grants.named(ctx.view, owner[0])
    return (
        grant is not None
        and "plan" in access.RIGHTS[grant.role]
        and grant.topics.covers(task.topic)
        and owner != agents.owner(ctx.view, asker)
    )


def _take_as_answer(ctx: Context, reply: Message, only: Question | None = None) -> Decision[None]:
    asking = None if reply.author == BOARD.actor else _answered_mail(ctx, reply)
    question = asking and asked_in(ctx, asking)
    if asking is None or question is None or only not in (None, question):
        return
    task = queries.get(ctx.view, question.task)
    if task.state in ("done", "cancelled") or not _may_answer(ctx, reply.author, asking.author, task):
        return
    if "artifact" in reply.data:
        if only is not None:
            return
        raise Refusal(
            "too_large",
            f"This reply answers the question on {task.id}, and is too long for a hand-over.",
            remedy="Store it as an entry, and name that in a short reply.",
        )
    data = events.Answered(id=task.id, parked=question.seq, message=reply.seq, reply_to=asking.seq)
    yield draft(events.ANSWERED, task, data)._replace(from_board=only is not None)
    if _is_open(ctx, question):
        reopened = draft(events.REOPENED, task, events.Reopened(id=task.id, spent=task.spent))
        yield reopened._replace(from_board=only is not None)


def _sent(ctx: Context, event: Event[mail_events.Sent]) -> Decision[None]:
    return _take_as_answer(ctx, Message(event.seq, event.data["thread"], event.actor, event.at, event.data))


def _parked(ctx: Context, event: Event[events.Released]) -> Decision[None]:
    """The reply may have come between the mail and the release, and would never be read."""
    question = Question(event.data["id"], event.data["fence"], event.seq)
    for reply in mail.inbox(ctx.view, event.actor, question.fence, _LOOK_BACK, unread=True)[0]:
        yield from _take_as_answer(ctx, reply, question)


POLICY = Policy(
    "task_questions",
    "Takes a planner's reply to the mail of an agent that parked a task as the answer.",
    react={mail_events.SENT: _sent, events.PARKED: _parked},
)
