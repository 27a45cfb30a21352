"""Counts failures at landing towards `--halt-after`. They come after the attempt has ended here."""

import asyncio

from tallyboard.fleet.landing.queue import read_all
from tallyboard.fleet.runner.board_client import Agent
from tallyboard.fleet.runner.state import RunState


class LandingWatch:
    def __init__(self, state: RunState, cursor: str) -> None:
        self._state, self._cursor = state, cursor
        self._reading = asyncio.Lock()

    async def catch_up(self, agent: Agent) -> None:
        state = self._state
        async with self._reading:
            reply = await read_all(agent, target=state.context.target.name, since=self._cursor)
            self._cursor = reply["cursor"]
        for row in reply["failed"] if not reply["landed"] else ():
            if row["id"] in state.submitted:
                state.count_failure(row["id"])
        if reply["landed"]:
            state.count_success()
