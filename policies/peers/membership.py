"""Adding and removing peers."""

from collections import defaultdict

from tallyboard.kernel import AUDITORS, Context, Decision, Refusal, limits, listing, quote, suggest
from tallyboard.policies import mail
from tallyboard.projections import agents, grants
from tallyboard.projections.mail import queries as messages
from tallyboard.projections.peers import events, queries
from tallyboard.projections.peers.queries import Peer


def named(ctx: Context, name: str) -> Peer:
    peer = queries.every(ctx.view).get(name)
    if peer is None or not peer.is_current:
        hint = suggest(name, (one.name for one in queries.current(ctx.view)))
        raise Refusal("not_found", f"There is no peer {quote(name)}.{hint} `tallyboard peer list` has them.")
    return peer


def add(ctx: Context, name: str, key: str, shares_spend: bool) -> Decision[None]:
    peers = queries.every(ctx.view)
    for other in peers.values():
        # What has come is remembered by name, and under another it would all be delivered again.
        is_taken = other.is_current or queries.furthest(ctx.view, other.name)
        if other.key == key and other.name != name and is_taken:
            raise Refusal("conflict", f"This board knows that key as {other.name}. Add it under that name.")
    before = peers.get(name)
    if before and before.is_current:
        if before.key != key:
            raise Refusal("conflict", f"The peer {name} has another key. Remove it first, to replace that.")
        if bool(before.shares_spend) == shares_spend:
            return
    elif len(queries.current(ctx.view)) >= limits.PEERS:
        raise Refusal("too_large", f"A board has at most {limits.PEERS} peers. Remove one first.")
    names = {one.name for one in agents.every(ctx.view)} | {one.name for one in grants.every(ctx.view)}
    if not before and (clashing := sorted(one for one in names if one.endswith(f"@{name}"))):
        raise Refusal(
            "conflict", f"{listing(clashing)} would pass for that peer's. Give the peer another name."
        )
    data = events.Added(peer=name, key=key, shares_spend=shares_spend)
    yield events.ADDED(data, about=events.about(name), audience=AUDITORS)


def remove(ctx: Context, name: str) -> Decision[int]:
    """What was still owed is never sent. Gives how many messages that is, and tells their authors."""
    peer, unsent = named(ctx, name), defaultdict(list)
    for one in queries.outbox(ctx.view, name, peer.delivered, peer.queued):
        if one.data["kind"] == "message" and (message := messages.find(ctx.view, one.data["id"], None)):
            unsent[message.author].append(message.id)
    yield events.REMOVED({"peer": name}, about=events.about(name), audience=AUDITORS)
    for author, ids in unsent.items():
        body = f"{listing(ids)} may not have reached {name}, which is no longer a peer of this board."
        yield from mail.notify(ctx, author, "Not delivered", body)
    return sum(map(len, unsent.values()))
