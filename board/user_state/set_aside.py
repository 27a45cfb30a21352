"""The boards that `restore` has set aside. Neither they nor the restored one undo what the other withdrew."""

import asyncio
from collections.abc import Collection, Mapping
from pathlib import Path

from tallyboard.board.protocol.session import AS_OPERATOR
from tallyboard.board.user_state.backup_erasure import erased_events
from tallyboard.board.wiring import catalog
from tallyboard.kernel import Context, Decision, Refusal, erasure, journal
from tallyboard.kernel.clock import Clock, system_clock
from tallyboard.kernel.kernel import Kernel
from tallyboard.kernel.storage import Store, View
from tallyboard.kernel.stores import open_store
from tallyboard.kernel.transaction import Write
from tallyboard.policies import access
from tallyboard.projections import grants


def prefix(location: str) -> str:
    return f"{Path(location).name}.before-"


def reach(store: Store) -> None:
    """Erase in them what is erased here. They are not deleted, since they may have events of their own."""
    beside = Path(store.location).parent.glob("*.before-*") if store.is_local else ()
    for folder in (one for one in beside if one.name.startswith(prefix(store.location)) and one.is_dir()):
        try:
            asyncio.run(_withdraw(str(folder), erased_events(store), (), system_clock))
        except Refusal as refusal:
            raise Refusal(
                "unavailable",
                f"The text is gone from the board, but may still be in {folder}, which `restore` set aside. "
                f"Delete that folder, or try again. Erasing there failed: {refusal.message}",
            ) from None


async def carry_over(aside: Path, location: str, clock: Clock) -> None:
    """Erase and revoke in the restored board what was erased and revoked in the one before it."""
    before = open_store(str(aside), create=False)
    try:
        erased, tokens = erased_events(before), _ended_tokens(before)
    finally:
        await before.close()
    await _withdraw(location, erased, tokens, clock)


def _ended_tokens(store: Store) -> set[str]:
    """Those that were revoked or replaced. From the journal, since the tables may be why it is set aside."""
    with store.reading() as view:
        last = journal.head(view).seq
    issued, current = set(), {}
    for event in journal.scan(store, 0, last, [grants.ISSUED.name.encode(), grants.REVOKED.name.encode()]):
        if event.type == grants.ISSUED.name:
            issued.add(event.data["token_sha256"])
            current[event.data["name"]] = event.data["token_sha256"]
        elif event.type == grants.REVOKED.name:
            current.pop(event.data["name"], None)
    return issued - set(current.values())


async def _withdraw(
    location: str, erased: Mapping[int, bytes | None], tokens: Collection[str], clock: Clock
) -> None:
    def with_text(view: View) -> list[int]:
        same = (seq for seq, digest in erased.items() if journal.hash_at(view, seq) == digest)
        return [seq for seq in same if journal.has_text(view, seq)]

    def decide(ctx: Context) -> Decision[None]:
        yield from erasure.erase(ctx, with_text(ctx.view), "It was erased in another copy of this board.")
        for grant in grants.every(ctx.view):
            if grant.token_sha256 in tokens:
                yield from access.revoke(ctx, grant.name)

    kernel = Kernel(open_store(location, create=False), catalog(), clock)
    try:
        with kernel.store.reading() as view:
            if not (tokens or with_text(view) or erasure.pending(view)):
                return
        await kernel.open(None)
        write = Write[Refusal | None](lambda _: AS_OPERATOR, lambda *_: None, lambda _, why: why, decide)
        if refusal := await kernel.write(write):
            raise refusal
        if not erasure.finish(kernel.store):
            raise Refusal("busy", "A reader still keeps the erased bytes in the files.")
    finally:
        await kernel.close()
