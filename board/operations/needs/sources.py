"""What tasks, landing, mail and review need of the person."""

import shlex
from collections.abc import Iterator
from itertools import groupby

from tallyboard.board.extension_points import NEEDS, Need
from tallyboard.board.operations.landing.views import is_served
from tallyboard.board.operations.needs.query import MOST_OF_A_KIND
from tallyboard.board.operations.tasks import status
from tallyboard.board.operations.tasks.results import result
from tallyboard.kernel import ERASED, Context, Topics, event_text, listing, quote, read_text
from tallyboard.policies import access
from tallyboard.policies.governance.opinions import fence_to_review
from tallyboard.policies.tasks import blockers, lookup, questions
from tallyboard.projections import threads
from tallyboard.projections.entries import queries as entries
from tallyboard.projections.landing import queries as landing
from tallyboard.projections.mail import queries as mail
from tallyboard.projections.mail.queries import Message
from tallyboard.projections.tasks import browsing, imports
from tallyboard.projections.tasks import queries as tasks
from tallyboard.projections.tasks.answers import Question
from tallyboard.projections.tasks.queries import Task
from tallyboard.projections.trust import queries as trust

# One more than is shown, so that the query knows when there are more.
_LIMIT = MOST_OF_A_KIND + 1
# Discussions, and mail whose question is shown already, must not crowd out the rest.
_MAIL_READ = 5 * _LIMIT
_NAMED = 3


def _command(words: str, *arguments: str) -> str:
    """Agents choose ids, so one may hold anything, and look like an option."""
    end_of_options = ["--"] * arguments[0].startswith("-")
    return f"tallyboard {words} {shlex.join([*end_of_options, *arguments])}"


def _reader(ctx: Context) -> str | None:
    return access.OPERATOR if ctx.caller.scope.audits else ctx.caller.agent


def _inbox(ctx: Context, topics: Topics) -> tuple[dict[Question, Message], list[Message]]:
    """The waiting mail that asked each question, and the rest. Of several, only the last is taken to ask."""
    reader = _reader(ctx)
    asking: dict[Question, Message] = {}
    rest = []
    for message in mail.newest_waiting(ctx.view, reader, _MAIL_READ) if reader else ():
        question = questions.asked_in(ctx, message)
        if question and question not in asking and topics.covers(tasks.get(ctx.view, question.task).topic):
            asking[question] = message
        else:
            rest.append(message)
    return asking, rest


def _is_chatter(ctx: Context, message: Message) -> bool:
    """One that goes on a discussion among several, and asks nothing of the reader in particular."""
    data, reader = message.data, _reader(ctx)
    if data.get("need_ack") or message.thread == f"th{message.seq}" or reader not in data["recipients"]:
        return False
    answered = mail.find(ctx.view, data.get("reply_to", ""), None)
    return data["to"] != [reader] and not (answered and answered.author == reader)


def _words(ctx: Context, message: Message) -> str:
    said = read_text(ctx.view, message.seq) or {"body": ERASED}
    return ": ".join(filter(None, (said.get("subject"), said.get("body", "(a long message)"))))


def _questions(ctx: Context, topics: Topics) -> Iterator[Need]:
    asked = [task for task in browsing.latest_parked(ctx.view, topics) if tasks.is_question(ctx.view, task)]
    mailed = {question.seq: message for question, message in _inbox(ctx, topics)[0].items()} if asked else {}
    for task in asked:
        seq = task.parked_seq or task.changed_seq
        text = f"{task.holder} asks: {tasks.why_parked(ctx.view, seq)}"
        if message := mailed.get(seq):
            text += f"\nIn mail {message.id}: {_words(ctx, message)}"
        yield Need(
            "question", task.id, f"{task.id}@{seq}", seq, text, _command("task answer", task.id, "ANSWER"), 1
        )


def _parked(ctx: Context, topics: Topics) -> Iterator[Need]:
    for task in browsing.latest_parked(ctx.view, topics):
        if not tasks.is_question(ctx.view, task):
            seq, text = task.parked_seq or task.changed_seq, tasks.why_parked(ctx.view, task.parked_seq)
            command, priority = _command("task reopen", task.id), 3
            if task.rejections or task.returns or task.waits:
                command, priority = _command("task answer", task.id, "ADVICE"), 2
            yield Need("parked", task.id, f"{task.id}@{seq}", seq, text, command, priority)


def _waiting_for(ctx: Context, task: Task, topics: Topics) -> tuple[list[str], str]:
    """The first of the tasks that it holds up, and all of them in words."""
    names, count = browsing.waiting_for(ctx.view, task.id, topics, _NAMED)
    return names, listing(names) + (f" and {count - len(names)} more" if count > len(names) else "")


def _failed(ctx: Context, topics: Topics) -> Iterator[Need]:
    for task in browsing.latest(ctx.view, "failed", topics, _LIMIT):
        shown, (names, who) = status.describe(ctx, task), _waiting_for(ctx, task, topics)
        text = f"{shown['title']}: {f'It holds up {who}. ' if names else ''}{shown['why']}"
        key = f"{task.id}@{task.fence}"
        yield Need("failed", task.id, key, task.changed_seq, text, _command("task reopen", task.id))


def _stuck(ctx: Context, topics: Topics) -> Iterator[Need]:
    """One for each task that holds others up, however many they are, unless it is listed as failed."""
    for dead, seq in browsing.dead_ends(ctx.view, topics, _LIMIT):
        names, who = _waiting_for(ctx, dead, topics)
        if lookup.sees(ctx, dead):
            fate = "has failed" if dead.state == "failed" else "is cancelled"
            about, cause, command = dead.id, f"{dead.id}, which {fate}", _command("task reopen", dead.id)
        else:
            about, cause, command = names[0], lookup.HIDDEN, _command("task show", names[0])
        yield Need("stuck", about, f"{about}@{seq}", seq, f"{who} cannot go on without {cause}", command)


def _reviews(ctx: Context, topics: Topics) -> Iterator[Need]:
    for task in browsing.latest(ctx.view, "review", topics, _LIMIT):
        text = f"{tasks.title(ctx.view, task)}: {result(ctx, task).get('digest', 'no digest')}"
        command = _command(f"verdict --fence {fence_to_review(ctx.view, task)}", task.id, "verify")
        yield Need("review", task.id, f"{task.id}@{task.fence}", task.changed_seq, text, command, 3)


def _imports(ctx: Context, topics: Topics) -> Iterator[Need]:
    stopped = imports.unfinished(ctx.view)
    for import_id in () if not stopped or blockers.is_importing(ctx) else reversed(stopped):
        held = (tasks.get(ctx.view, name) for name in imports.held(ctx.view, import_id, _LIMIT))
        if task := next((task for task in held if topics.covers(task.topic)), None):
            plan = quote(event_text(ctx.view, task.added_seq, "plan"))
            text = f"The import of {plan} stopped part way, and holds its tasks back"
            yield Need("import", task.id, str(import_id), import_id, text, "tallyboard import FILE")


def _queues(ctx: Context, topics: Topics) -> Iterator[Need]:
    if not landing.is_used(ctx.view):
        return
    by_target = sorted(landing.waiting(ctx.view, topics), key=lambda one: one.target)
    for name, queued in groupby(by_target, lambda one: one.target):
        target = landing.target(ctx.view, name)
        waiting = [one for one in queued if target.stopped or not is_served(ctx, target, one)]
        if not waiting:
            continue
        count, since = f"{len(waiting)} task(s) waiting", waiting[0].queued_seq or 0
        text = f"Nobody is landing on {name}, with {count}."
        if target.stopped:
            detail = event_text(ctx.view, target.stopped_seq, "detail") or ""
            text = (
                f"Landing on {name} is stopped ({target.stopped.replace('_', ' ')}), with {count}.\n{detail}"
            )
        # Not by the stop's position: each retry whose output differs makes a new stop.
        key = f"{name}@{since}:{target.stopped or 'no_lander'}"
        seq = max(since, target.stopped_seq or 0)
        yield Need("landing", name, key, seq, text.strip(), "tallyboard land --check CMD", 0)


def _mail(ctx: Context, topics: Topics) -> Iterator[Need]:
    ranked = [(3 if _is_chatter(ctx, message) else 1, message) for message in _inbox(ctx, topics)[1]]
    for priority, message in sorted(ranked, key=lambda one: one[0]):
        # The board reads no replies.
        words = "inbox --ack {}" if message.author == "board" else "send --reply-to {} TEXT"
        text, command = f"{message.author}: {_words(ctx, message)}", f"tallyboard {words.format(message.id)}"
        yield Need("mail", message.id, message.id, message.seq, text, command, priority)


def _paused(ctx: Context, topics: Topics) -> Iterator[Need]:
    member = None if ctx.caller.scope.audits else ctx.caller.agent or ""
    for thread in threads.page(ctx.view, member, "paused", 0, _LIMIT)[0]:
        # A member need not have been sent the first message.
        subject = event_text(ctx.view, thread.seq, "subject") if member is None else None
        text = "The thread has reached its limit" + (f": {subject}" if subject else "")
        key = f"{thread.id}@{thread.last_seq}"
        yield Need("paused", thread.id, key, thread.last_seq, text, _command("thread resume", thread.id))


def _disputes(ctx: Context, topics: Topics) -> Iterator[Need]:
    for uri, number in trust.contested(ctx.view, topics, _LIMIT)[0]:
        version, address = entries.get(ctx.view, uri, number), f"{uri}@{number}"
        text = f"Agents disagree about: {entries.digest(ctx.view, version)}"
        yield Need("dispute", uri, address, version.seq, text, _command("verdict", address, "verify"), 3)


PROVIDES = tuple(
    NEEDS.provide(find)
    for find in (_queues, _questions, _parked, _mail, _paused, _failed, _stuck, _imports, _reviews, _disputes)
)
