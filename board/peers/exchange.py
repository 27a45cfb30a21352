"""One board's side of an exchange with one peer, whatever carries the bytes."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pydantic import ValidationError

from tallyboard.board.peers import envelopes, packing, settings
from tallyboard.board.peers.envelopes import Envelope, Receipt
from tallyboard.board.peers.receiving import Receiver, Taken
from tallyboard.board.user_state import saved_heads, signing
from tallyboard.kernel import Context, Refusal
from tallyboard.kernel.kernel import Kernel
from tallyboard.policies.peers import incoming
from tallyboard.projections.peers import queries
from tallyboard.projections.peers.queries import Peer
from tallyboard.projections.spend import queries as spend

_RECEIPT = "receipt"


class Stranger(Refusal):
    def __init__(self) -> None:
        super().__init__("forbidden", "That is no envelope for this board from one of its peers.")


def signer(board: str, *, make: bool = False) -> Ed25519PrivateKey:
    path = settings.key_path(board)
    if make:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    elif not path.exists():
        raise Refusal(
            "unavailable",
            f"This board's private key, {path}, is gone. Restore it, or give each peer a new one from "
            "`tallyboard peer key`.",
        )
    return signing.key(path)


def latest_receipt(found: Iterable[Envelope]) -> Receipt | None:
    receipts = []
    for envelope in found:
        with suppress(ValidationError):
            if envelope.fields.get("kind") == _RECEIPT:
                receipts.append(Receipt.model_validate(envelope.fields))
    return max(receipts, key=lambda one: one.signed_at, default=None)


def total_spend(ctx: Context) -> dict[str, int]:
    return spend.total(ctx.view, spend.Filter())._asdict()


class Exchange:
    def __init__(self, kernel: Kernel, board: str, peer: Peer) -> None:
        self._kernel, self._board, self.peer = kernel, board, peer
        self._signer = signer(board)
        self.own_key = envelopes.public_key(self._signer)

    def unseal(self, offered: Iterable[bytes]) -> list[Envelope]:
        return [one for raw in set(offered) if (one := envelopes.unseal(raw, self.peer.key, self.own_key))]

    async def take(self, found: list[Envelope]) -> Taken:
        receiver = Receiver(self._kernel, self.peer)
        if receipt := latest_receipt(found):
            await receiver.note(receipt)
            await asyncio.to_thread(self._mark, receipt)
        return await receiver.take(found)

    async def owed(self) -> dict[str, bytes]:
        """In order, each under a name for its file."""

        def sealed() -> dict[str, bytes]:
            return {
                f"{fields['number']:08}-{fields['id'][:8]}.txt": self._seal(fields, body)
                for fields, body in packing.with_bodies(self._kernel.store, packed)
            }

        packed = await self._kernel.read(
            lambda ctx: packing.owed(ctx, incoming.require_current(ctx, self.peer))
        )
        return await asyncio.to_thread(sealed) if packed else {}

    async def receipt(
        self,
        taken: Taken,
        spent: dict[str, int] | None,
        before: Receipt | None = None,
        is_filed: bool = False,
    ) -> bytes:
        """`before` stands if it says the same, so that an idle board gives a sync tool nothing to do."""
        furthest, now_ms = await self._kernel.read(
            lambda ctx: (queries.furthest(ctx.view, self.peer.name), ctx.wall_ms)
        )
        receipt = Receipt(
            signed_at=before.signed_at if before else now_ms,
            furthest=furthest,
            has=None if taken.has == furthest else taken.has,
            lacks=taken.lacks,
            is_holding=taken.held is not None and "retry_in_s" in taken.held.details,
            spend=spent,
        )
        if is_filed and receipt != before:
            receipt.signed_at = await asyncio.to_thread(self._later_than_any, now_ms)
        return self._seal({"kind": _RECEIPT} | receipt.model_dump(exclude_defaults=True))

    def _later_than_any(self, now_ms: int) -> int:
        """A sync tool may keep old receipts about, and one must not win because the clock was set back."""
        with settings.marking(self._board, self.own_key) as marks:
            marks["signed_at"] = signed_at = max(now_ms, int(marks.get("signed_at", 0)) + 1)
        return signed_at

    def _seal(self, fields: dict[str, Any], body: bytes = b"") -> bytes:
        return envelopes.seal(self._signer, self.peer.key, fields, body)

    def _mark(self, receipt: Receipt) -> None:
        with settings.marking(self._board, self.peer.key) as marks:
            marks.update(receipt.model_dump(include={"signed_at", "is_holding", "spend"}))


async def answer(kernel: Kernel, raw: bytes) -> bytes:
    """For a server: takes one envelope, and gives the receipt."""
    if (sender := envelopes.sender_of(raw)) is None:
        raise Stranger
    board, peer = await kernel.read(
        lambda ctx: (saved_heads.board_id(ctx.view), queries.with_key(ctx.view, sender)), is_small=True
    )
    if peer is None or peer.name not in settings.routes(board, kernel.store.location):
        raise Stranger
    exchange = Exchange(kernel, board, peer)
    if not (found := await asyncio.to_thread(exchange.unseal, [raw])):
        raise Stranger
    taken = await exchange.take(found)
    if taken.held is not None and "retry_in_s" not in taken.held.details:
        raise taken.held
    return await exchange.receipt(taken, await kernel.read(total_spend) if peer.shares_spend else None)
