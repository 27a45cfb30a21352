"""Kills and freezes of the run's own processes. They are paced by the calls, so any machine gets as many."""

import asyncio
import random
from collections import defaultdict
from contextlib import suppress

import psutil

from tallyboard.kernel import Refusal, journal
from tests.crashes.races.history import Fault, wall_ms, with_receipts
from tests.support import shared
from tests.support.world import eventually

VICTIMS = ("alone", "thin", "shared", "server")
KINDS = ("kill", "freeze")
# Past a claim's life, and past the time after which a stopped shared process is replaced.
FREEZES_S = (0.3, 1.5, 4.5)
# Also past the time for which a write waits for the lock, and for which PostgreSQL lets one keep it.
LONG_FREEZE_S = 14
_STUCK_S = 300
_AIMS = 30


class Nemesis:
    def __init__(self, seed, ways, history, store, freezes_s):
        self._ways, self._history, self._store, self._freezes_s = ways, history, store, freezes_s
        self._random = random.Random(seed)
        self._turns = defaultdict(asyncio.Lock)

    async def run(self, rounds, calls):
        """Each round has each kind of fault for each kind of victim. Two may overlap."""
        deck = [(kind, victim) for kind in KINDS for victim in VICTIMS] * rounds
        self._random.shuffle(deck)
        due, deck = self._history.calls, [*enumerate(deck, 1)]
        start, step = len(due), calls // (len(deck) + 1)
        end = start + calls

        async def deal():
            while deck:
                number, fault = deck.pop(0)
                await self._until(lambda number=number: len(due) >= start + number * step)
                await self._strike(*fault)

        await asyncio.gather(deal(), deal())
        await self._until(lambda: len(due) >= end)

    async def _until(self, condition):
        await eventually(condition, _STUCK_S)

    async def _strike(self, kind, victim):
        family = "thin" if victim == "shared" else victim
        kin = [way for way in self._ways if way.name.startswith(family)]
        way = self._random.choice(kin)
        async with self._turns[family]:
            process = await _shared(way) if victim == "shared" else psutil.Process(way.process.pid)
            began_ms = wall_ms()
            # The agents of a frozen shared process end it themselves.
            with suppress(psutil.NoSuchProcess):
                if kind == "freeze":
                    await self._stop_in_a_write(process, [way])
                    await asyncio.sleep(self._random.choice(self._freezes_s))
                    process.resume()
                else:
                    await self._stop_before_a_reply(process, kin if victim == "shared" else [way])
                    process.kill() if victim == "shared" else await way.kill()
            if victim == "shared":
                # Those who found it frozen may still be about to end it.
                await asyncio.gather(*(one.ping() for one in kin))
            self._history.faults.append(Fault(kind, victim, began_ms, wall_ms()))
            if not way.is_up:
                await way.start()

    def _writes(self, ways):
        names, latest = [way.name for way in ways], self._history.calls[-200:]
        return [
            call for call in latest if call.way in names and "key" in call.arguments and not call.ended_ms
        ]

    async def _stop_in_a_write(self, process, ways):
        await self._until(lambda: self._writes(ways))
        await asyncio.sleep(self._random.random() * 0.004)
        process.suspend()

    async def _stop_before_a_reply(self, process, ways):
        """Chance alone seldom kills between a commit and its reply. After some tries, any moment will do."""
        for _ in range(_AIMS):
            await self._stop_in_a_write(process, ways)
            # For the replies that it has sent.
            await asyncio.sleep(0.02)
            with suppress(Refusal), self._store.reading() as view:
                if with_receipts(self._writes(ways), journal.events(view, journal.head(view).seq - 50)):
                    return
            process.resume()
        await self._stop_in_a_write(process, ways)


async def _shared(way):
    """One that has lost too many shared processes serves its client itself, so it makes way for a new one."""
    while not (found := shared.running()):
        await way.kill()
        await way.start()
    return found[0]
