"""Sending and acknowledging mail, of which only its author and recipients can learn."""

from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple, TypedDict

from tallyboard.kernel import (
    BOARD,
    Action,
    Context,
    Decision,
    Draft,
    Policy,
    Refusal,
    Remedy,
    Setting,
    listing,
    quote,
    read_event,
    suggest,
)
from tallyboard.policies.access import OPERATOR, RIGHTS, elsewhere, is_other_operator, peers
from tallyboard.projections import agents, grants, threads
from tallyboard.projections.mail import events, queries
from tallyboard.projections.mail.events import EVERYONE, Mark
from tallyboard.projections.mail.queries import Message
from tallyboard.projections.threads import Thread

PER_HOUR = Setting.integer(
    "mail.per_hour",
    120,
    1,
    1_000_000,
    "How many messages an agent, or all agents of one grant, may send in any hour.",
)

_HOUR_MS = 3_600_000
# How far ahead of this board's clock another's is believed.
_MOST_SKEW_MS = 24 * _HOUR_MS
_LOOK_BACK = 100

_AGENTS = Action("See the agents", view="agents")


class Origin(NamedTuple):
    """What another board has already settled about a message of its own."""

    written_at: int
    aside: bool


class Outgoing(NamedTuple):
    """`text` has the body or its `sha256`, and any subject, charter and off_topic."""

    text: Mapping[str, str]
    artifact: str | None = None
    to: Sequence[str] = ()
    cc: Sequence[str] = ()
    bcc: Sequence[str] = ()
    thread: str | None = None
    reply_to: str | None = None
    need_ack: bool = False
    turns: int | None = None
    close: bool = False
    ack: Sequence[str] = ()
    # With this, it goes to just those named, in a thread that the caller need not have been seen in.
    origin: Origin | None = None


class Posted(TypedDict):
    id: str
    thread: str


class _Envelope(NamedTuple):
    to: list[str]
    cc: list[str]
    recipients: list[str]
    blind: list[str]
    aside: bool


def reader(ctx: Context) -> str | None:
    """Whose mail the caller may see. None for everyone's."""
    return None if ctx.caller.scope.audits else ctx.agent


def visible(ctx: Context, message_id: str) -> Message:
    found = queries.find(ctx.view, message_id, reader(ctx))
    if found is None:
        raise Refusal(
            "not_found",
            f"You have no message {quote(message_id)}.",
            remedy=Remedy("read_mail shows yours.", shell="`tallyboard inbox` shows yours.", page=""),
        )
    return found


def visible_thread(ctx: Context, thread_id: str) -> Thread:
    """The thread, or `not_found` if the caller may not see it."""
    thread = threads.find(ctx.view, thread_id)
    if thread is None and reader(ctx) is None:
        raise Refusal(
            "not_found",
            f"There is no thread {quote(thread_id)}.",
            remedy=Remedy(
                "See `tallyboard thread list`.", page="", action=Action("See the threads", view="threads")
            ),
        )
    if thread is None or not (reader(ctx) is None or ctx.agent in threads.members(ctx.view, thread_id)):
        raise Refusal(
            "not_found",
            f"You are in no thread {quote(thread_id)}.",
            remedy=Remedy(
                "Leave thread out to begin one; you get its id.",
                shell="Leave --thread out to begin one; you get its id.",
            ),
        )
    return thread


def require_known(ctx: Context, name: str) -> str:
    if name != OPERATOR and agents.owner(ctx.view, name) is None:
        if (grant := grants.named(ctx.view, name)) and "work" not in RIGHTS[grant.role]:
            raise Refusal("not_found", f"{name} only reads the board, and takes no mail. Write to an agent.")
        hint = suggest(name, (OPERATOR, *(agent.name for agent in agents.every(ctx.view))))
        remedy = Remedy("See status view=agents.", shell="See `tallyboard agents`.", page="", action=_AGENTS)
        forms = listing(f"AGENT@{peer}" for peer in peers(ctx))
        others = f" Agents of other boards are {forms}." if forms else ""
        raise Refusal(
            "not_found", f"No agent {quote(name)} has joined.{hint}{others}", remedy=None if hint else remedy
        )
    return name


def send(ctx: Context, outgoing: Outgoing) -> Decision[Posted]:
    """Sends a message in the caller's name. Gives its `id` and `thread`."""
    answered = None if outgoing.reply_to is None else visible(ctx, outgoing.reply_to)
    if answered is not None and outgoing.thread not in (None, answered.thread):
        raise Refusal(
            "invalid",
            f"{answered.id} is in thread {answered.thread}.",
            remedy=Remedy("Leave thread out.", shell="Leave --thread out."),
        )
    thread = answered.thread if answered else outgoing.thread
    if thread and not (answered or outgoing.origin):
        visible_thread(ctx, thread)
    if thread and outgoing.turns is not None:
        raise Refusal(
            "invalid",
            "A charter opens a new thread.",
            remedy=Remedy("Leave out `thread` and reply_to.", shell="Leave out --thread and --reply-to."),
        )
    to, cc, recipients, blind, aside = _address(ctx, outgoing, thread, answered)
    if not recipients and not blind:
        raise Refusal(
            "invalid",
            "There is nobody to send it to.",
            remedy=Remedy(
                "Give `to`: *, operator or names from status view=agents.",
                shell="Give --to: *, operator or names from `tallyboard agents`.",
                page="Name an agent that has joined.",
                action=_AGENTS,
            ),
        )
    if answered is not None and queries.delivery(ctx.view, answered.seq, ctx.agent):
        yield from _mark(ctx, answered, "acknowledged")
    yield from mark(ctx, outgoing.ack, "acknowledged")
    seq = ctx.head.seq + 1
    posted = Posted(id=f"m{seq}", thread=thread or f"th{seq}")
    data = events.Sent(id=posted["id"], thread=posted["thread"], to=to, recipients=recipients)
    if cc:
        data["cc"] = cc
    if outgoing.reply_to:
        data["reply_to"] = outgoing.reply_to
    if outgoing.need_ack:
        data["need_ack"] = True
    if "off_topic" in outgoing.text:
        data["off_topic"] = True
    if aside:
        data["aside"] = True
    if outgoing.turns:
        data["turns"] = outgoing.turns
        if observers := [name for name in (ctx.agent, *recipients) if is_other_operator(ctx, name)]:
            data["observers"] = observers
    if outgoing.origin:
        data["written_at"] = min(outgoing.origin.written_at, ctx.wall_ms + _MOST_SKEW_MS)
    elif thread and (heard_ms := _last_heard_ms(ctx, thread)) >= ctx.wall_ms:
        data["written_at"] = heard_ms + 1
    if outgoing.close:
        data["closes"] = True
    if outgoing.artifact:
        data["artifact"] = outgoing.artifact
    about = events.about(posted["thread"])
    yield events.SENT(data, about=about, audience=sorted({ctx.agent, *recipients}), text=outgoing.text)
    for agent in blind:
        yield events.COPIED({**posted, "to": agent}, about=about, audience=sorted({ctx.agent, agent}))
    return posted


def reached(ctx: Context, thread: str, answered: Message | None = None, to: Sequence[str] = ()) -> list[str]:
    """Who would get a message of the caller's in this thread."""
    envelope = _address(ctx, Outgoing({}, to=to), thread, answered)
    return [*envelope.recipients, *envelope.blind]


def _last_heard_ms(ctx: Context, thread: str) -> int:
    """A message is dated after those from another board that it follows, whatever the two clocks say."""
    others = {name for name in threads.members(ctx.view, thread) if elsewhere(ctx, name)}
    seen = queries.latest(ctx.view, thread, None, _LOOK_BACK) if others else ()
    return max((m.written_at for m in seen if m.author in others and not m.data.get("aside")), default=-1)


def notify(ctx: Context, agent: str, subject: str, body: str) -> Decision[None]:
    """A policy's own message. It comes from the board, so the caller who caused it learns nothing of it."""
    seq = ctx.head.seq + 1
    data = events.Sent(id=f"m{seq}", thread=f"th{seq}", to=[agent], recipients=[agent])
    draft = events.SENT(
        data, about=events.about(data["thread"]), audience=[agent], text={"subject": subject, "body": body}
    )
    yield draft._replace(from_board=True)


def mark(ctx: Context, ids: Sequence[str], how: Mark) -> Decision[None]:
    """Marks messages that the caller received as `read` or `acknowledged`."""
    for message_id in ids:
        message = visible(ctx, message_id)
        if queries.delivery(ctx.view, message.seq, ctx.agent) is None:
            raise Refusal(
                "invalid", f"{message.id} was not sent to you, so nothing was marked. Leave it out."
            )
        yield from _mark(ctx, message, how)


def _mark(ctx: Context, message: Message, how: Mark) -> Decision[None]:
    if not getattr(queries.delivery(ctx.view, message.seq, ctx.agent), how):
        audience = sorted({ctx.agent, message.author})
        yield events.MARKED(
            {"id": message.id, "mark": how}, about=events.about(message.thread), audience=audience
        )


def _address(ctx: Context, outgoing: Outgoing, thread: str | None, answered: Message | None) -> _Envelope:
    """A name that the author did not type never shows a Bcc recipient to the others."""
    if outgoing.origin:
        named = _expand(ctx, (*outgoing.to, *outgoing.cc))
        unseen = [agent for agent in _expand(ctx, outgoing.bcc) if agent not in named]
        return _Envelope([*outgoing.to], [*outgoing.cc], named, unseen, outgoing.origin.aside)
    members = threads.members(ctx.view, thread) if thread else {}
    hidden = {one.agent for one in members.values() if one.hidden} - {OPERATOR}
    to = list(dict.fromkeys(outgoing.to)) or (_by_default(ctx, thread, answered, hidden) if thread else [])
    cc, bcc = list(outgoing.cc), list(outgoing.bcc)
    for operator in [name for name in to if name == OPERATOR or is_other_operator(ctx, name)]:
        if thread and not outgoing.to and len(to) > 1 and _has_stepped_in(ctx, operator, thread):
            # The answer reaches that operator unseen, or every later reply would go there too.
            to.remove(operator)
            if _answers(ctx, operator, thread, answered):
                bcc.append(operator)
    # What confirms, spends a turn of or ends a thread must reach those who wait on it.
    if thread and ctx.agent not in hidden and not (hidden & set(to)):
        cc += (
            _by_default(ctx, thread, None, hidden)
            if outgoing.close
            else (m.agent for m in members.values() if m.participant and _is_reachable(ctx, m.agent))
        )
    cc = [
        agent
        for agent in dict.fromkeys(cc)
        if agent not in to and (agent != ctx.agent or agent in outgoing.cc)
    ]
    parties = {ctx.agent, *_expand(ctx, (*to, *cc))}
    # With two or more who are openly in the thread on it, it is no private word.
    aside = bool(parties & hidden) and len(parties - hidden - {OPERATOR}) < 2
    kept_hidden = [] if aside or outgoing.to else [agent for agent in to if agent in hidden]
    to = [agent for agent in to if agent not in kept_hidden]
    recipients = _expand(ctx, (*to, *cc))
    blind = [agent for agent in _expand(ctx, (*bcc, *kept_hidden)) if agent not in recipients]
    return _Envelope(to, cc, recipients, blind, aside)


def _by_default(ctx: Context, thread: str, answered: Message | None, hidden: set[str]) -> list[str]:
    """Those on the message that is answered, or all whom the caller has seen openly in the thread."""
    seen = [answered] if answered else queries.latest(ctx.view, thread, reader(ctx), _LOOK_BACK)
    if ctx.agent in hidden:
        names = [message.author for message in seen if message.author != ctx.agent][:1]
    else:
        open_ones = [message for message in reversed(seen) if answered or not message.data.get("aside")]
        names = [agent for message in open_ones for agent in message.parties]
    # A name that has bounced is no longer a member.
    others = threads.members(ctx.view, thread).keys() - {ctx.agent, BOARD.actor}
    return [agent for agent in dict.fromkeys(names) if agent in others and _is_reachable(ctx, agent)]


def _has_stepped_in(ctx: Context, operator: str, thread: str) -> bool:
    """Whether this board's operator, or another's, has written in a thread that began without it."""
    (opening,) = queries.stretch(ctx.view, thread, None, 0, 1)
    seen = queries.latest(ctx.view, thread, reader(ctx), _LOOK_BACK)
    return operator not in opening.parties and any(message.author == operator for message in seen)


def _answers(ctx: Context, operator: str, thread: str, answered: Message | None) -> bool:
    """A message that names no other answers all that has been written since its author's last."""
    seen = [answered] if answered else queries.latest(ctx.view, thread, reader(ctx), _LOOK_BACK)
    since = takewhile(lambda message: message.author != ctx.agent, seen)
    return any(message.author == operator and not _resumes(ctx, message) for message in since)


def _resumes(ctx: Context, message: Message) -> bool:
    """Whether it was sent by a resume on this board. A peer's `mail.queued` may stand between the two."""
    before = (read_event(ctx.view, message.seq - back) for back in (1, 2))
    kinds = takewhile(lambda kind: kind != events.SENT.name, (one.type for one in before if one))
    return threads.RESUMED.name in kinds


def _is_reachable(ctx: Context, agent: str) -> bool:
    return elsewhere(ctx, agent) != "removed"


def _expand(ctx: Context, names: Sequence[str]) -> list[str]:
    found: list[str] = []
    for name in names:
        if name == EVERYONE:
            found += (agent.name for agent in agents.every(ctx.view) if agent.name != ctx.agent)
        elif not _is_reachable(ctx, name):
            raise Refusal("not_found", f"The board of {name} is no longer a peer of this one. Leave it out.")
        else:
            found.append(name if elsewhere(ctx, name) else require_known(ctx, name))
    return list(dict.fromkeys(found))


def _limit_rate(ctx: Context, draft: Draft) -> None:
    if draft.type is not events.SENT or ctx.agent == OPERATOR:
        return
    most = ctx.setting(PER_HOUR)
    oldest_ms = queries.sent_ms(ctx.view, ctx.agent, ctx.caller.grant, most - 1)
    if oldest_ms is not None and oldest_ms + _HOUR_MS > ctx.now_ms:
        left_s = ctx.seconds_until(oldest_ms + _HOUR_MS)
        who = "Your token's agents" if ctx.caller.grant else "You"
        raise Refusal(
            "paused",
            f"{who} have sent {most} messages within an hour, which is the limit in all threads together. "
            f"Get on with your work; you may send again in {left_s} s.",
            {"retry_in_s": left_s},
        )


POLICY = Policy("mail", "Sending and acknowledging mail.", guard=_limit_rate, settings=(PER_HOUR,))
