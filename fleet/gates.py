"""The duty of opening a gate once its command, from `tallyboard.toml`, exits with 0."""

import asyncio
import tempfile
from pathlib import Path
from typing import Any

from tallyboard.fleet import shell
from tallyboard.fleet.commands import watchdog
from tallyboard.fleet.config import Gate
from tallyboard.fleet.duty import Context
from tallyboard.fleet.runner import slot_names
from tallyboard.fleet.runner.board_client import PASSING, Agent
from tallyboard.kernel import limits

# So that a busy board is not asked about its gates at every event.
_REST_S = 1


class Poller:
    """One gate's."""

    def __init__(self, context: Context, agent: Agent, name: str, gate: Gate, log: Path) -> None:
        self._context, self._agent, self._name, self._gate, self._log = context, agent, name, gate, log
        self._said: str | None = None

    async def run(self) -> None:
        pause_s = self._gate.every_s
        while True:
            # Taken before the look, so that nothing that happens after it is missed.
            cursor = await self._agent.await_change(None, 0)
            row = await self._look()
            if row and row.get("holds") and not await self._poll(row["seq"]):
                await self.sleep(pause_s)
                pause_s = min(2 * pause_s, max(self._gate.every_s, self._gate.max_every_s))
            else:
                pause_s, self._said = self._gate.every_s, None
                await self._agent.await_change(cursor, limits.WAIT_MAX_S)
                await self.sleep(min(_REST_S, pause_s))

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def _look(self) -> dict[str, Any] | None:
        reply = await self._agent.call("gates", names=[self._name])
        row: dict[str, Any] | None = reply["gates"][0] if reply["ok"] else None
        return row

    async def _poll(self, seq: int) -> bool:
        """Gives whether the gate is open now."""
        context, gate = self._context, self._gate
        environment = {"TALLYBOARD_GATE": self._name}
        result = await shell.run(gate.command, context.place.root, self._log, gate.timeout_s, environment)
        if not result.ok:
            last_line = shell.tail(self._log, 200).rpartition("\n")[2]
            self._stays_closed(f"its command {result.verdict}", last_line, is_lasting=result.could_not_start)
            return False
        # The command stays out of the journal, since it may hold a secret. With `if_seq`, a pass from before
        # somebody closed the gate cannot open it.
        reply = await self._agent.call("open_gate", name=self._name, reason="Its command passed.", if_seq=seq)
        if reply["ok"]:
            context.hopeless_gates.discard(self._name)
            context.display.say(f"Gate {self._name} is open: its command passed.")
            return True
        is_lasting = reply["error"] not in (*PASSING, "conflict")
        self._stays_closed("its command passed, but the board refused", reply["message"], is_lasting)
        return False

    def _stays_closed(self, why: str, detail: str, is_lasting: bool) -> None:
        hopeless = self._context.hopeless_gates
        (hopeless.add if is_lasting else hopeless.discard)(self._name)
        if why != self._said:
            self._said = why
            self._context.display.say(
                f"Gate {self._name} stays closed: {why}" + (f": {detail}" if detail else ".")
            )


async def _until_finishing(context: Context, pollers: list[Poller]) -> None:
    running = [
        asyncio.create_task(one) for one in (context.finishing.wait(), *(one.run() for one in pollers))
    ]
    try:
        ended, _ = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
        for task in ended:
            task.result()
    finally:
        for task in running:
            task.cancel()
        # Each ends its command first.
        await asyncio.gather(*running, return_exceptions=True)


async def duty(context: Context) -> None:
    # As for `land`, which only does what is due.
    if not context.config.gates or context.finishing.is_set():
        return
    session = context.new_session()
    name = slot_names.default_name(session.token_sha256).replace("work", "gates", 1)
    agent = Agent(name, context.board, session, context.stopping)
    context.hopeless_gates.clear()
    try:
        with (
            tempfile.TemporaryDirectory(prefix="tallyboard-") as logs,
            watchdog.current(context.config.grace_s),
        ):
            pollers = [
                Poller(context, agent, gate_name, gate, Path(logs, str(number)))
                for number, (gate_name, gate) in enumerate(context.config.gates.items())
            ]
            await _until_finishing(context, pollers)
    except OSError as error:
        # The other duties and the slots go on.
        context.display.say(f"Gates are no longer polled: {error}.")
    finally:
        # No slot may wait for a gate that nobody polls.
        context.hopeless_gates.update(context.config.gates)
