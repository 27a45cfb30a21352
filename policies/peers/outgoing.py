"""Queueing for a peer what concerns its agents. Without an `@` in a name, mail costs no look-up here."""

from collections.abc import Iterable
from typing import Any

from tallyboard.kernel import AUDITORS, BOARD, Context, Decision, Event, Policy, Refusal
from tallyboard.policies import access
from tallyboard.projections import threads
from tallyboard.projections.mail import events as mail_events
from tallyboard.projections.peers import events, queries
from tallyboard.projections.peers.events import Item

NAME = "mail_peers"


def queue(ctx: Context, peer: str, item: Item) -> Decision[None]:
    data: Any = {**item, "peer": peer, "number": queries.every(ctx.view)[peer].queued + 1}
    about = mail_events.about(item["thread"]) if "thread" in item else events.about(peer)
    # Only for whoever caused it, since it may be a blind copy.
    yield events.QUEUED(data, about=about, audience=AUDITORS if item["kind"] == "bounce" else [ctx.agent])


def _standings(ctx: Context) -> dict[str, access.Standing]:
    return {one.name: "current" if one.is_current else "removed" for one in queries.every(ctx.view).values()}


def _peers(ctx: Context, event: Event[Any], names: Iterable[str]) -> list[str]:
    """Those that the names are on. None for what came from one, so that nothing is relayed or echoed."""
    found = {name.rpartition("@")[2] for name in names if access.elsewhere(ctx, name) == "current"}
    return (
        [] if not found or event.actor == BOARD.actor or access.elsewhere(ctx, event.actor) else sorted(found)
    )


def _sent(ctx: Context, event: Event[Any]) -> Decision[None]:
    data = event.data
    for peer in _peers(ctx, event, data["recipients"] if "recipients" in data else [data["to"]]):
        link = queries.link_of(ctx.view, data["thread"])
        if link and link.peer != peer:
            raise Refusal(
                "invalid", "A thread reaches at most one other board. Begin a thread of its own for each."
            )
        if queries.envelope_of(ctx.view, peer, data["id"]) is None:
            yield from queue(ctx, peer, Item(kind="message", id=data["id"], thread=data["thread"]))


def _marked(ctx: Context, event: Event[mail_events.Marked]) -> Decision[None]:
    # The audience is the reader and the author.
    for peer in _peers(ctx, event, event.audience or ()) if event.data["mark"] == "acknowledged" else ():
        thread = (event.about or "").partition(":")[2]
        yield from queue(ctx, peer, Item(kind="ack", id=event.data["id"], thread=thread, agent=event.actor))


def _paused(ctx: Context, event: Event[threads.Moved]) -> Decision[None]:
    """Only for an agent that tried to pass its turns. A message pauses the thread there by itself."""
    if not any(one.type == mail_events.SENT.name for one in ctx.written):
        for peer in _peers(ctx, event, event.audience or ()):
            yield from queue(ctx, peer, Item(kind="pause", thread=event.data["thread"]))


def _resumed(ctx: Context, event: Event[threads.Moved]) -> Decision[None]:
    for peer in _peers(ctx, event, event.data.get("kept", ())):
        yield from queue(ctx, peer, Item(kind="resume", thread=event.data["thread"]))


POLICY = Policy(
    NAME,
    "Mail between boards.",
    react={
        mail_events.SENT: _sent,
        mail_events.COPIED: _sent,
        mail_events.MARKED: _marked,
        threads.PAUSED: _paused,
        threads.RESUMED: _resumed,
    },
    provides=(access.OTHER_BOARDS.provide(_standings),),
)
