"""What keeps agents who converse alone from running away, and lets a person step in."""

from collections.abc import Iterable

from tallyboard.kernel import (
    Action,
    Context,
    Decision,
    Draft,
    Event,
    EventType,
    Policy,
    Refusal,
    Remedy,
    Setting,
    limits,
    listing,
)
from tallyboard.policies import mail
from tallyboard.policies.access import OPERATOR, elsewhere, is_other_operator
from tallyboard.projections import threads
from tallyboard.projections.mail import events, queries
from tallyboard.projections.threads import Member, Moved, Thread

PAUSE_AFTER = Setting.integer(
    "threads.pause_after",
    50,
    1,
    1_000_000,
    "After how many agent messages with no word from the operator a thread without a charter pauses.",
)
MAX_TURNS = Setting.integer(
    "threads.max_turns", 25, 1, limits.TURNS, "The most turns that an agent may give a governed thread."
)


class _OutOfTurns(Refusal):
    """Trying to go past the limit pauses the thread, so that a person is told."""


def resume(ctx: Context, thread_id: str, body: str | None) -> Decision[list[str]]:
    """Everyone has their turns again, but other boards' agents, whom it gives. The message wakes them all."""
    thread = mail.visible_thread(ctx, thread_id)
    if thread.state not in threads.LIFE_CYCLE[threads.RESUMED][0]:
        raise Refusal(
            "conflict", f"Thread {thread.id} is {thread.state}, so it cannot be resumed.", _state(thread)
        )
    members = threads.members(ctx.view, thread.id)
    resumed = _move(threads.RESUMED, thread, members)
    # Not the hidden, since every member sees this event.
    kept = [one.agent for one in members.values() if one.participant and elsewhere(ctx, one.agent)]
    yield resumed._replace(data=Moved(thread=thread.id, kept=kept)) if kept else resumed
    usual = "Resumed for my agents. Each operator resumes their own." if kept else "Resumed. Go on."
    if mail.reached(ctx, thread.id):
        yield from mail.send(ctx, mail.Outgoing({"body": body or usual}, thread=thread.id))
    return kept


def close(ctx: Context, thread_id: str, body: str | None) -> Decision[None]:
    thread = mail.visible_thread(ctx, thread_id)
    if thread.state == "closed":
        return
    if mail.reached(ctx, thread.id):
        yield from mail.send(ctx, mail.Outgoing({"body": body or "Closed."}, thread=thread.id, close=True))
    else:
        # Its others were on a peer that has been removed, or it is a notice from the board.
        yield _move(threads.CLOSED, thread, [ctx.agent])


def unconfirmed(members: dict[str, Member]) -> list[str]:
    return [member.agent for member in members.values() if member.participant and not member.said]


def objection(ctx: Context, thread: Thread) -> Refusal | None:
    """Why the caller cannot write in the thread, even once it has acknowledged all of it."""
    try:
        _require_place(ctx, thread, closes=False, owed=[])
    except Refusal as refusal:
        return refusal
    return None


def _move(kind: EventType[Moved], thread: Thread, audience: Iterable[str]) -> Draft:
    return kind({"thread": thread.id}, about=events.about(thread.id), audience=sorted(audience))


def _state(thread: Thread) -> dict[str, str]:
    return {"thread": thread.id, "state": thread.state}


def _guard(ctx: Context, draft: Draft) -> None:
    if draft.type is not events.SENT:
        return
    thread = threads.find(ctx.view, draft.data["thread"])
    if thread is None:
        if ctx.agent != OPERATOR and draft.data.get("turns", 0) > (most := ctx.setting(MAX_TURNS)):
            raise Refusal(
                "invalid",
                f"must be at most {most}.",
                field=("turns",),
                remedy="The operator can resume a thread that needs more.",
            )
        operators = {OPERATOR, *draft.data.get("observers", ())}
        if "turns" in draft.data and len({ctx.agent, *draft.data["recipients"]} - operators) < 2:
            raise Refusal(
                "invalid", "A governed thread needs two or more agents. Name the others in to or cc."
            )
        return
    if elsewhere(ctx, ctx.agent):
        _guard_arrival(ctx, thread, draft.data.get("closes", False))
        return
    owed = [] if thread.turns is None else queries.owed(ctx.view, ctx.agent, thread.id)
    _require_place(ctx, thread, draft.data.get("closes", False), owed)


def _require_place(ctx: Context, thread: Thread, closes: bool, owed: list[str]) -> None:
    if thread.state == "closed":
        raise _closed(thread)
    if ctx.agent == OPERATOR:
        return
    members = threads.members(ctx.view, thread.id)
    me = members.get(ctx.agent)
    if me is None or (me.hidden and closes) or (thread.turns is not None and not me.participant):
        where = thread.id if thread.turns is None else f"{thread.id}'s opening message"
        raise Refusal(
            "forbidden", f"Only those named in thread {where} may do that. Write to one of them instead."
        )
    if owed:
        raise Refusal(
            "conflict",
            f"{listing(owed)} must be acknowledged first.",
            _state(thread) | {"unacknowledged": owed},
            remedy=Remedy(
                "Read it, then use reply_to or ack_mail.",
                shell="Read it, then use --reply-to or `tallyboard inbox --ack`.",
                page="Read it, then reply to it or mark it as handled.",
                action=Action("Mark handled", "ack_mail", {"ids": owed}),
            ),
        )
    # One last message may always end a thread.
    if not closes:
        _require_turn(thread, me, members)


def _closed(thread: Thread) -> Refusal:
    return Refusal(
        "conflict",
        f"Thread {thread.id} is closed for good.",
        _state(thread),
        remedy=Remedy(
            "Begin a new one if you must.",
            page="Your draft is kept there, and can go out as a new thread.",
            action=Action("Show the thread", view="threads", arguments={"open": f"thread:{thread.id}"}),
        ),
    )


def _guard_arrival(ctx: Context, thread: Thread, closes: bool) -> None:
    """Another board's agent wrote this before it knew of the latest here.

    So in a governed thread only its own turns count, which nothing that crossed it can have changed.
    """
    members, suffix = threads.members(ctx.view, thread.id), f"@{ctx.agent.rpartition('@')[2]}"
    me = members.get(ctx.agent)
    takes_part = thread.opener.endswith(suffix) or any(
        not one.hidden if thread.turns is None else one.participant
        for one in members.values()
        if one.agent.endswith(suffix)
    )
    if closes and (not takes_part or (me and me.hidden)):
        raise Refusal(
            "forbidden", f"{ctx.agent} cannot close thread {thread.id}, which was only copied there."
        )
    if thread.turns is None:
        if thread.state == "closed":
            raise _closed(thread)
        if thread.state == "paused" and not closes:
            raise Refusal("paused", f"Thread {thread.id} is paused at its limit.", _state(thread))
        return
    is_operator, said = is_other_operator(ctx, ctx.agent), me.said if me else 0
    if not (is_operator or (me and me.participant)):
        raise Refusal("forbidden", f"{ctx.agent} is not named in thread {thread.id}'s opening message.")
    if thread.state == "closed" and said >= thread.turns + closes:
        raise _closed(thread)
    if said >= thread.turns and not (closes or is_operator):
        raise Refusal("paused", f"{ctx.agent} has had its turns in thread {thread.id}.", _state(thread))


def _require_turn(thread: Thread, me: Member, members: dict[str, Member]) -> None:
    advice = "Only the operator resumes it. Get on with other work, or end it with close."
    if thread.state == "paused":
        raise Refusal("paused", f"Thread {thread.id} is paused at its limit. {advice}", _state(thread))
    if thread.state == "pending" and me.said:
        names = listing(unconfirmed(members))
        raise Refusal(
            "paused", f"Thread {thread.id} is pending until {names} reply. Wait for mail.", _state(thread)
        )
    if thread.turns is not None and me.said >= thread.turns:
        raise _OutOfTurns(
            "paused",
            f"You have had your {thread.turns} turns, so thread {thread.id} is paused. {advice}",
            _state(thread) | {"state": "paused"},
        )


def _sent(ctx: Context, event: Event[events.Sent]) -> Decision[None]:
    thread = threads.get(ctx.view, event.data["thread"])
    members = threads.members(ctx.view, thread.id)
    # Only those who see the message: the actor of these events may be a Bcc recipient.
    audience = event.audience or ()
    if thread.state == "closed":
        return
    if event.data.get("closes"):
        yield _move(threads.CLOSED, thread, audience)
        return
    if thread.state == "pending":
        if unconfirmed(members):
            return
        yield _move(threads.CONFIRMED, thread, audience)
    if thread.turns is None:
        spent = thread.unattended >= ctx.setting(PAUSE_AFTER)
    else:
        spent = all(member.said >= thread.turns for member in members.values() if member.participant)
    if spent and thread.state != "paused":
        yield _move(threads.PAUSED, thread, audience)


def _refused(ctx: Context, refusal: Refusal) -> Decision[None]:
    if isinstance(refusal, _OutOfTurns):
        thread = threads.get(ctx.view, refusal.details["thread"])
        participants = (one.agent for one in threads.members(ctx.view, thread.id).values() if one.participant)
        yield _move(threads.PAUSED, thread, participants)


POLICY = Policy(
    "threads",
    "Charters, turns and pauses of threads.",
    guard=_guard,
    react={events.SENT: _sent},
    on_refusal=_refused,
    settings=(PAUSE_AFTER, MAX_TURNS),
)
