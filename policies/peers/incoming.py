"""What a peer's envelopes and receipts do here. Their signatures were checked before the lock was taken."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tallyboard.kernel import AUDITORS, Context, Decision, Refusal, limits, listing
from tallyboard.policies import access, mail
from tallyboard.policies.peers.outgoing import queue
from tallyboard.projections import agents, threads
from tallyboard.projections.mail import events as mail_events
from tallyboard.projections.mail import queries as messages
from tallyboard.projections.mail.queries import Message
from tallyboard.projections.peers import events, queries
from tallyboard.projections.peers.events import Item, Reason, Received
from tallyboard.projections.peers.queries import Peer

_HOUR_MS = 3_600_000

# A bounce carries no words of the peer's, since the notice of it comes from the board.
REASONS: dict[Reason, str] = {
    "not_found": "none of its recipients is there",
    "invalid": "it breaks a rule there, such as the scan for credentials or the most turns for a thread",
    "too_large": "it is too large",
    "forbidden": "you are no participant of its thread",
    "paused": "its thread is paused there, or you have had your turns",
    "conflict": "its thread is closed there",
}


class Numbering(NamedTuple):
    """Where an envelope stands among its sender's. `after` is the id of the one before, if any."""

    id: str
    number: int
    after: str | None


class Arrival(NamedTuple):
    """A message, with names as this board has them, and its thread and `reply_to` as envelopes' ids."""

    outgoing: mail.Outgoing
    link: str
    reply_to: str | None
    # Those that it names as this board's, in the envelope's order.
    addressed: Sequence[str]
    # Whether it follows a charter that names agents of this board.
    is_governed: bool


# What an envelope does. It adds to the data of `mail.received`, which is written after it.
Effect = Callable[[Context, Received], Decision[None]]


class Held(Refusal):
    """The envelope is neither taken nor bounced."""


def require_current(ctx: Context, peer: Peer) -> Peer:
    now = queries.with_key(ctx.view, peer.key)
    if now is None or now.name != peer.name:
        raise Held("forbidden", f"{peer.name} is no longer a peer of this board.")
    return now


def _is_next(ctx: Context, peer: Peer, which: Numbering) -> bool:
    """By ids and not by numbers, which a board that was restored gives out a second time."""
    return not queries.has_received(ctx.view, peer.name, which.id) and (
        which.after is None or queries.has_received(ctx.view, peer.name, which.after)
    )


def take(
    ctx: Context, peer: Peer, which: Numbering, effect: Effect, why: str | None = None
) -> Decision[bool]:
    """False if another process was first. `why` is the cause of a refusal, for the operator."""
    require_current(ctx, peer)
    if not _is_next(ctx, peer, which):
        return False
    # `mail.per_hour` counts only what is delivered.
    oldest_ms = queries.received_ms(ctx.view, peer.name, limits.ENVELOPES_AN_HOUR - 1)
    if oldest_ms is not None and oldest_ms + _HOUR_MS > ctx.now_ms:
        left_s = ctx.seconds_until(oldest_ms + _HOUR_MS)
        raise Held("paused", f"{peer.name} has sent too many envelopes.", {"retry_in_s": left_s})
    data = Received(peer=peer.name, number=which.number, envelope=which.id)
    yield from effect(ctx, data)
    about = mail_events.about(data["thread"]) if "thread" in data else events.about(peer.name)
    yield events.RECEIVED(data, about=about, audience=AUDITORS, text={"reason": why} if why else None)
    return True


def deliver(arrival: Arrival, ctx: Context, data: Received) -> Decision[None]:
    """To those who are here. A charter needs them all, or its thread would be pending for ever."""
    peer, outgoing = data["peer"], arrival.outgoing
    unknown = {name for name in arrival.addressed if not _has_joined(ctx, name)}
    indexes = [index for index, name in enumerate(arrival.addressed) if name in unknown]
    if unknown == {*arrival.addressed} or (outgoing.turns and unknown & {*outgoing.to, *outgoing.cc}):
        yield from refuse("not_found", ctx, data, indexes)
        return
    thread = queries.linked_thread(ctx.view, peer, arrival.link)
    if arrival.is_governed and thread is None and queries.has_received(ctx.view, peer, arrival.link):
        # The charter bounced, and this would begin a thread without its limits.
        yield from refuse("conflict", ctx, data)
        return
    answered = queries.message_in(ctx.view, peer, arrival.reply_to) if arrival.reply_to else None
    to, cc, bcc = (
        [n for n in names if n not in unknown] for names in (outgoing.to, outgoing.cc, outgoing.bcc)
    )
    posted = yield from mail.send(
        ctx,
        outgoing._replace(
            to=to,
            cc=cc,
            bcc=bcc,
            thread=thread,
            reply_to=answered if answered and messages.find(ctx.view, answered, ctx.agent) else None,
        ),
    )
    data.update({"id": posted["id"], "thread": posted["thread"], "link": arrival.link})
    if unknown:
        yield from queue(ctx, peer, Item(kind="bounce", envelope=data["envelope"], unknown=indexes))


def _has_joined(ctx: Context, name: str) -> bool:
    """So not `*`, nor an agent of another peer."""
    return name == access.OPERATOR or agents.owner(ctx.view, name) is not None


def refuse(reason: Reason, ctx: Context, data: Received, unknown: Sequence[int] = ()) -> Decision[None]:
    data["refused"] = reason
    item = Item(kind="bounce", envelope=data["envelope"], reason=reason, unknown=[*unknown])
    yield from queue(ctx, data["peer"], item)


def ignore(ctx: Context, data: Received) -> Decision[None]:
    yield from ()


def sent_to(ctx: Context, peer: str, envelope: str, agent: str) -> Message | None:
    message = messages.find(ctx.view, queries.message_in(ctx.view, peer, envelope) or "", agent)
    return message if message and messages.delivery(ctx.view, message.seq, agent) else None


def acknowledge(envelope: str, ctx: Context, data: Received) -> Decision[None]:
    if message := sent_to(ctx, data["peer"], envelope, ctx.agent):
        data["thread"] = message.thread
        yield from mail.mark(ctx, [message.id], "acknowledged")


def addressed(ctx: Context, peer: str, message: Message) -> list[str]:
    """The peer's agents that a message of this board's is for, in the order of its envelope."""
    blind = [one.agent for one in messages.deliveries(ctx.view, message.seq) if one.blind]
    return [name for name in (*message.data["recipients"], *blind) if name.endswith(f"@{peer}")]


def bounced(
    envelope: str, reason: Reason | None, indexes: Sequence[int], ctx: Context, data: Received
) -> Decision[None]:
    """Without a `reason`, the other recipients have it."""
    peer = data["peer"]
    sent = queries.outbound(ctx.view, peer, envelope)
    if sent is None or sent.bounced or sent.data["kind"] != "message":
        return
    message = messages.find(ctx.view, sent.data["id"], None)
    assert message is not None
    everyone = addressed(ctx, peer, message)
    unknown = [name for index, name in enumerate(everyone) if index in indexes]
    data["thread"], about = message.thread, mail_events.about(message.thread)
    bounce = mail_events.Bounced(
        peer=peer,
        id=message.id,
        thread=message.thread,
        reason=reason or "not_found",
        missed=everyone if reason else unknown,
        unknown=unknown,
    )
    yield mail_events.BOUNCED(bounce, about=about, audience=[message.author])
    why = f"{listing(unknown)} has not joined there" if unknown else REASONS[reason or "not_found"]
    result = "Nobody there has it." if reason else "Its other recipients have it."
    # It could never be confirmed.
    if reason and "turns" in message.data and participants_on(ctx, peer, message.thread):
        result += f" Thread {message.thread} is closed, so begin a new one."
        if threads.get(ctx.view, message.thread).state != "closed":
            yield threads.CLOSED({"thread": message.thread}, about=about, audience=sorted(message.parties))
    body = f"{peer} bounced {message.id}: {why}. {result}"
    yield from mail.notify(ctx, message.author, "Not delivered", body)


def participants_on(ctx: Context, peer: str, thread: str) -> list[threads.Member]:
    members = threads.members(ctx.view, thread).values()
    return [one for one in members if one.participant and one.agent.endswith(f"@{peer}")]


def move(kind: str, link: str, ctx: Context, data: Received) -> Decision[None]:
    """Another operator's `resume` gives turns to its own agents, and none to this board's."""
    peer = data["peer"]
    thread = threads.find(ctx.view, queries.linked_thread(ctx.view, peer, link) or "")
    if thread is None or thread.state == "closed" or not (theirs := participants_on(ctx, peer, thread.id)):
        return
    audience = [one.agent for one in threads.members(ctx.view, thread.id).values() if one.participant]
    data["thread"], about = thread.id, mail_events.about(thread.id)
    if kind == "pause" and thread.state == "active":
        yield threads.PAUSED({"thread": thread.id}, about=about, audience=audience)
    # Each renewal takes a message since the last, so `mail.per_hour` bounds these notices too.
    elif kind == "resume" and (spent := [one.agent for one in theirs if one.said]):
        yield threads.RENEWED({"thread": thread.id, "agents": spent}, about=about, audience=audience)
        if thread.state != "active":
            body = (
                f"The operator of {peer} has resumed thread {thread.id}, which is still {thread.state} here. "
                f"For your agents to go on too, run `tallyboard thread resume {thread.id}`."
            )
            yield from mail.notify(ctx, access.OPERATOR, "A thread waits for you", body)


class Receipt(NamedTuple):
    """What a board has of another's envelopes, by their ids."""

    signed_at: int
    # The highest that it ever took.
    furthest: str | None
    # Of those that it was just offered: the highest that it has, and the one missing before the rest.
    has: str | None
    lacks: str | None


def delivered_by(ctx: Context, peer: Peer, receipt: Receipt) -> int:
    """The number up to which a receipt shows the peer to have everything.

    Only a later receipt can lower it: the peer was restored, and is sent again what it lost.
    """
    furthest, has, lacks = (
        one.number if name and (one := queries.outbound(ctx.view, peer.name, name)) else None
        for name in (receipt.furthest, receipt.has, receipt.lacks)
    )
    number = max(peer.floor, furthest or 0, has or 0)
    if number >= peer.delivered:
        return number
    if receipt.signed_at < peer.signed_at:
        return peer.delivered
    if furthest or receipt.furthest is None:
        return number
    # Its furthest is of a history that this board has lost, and says nothing.
    return max(number, min(peer.delivered, lacks - 1)) if lacks else peer.delivered


def note_receipt(ctx: Context, peer: Peer, receipt: Receipt) -> Decision[None]:
    peer = require_current(ctx, peer)
    if (number := delivered_by(ctx, peer, receipt)) != peer.delivered:
        data = events.Delivered(peer=peer.name, number=number, signed_at=receipt.signed_at)
        yield events.DELIVERED(data, about=events.about(peer.name), audience=AUDITORS)
