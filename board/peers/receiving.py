"""From a peer's checked envelopes to the journal, each in one command."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, cast

from pydantic import ValidationError

from tallyboard.board.dispatch.commands import delete_unowned
from tallyboard.board.operations.mail import send
from tallyboard.board.peers import envelopes
from tallyboard.board.peers.envelopes import Envelope
from tallyboard.board.protocol.operation import Supplies
from tallyboard.board.workspace.locate import NOWHERE
from tallyboard.kernel import BOARD, Caller, Context, Decision, Refusal, Scope, Topics
from tallyboard.kernel.kernel import Kernel
from tallyboard.kernel.transaction import Write
from tallyboard.policies.governance import credentials
from tallyboard.policies.mail import Origin
from tallyboard.policies.peers import incoming, outgoing
from tallyboard.policies.peers.incoming import Arrival, Effect, Held, Numbering
from tallyboard.projections.peers import queries
from tallyboard.projections.peers.events import Reason
from tallyboard.projections.peers.queries import Peer

_AS_IN_SAY = {"subject", "charter", "off_topic", "turns", "need_ack", "close"}


class Taken(NamedTuple):
    """What came of the envelopes that were offered. `has` and `lacks` are for the receipt."""

    new: int = 0
    has: str | None = None
    lacks: str | None = None
    # Why the next one waits.
    held: Refusal | None = None


class Receiver:
    def __init__(self, kernel: Kernel, peer: Peer) -> None:
        self._kernel, self._peer = kernel, peer

    async def take(self, offered: Iterable[Envelope]) -> Taken:
        """In any order, and with any repeats."""
        numbered = {}
        for envelope in offered:
            with suppress(ValidationError):
                one = envelopes.Numbered.model_validate(envelope.fields)
                numbered[Numbering(one.id, one.number, one.after)] = envelope
        in_order = sorted(numbered, key=lambda which: which.number)
        named = {name for which in in_order for name in (which.id, which.after) if name}
        had = await self._kernel.read(
            lambda ctx: {name for name in named if queries.has_received(ctx.view, self._peer.name, name)}
        )
        new, held = 0, None
        try:
            for which in in_order:
                if which.id not in had and (which.after is None or which.after in had):
                    new += await self._take_one(which, numbered[which])
                    had.add(which.id)
        except Refusal as refusal:
            held = refusal
        has = next((which.id for which in reversed(in_order) if which.id in had), None)
        lacks = next((which.after for which in in_order if which.id not in had), None)
        return Taken(new, has, None if lacks in had else lacks, held)

    async def note(self, receipt: envelopes.Receipt) -> None:
        said = incoming.Receipt(receipt.signed_at, receipt.furthest, receipt.has, receipt.lacks)

        def is_news(ctx: Context) -> bool:
            peer = incoming.require_current(ctx, self._peer)
            return incoming.delivered_by(ctx, peer, said) != peer.delivered

        if await self._kernel.read(is_news):
            await self._write(self._board, lambda ctx: incoming.note_receipt(ctx, self._peer, said))

    @property
    def _board(self) -> str:
        return f"{BOARD.actor}@{self._peer.name}"

    async def _take_one(self, which: Numbering, envelope: Envelope) -> bool:
        async def take(actor: str, effect: Effect, why: str | None = None) -> bool:
            return bool(
                await self._write(actor, lambda ctx: incoming.take(ctx, self._peer, which, effect, why))
            )

        supplies = Supplies(self._kernel.store, NOWHERE, self._kernel.read, partial(self._write, self._board))
        try:
            is_new = await take(*await self._effect(envelope, supplies))
        except Refusal as refusal:
            # A commit that may have happened may own the body.
            if refusal.code != "outcome_unknown":
                await delete_unowned(self._kernel, supplies.saved)
            is_final = refusal.code in incoming.REASONS and "retry_in_s" not in refusal.details
            if isinstance(refusal, Held) or not is_final:
                raise
            # Only a message bounces, so that no two boards bounce for ever.
            is_message = envelope.fields["kind"] == "message"
            effect = partial(incoming.refuse, cast(Reason, refusal.code)) if is_message else incoming.ignore
            return await take(
                self._board, effect, None if credentials.find(refusal.message) else refusal.message
            )
        await delete_unowned(self._kernel, supplies.saved)
        return is_new

    async def _effect(self, envelope: Envelope, supplies: Supplies) -> tuple[str, Effect]:
        """With the name that it acts as."""
        fields = envelope.fields
        try:
            match fields["kind"]:
                case "message":
                    message = envelopes.Message.model_validate(fields)
                    return await self._message(message, envelope.body.decode(), supplies)
                case "ack":
                    ack = envelopes.Ack.model_validate(fields)
                    return await self._ack(ack)
                case "bounce":
                    bounce = envelopes.Bounce.model_validate(fields)
                    known: dict[str | None, Reason | None] = {None: None, **{r: r for r in incoming.REASONS}}
                    reason = known.get(bounce.reason, "invalid")
                    return self._board, partial(incoming.bounced, bounce.message, reason, bounce.unknown)
                case "pause" | "resume" as kind:
                    return self._board, partial(
                        incoming.move, kind, envelopes.Move.model_validate(fields).thread
                    )
        except (ValidationError, UnicodeDecodeError):
            pass
        raise Refusal("invalid", "This release cannot read that envelope.")

    async def _ack(self, ack: envelopes.Ack) -> tuple[str, Effect]:
        agent = f"{ack.agent}@{self._peer.name}"
        # Only a name that was written to may come to stand in the journal.
        if await self._kernel.read(lambda ctx: incoming.sent_to(ctx, self._peer.name, ack.message, agent)):
            return agent, partial(incoming.acknowledge, ack.message)
        return self._board, incoming.ignore

    async def _message(self, message: envelopes.Message, body: str, supplies: Supplies) -> tuple[str, Effect]:
        lists = {"to": message.to, "cc": message.cc, "bcc": message.bcc}
        arguments = send.SayArguments.parse(
            message.model_dump(include=_AS_IN_SAY)
            | {field: [*map(self._qualified, names)] for field, names in lists.items()}
            | {"agent": f"{message.author}@{self._peer.name}", "body": body}
        )
        given, checked = (
            [*message.to, *message.cc, *message.bcc],
            [*arguments.to, *arguments.cc, *arguments.bcc],
        )
        addressed = dict.fromkeys(name for raw, name in zip(given, checked, strict=True) if raw[:1] != "@")
        prepared = await send.prepare(arguments, supplies)
        prepared = prepared._replace(origin=Origin(message.written_at, message.aside))
        arrival = Arrival(prepared, message.thread, message.reply_to, [*addressed], message.governed)
        return str(arguments.agent), partial(incoming.deliver, arrival)

    def _qualified(self, name: str) -> str:
        return f"{name[1:]}@{self._peer.name}" if name.startswith("@") else name

    async def _write(self, actor: str, decide: Callable[[Context], Decision[Any]]) -> Any:
        # Rates count by grant, and so for the peer as a whole. No real grant's name begins with `@`.
        caller = Caller(
            Scope(Topics(()), actor), "worker", f"@{self._peer.name}", "peer", "say", is_present=False
        )

        def as_given(ctx: Context, result: Any) -> Any:
            return result

        outcome = await self._kernel.write(
            Write(lambda ctx: caller, as_given, as_given, decide, outgoing.NAME)
        )
        if isinstance(outcome, Refusal):
            raise outcome
        return outcome
