"""From the journal to the envelopes that a peer is owed. Nothing is kept, so sending again is always safe."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from pydantic import BaseModel

from tallyboard.board.peers import envelopes
from tallyboard.kernel import ERASED, Artifact, Context, Store, limits, load_artifact, read_text
from tallyboard.policies.peers import incoming
from tallyboard.projections.mail import queries as messages
from tallyboard.projections.mail.events import EVERYONE
from tallyboard.projections.peers import queries
from tallyboard.projections.peers.queries import Outbound, Peer

# How much is on its way at once. Both are well within what a peer reads of a folder.
WINDOW = 100
_WINDOW_BYTES = 8 * limits.MIB


class Packed(NamedTuple):
    fields: dict[str, Any]
    body: bytes | Artifact


def owed(ctx: Context, peer: Peer) -> list[Packed]:
    """The first that no receipt covers."""
    rows = queries.outbox(ctx.view, peer.name, max(peer.floor, peer.delivered - 1), WINDOW + 1)
    found = []
    for before, row in zip([None, *rows], rows, strict=False):
        if row.number > peer.delivered:
            part, body = _content(ctx, peer.name, row)
            place = {
                "kind": row.data["kind"],
                "id": row.id,
                "number": row.number,
                "after": before and before.id,
            }
            found.append(Packed(place | part.model_dump(exclude_defaults=True), body))
    return found[:WINDOW]


def with_bodies(store: Store, packed: list[Packed]) -> Iterator[tuple[dict[str, Any], bytes]]:
    room = _WINDOW_BYTES
    for fields, body in packed:
        whole = body if isinstance(body, bytes) else b"".join(load_artifact(store.artifacts, body))
        yield fields, whole
        if (room := room - len(whole)) <= 0:
            return


def _content(ctx: Context, peer: str, row: Outbound) -> tuple[BaseModel, bytes | Artifact]:
    item = row.data
    if item["kind"] == "bounce":
        return envelopes.Bounce(
            message=item["envelope"], reason=item.get("reason"), unknown=item["unknown"]
        ), b""
    if item["kind"] == "ack":
        message = queries.envelope_of(ctx.view, peer, item["id"])
        return envelopes.Ack.model_construct(message=message, agent=item["agent"]), b""
    link = queries.link_of(ctx.view, item["thread"])
    assert link is not None
    if item["kind"] == "message":
        return _message(ctx, peer, item["id"], link.id)
    return envelopes.Move(thread=link.id), b""


def _message(ctx: Context, peer: str, message_id: str, link: str) -> tuple[BaseModel, bytes | Artifact]:
    message = messages.find(ctx.view, message_id, None)
    assert message is not None
    data, suffix = message.data, f"@{peer}"
    # An erased message still takes its place and its turn.
    wordless = ["body", *["charter"] * ("turns" in data), *["off_topic"] * ("off_topic" in data)]
    text = read_text(ctx.view, message.seq) or dict.fromkeys(wordless, ERASED)

    def spelled(names: list[str]) -> list[str]:
        return [
            name.removesuffix(suffix) if name.endswith(suffix) else f"@{name}"
            for name in names
            if name != EVERYONE
        ]

    to, cc = data["to"], data.get("cc", [])
    if "turns" in data:
        # Both boards must wait for the same participants, so those whom `*` stood for are named.
        cc = [*cc, *(name for name in data["recipients"] if name not in (*to, *cc))]
    blind = [one.agent for one in messages.deliveries(ctx.view, message.seq) if one.blind]
    # Unchecked, since what is too large for the peer must bounce, and not hold up the rest.
    content = envelopes.Message.model_construct(
        author=message.author,
        to=spelled(to),
        cc=spelled(cc),
        bcc=spelled([name for name in blind if name.endswith(suffix)]),
        thread=link,
        reply_to=queries.envelope_of(ctx.view, peer, data["reply_to"]) if "reply_to" in data else None,
        written_at=message.written_at,
        governed=bool(incoming.participants_on(ctx, peer, message.thread)),
        aside=data.get("aside", False),
        subject=text.get("subject"),
        charter=text.get("charter"),
        off_topic=text.get("off_topic"),
        turns=data.get("turns"),
        need_ack=data.get("need_ack", False),
        close=data.get("closes", False),
    )
    return content, Artifact(data["artifact"], text["sha256"]) if "sha256" in text else text["body"].encode()
