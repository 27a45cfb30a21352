"""One round with each peer: take what it has sent, and offer what it is owed."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import NamedTuple

from tallyboard.board.peers import envelopes, exchange, settings
from tallyboard.board.peers.exchange import Exchange
from tallyboard.board.peers.folder import Subfolder
from tallyboard.board.peers.receiving import Taken
from tallyboard.board.peers.settings import Route
from tallyboard.board.user_state import files, folders, state_files
from tallyboard.kernel import Refusal
from tallyboard.kernel.kernel import Kernel
from tallyboard.projections.peers import queries
from tallyboard.projections.peers.queries import Peer

_RECEIPT_FILE = "receipt.txt"
_LOCK_WAIT_S = 40
# How often an idle server is asked for its receipt, and spend is added up.
_IDLE_MS = 60_000
_FIRST_PAUSE_MS, _LONGEST_PAUSE_MS = 2000, 30_000


class Outcome(NamedTuple):
    peer: str
    received: int = 0
    trouble: str | None = None
    # Whether the last sync had another trouble, or none.
    is_news: bool = False


@dataclass
class _Pace:
    tried_ms: int = 0
    pause_ms: int = 0


class Syncer:
    """Any number of processes may have one. A lock for each peer lets one at a time write its files."""

    def __init__(self, kernel: Kernel, board: str) -> None:
        self._kernel, self._board, self._location = kernel, board, kernel.store.location
        self._paces: dict[Route, _Pace] = {}
        self._spend: tuple[int, dict[str, int]] | None = None

    async def sync(self, only: str | None = None, *, only_if_due: bool = False) -> list[Outcome]:
        routes = settings.routes(self._board, self._location)
        peers = await self._kernel.read(lambda ctx: queries.every(ctx.view)) if routes else {}
        rounds = []
        for name, route in routes.items():
            peer = peers.get(name)
            if peer is None or not peer.is_current or peer.key != route.key:
                await self._forget(name, route)
            elif only in (None, name) and (not only_if_due or self._is_due(peer, route)):
                rounds.append((peer, route))
        found = await asyncio.gather(*(self._round(peer, route, only_if_due) for peer, route in rounds))
        return [outcome for outcome in found if outcome is not None]

    async def reroute(self, name: str, route: Route | None) -> None:
        async with self._locked(name, _LOCK_WAIT_S):
            await self._reroute(name, route)

    async def _forget(self, name: str, route: Route) -> None:
        """For a peer that was removed by another way than the command."""
        with suppress(_Busy):
            async with self._locked(name, 0):
                # It may have been added again just now.
                peer = await self._kernel.read(lambda ctx: queries.with_key(ctx.view, route.key))
                is_same = settings.routes(self._board, self._location).get(name) == route
                if is_same and (peer is None or peer.name != name):
                    await self._reroute(name, None)

    async def _reroute(self, name: str, route: Route | None) -> None:
        """This board's files leave the folder that it no longer uses."""
        old = settings.routes(self._board, self._location).get(name)
        settings.set_route(self._board, self._location, name, route)
        if old is None or old == route:
            return
        with settings.marking(self._board, old.key) as marks:
            marks.clear()
        if not old.is_url:
            # The drive may be gone for good, which is a reason to choose another.
            with suppress(OSError, Refusal):
                ours = Subfolder(old.via, envelopes.public_key(exchange.signer(self._board)), old.key)
                await asyncio.to_thread(lambda: ours.replace(ours.read(), {}))

    def _is_due(self, peer: Peer, route: Route) -> bool:
        pace = self._paces.get(route, _Pace())
        is_idle = route.is_url and peer.delivered == peer.queued
        return abs(self._kernel.clock() - pace.tried_ms) >= (pace.pause_ms or is_idle * _IDLE_MS)

    @asynccontextmanager
    async def _locked(self, name: str, wait_s: float) -> AsyncIterator[None]:
        path = folders.state() / settings.KIND / f"{state_files.key(f'{self._board} {name}')}.sync"
        path.parent.mkdir(mode=0o700, exist_ok=True)
        with open(path, "ab", opener=files.owner_only) as lock:
            try:
                await asyncio.to_thread(files.lock, lock, timeout_s=wait_s)
            except BlockingIOError:
                raise _Busy("busy", f"Another process is syncing with {name}. Try again.") from None
            yield

    async def _round(self, peer: Peer, route: Route, may_skip: bool) -> Outcome | None:
        taken, trouble = Taken(), None
        try:
            async with self._locked(peer.name, 0 if may_skip else _LOCK_WAIT_S):
                side = Exchange(self._kernel, self._board, peer)
                taken = await (self._by_url if route.is_url else self._by_folder)(side, route.via)
        except _Busy as busy:
            return None if may_skip else Outcome(peer.name, trouble=busy.message)
        except Refusal as refusal:
            trouble = refusal.message
        except OSError as error:
            trouble = f"Cannot use {error.filename or route.via}: {error.strerror}."
        pace = self._paces.setdefault(route, _Pace())
        pace.tried_ms = self._kernel.clock()
        pace.pause_ms = min(_LONGEST_PAUSE_MS, 2 * pace.pause_ms or _FIRST_PAUSE_MS) * bool(
            trouble or taken.held
        )
        if taken.held is not None:
            is_rate = "retry_in_s" in taken.held.details
            trouble = (
                "Its mail is over a rate here, such as mail.per_hour, and waits."
                if is_rate
                else taken.held.message
            )
        # A folder's name need not be UTF-8.
        trouble = trouble and trouble.encode(errors="replace").decode()
        with settings.marking(self._board, peer.key) as marks:
            is_news, marks["trouble"] = trouble not in (None, marks.get("trouble")), trouble
        return Outcome(peer.name, taken.new, trouble, is_news)

    async def _by_folder(self, side: Exchange, shared: str) -> Taken:
        own_key, key = side.own_key, side.peer.key
        theirs, ours = Subfolder(shared, key, own_key), Subfolder(shared, own_key, key)
        written = await asyncio.to_thread(ours.read)
        last = envelopes.unseal(written.get(_RECEIPT_FILE, b""), own_key, key)
        taken = Taken()
        try:
            taken = await side.take(await asyncio.to_thread(lambda: side.unseal(theirs.read().values())))
        except (Refusal, OSError):
            # Erased text must leave the folder all the same.
            await self._offer(side, ours, written, taken, last)
            raise
        await self._offer(side, ours, written, taken, last)
        return taken

    async def _offer(
        self,
        side: Exchange,
        ours: Subfolder,
        written: dict[str, bytes],
        taken: Taken,
        last: envelopes.Envelope | None,
    ) -> None:
        before = exchange.latest_receipt(filter(None, [last]))
        wanted = await side.owed() | {
            _RECEIPT_FILE: await side.receipt(taken, await self._spent(side), before, is_filed=True)
        }
        if wanted != written:
            await asyncio.to_thread(ours.replace, written, wanted)

    async def _by_url(self, side: Exchange, url: str) -> Taken:
        """It only sends. The peer's own envelopes come to this board's server."""
        # An HTTP client is slow to import.
        from tallyboard.board.peers.https import posting

        async with posting(url) as post:

            async def offer(envelope: bytes) -> envelopes.Receipt:
                found = side.unseal([await post(envelope)])
                if (receipt := exchange.latest_receipt(found)) is None:
                    raise Refusal("unavailable", f"The answer of {url} is not signed with this peer's key.")
                await side.take(found)
                return receipt

            # The answer says first how far the peer is, in case it was restored.
            await offer(await side.receipt(Taken(), await self._spent(side)))
            tried: set[str] = set()
            while (owed := await side.owed()) and tried.isdisjoint(owed):
                for name, envelope in owed.items():
                    tried.add(name)
                    receipt = await offer(envelope)
                    if receipt.is_holding:
                        raise Refusal(
                            "paused", f"A rate on {side.peer.name}, such as mail.per_hour, delays it."
                        )
                    if receipt.lacks:
                        break
        return Taken()

    async def _spent(self, side: Exchange) -> dict[str, int] | None:
        if not side.peer.shares_spend:
            return None
        if self._spend is None or abs(self._kernel.clock() - self._spend[0]) >= _IDLE_MS:
            self._spend = self._kernel.clock(), await self._kernel.read(exchange.total_spend)
        return self._spend[1]


class _Busy(Refusal):
    pass
