"""Watches what needs the person during a run, and tells how the run ended.

It wraps the run, where a duty runs inside it: an interrupt cancels the duties, and must still be told.
"""

import asyncio
import re
import secrets
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tallyboard.board.protocol.gateway import Gateway
from tallyboard.board.protocol.session import Session
from tallyboard.board.user_state import state_files
from tallyboard.fleet.config import Config
from tallyboard.fleet.notices import delivery, marks
from tallyboard.fleet.notices.delivery import News
from tallyboard.fleet.notices.message import Ending, How
from tallyboard.fleet.notices.targets import Target
from tallyboard.fleet.runner.board_client import PASSING
from tallyboard.kernel import Refusal, limits

# How long the end of a run waits for the last look at the board, and then for the last deliveries.
LAST_LOOK_S = 3.0
LINGER_S = 5.0
_POLL_S = (0.1, 5)
_FIRST_RETRY_S = 15
_LAST_RETRY_S = 600
_REPEAT_S = 3600
_POLLED_GATE_S = 3600
_PASSWORD = re.compile(r"(?<=://)[^/\s]+@")


@dataclass
class _Line:
    """The way to one target."""

    target: Target
    marks: marks.Marks
    sending: asyncio.Future[str | None] | None = None
    retry_at: float = 0
    pause_s: float = 0


@dataclass
class Notifier:
    board: Gateway
    # The person's own, since their mail is among what needs them.
    session: Session
    config: Config
    folder: Path
    say: Callable[[str], None]
    targets: Sequence[Target]
    now: Callable[[], float] = time.monotonic
    # When each thing that waits was first seen, by its mark.
    _seen_at: dict[str, float] = field(default_factory=dict)
    _trouble: str = ""
    _ending: tuple[How, bool, str] = ("interrupted", False, "")

    def __post_init__(self) -> None:
        self._lines = [_Line(one, marks.Marks(self.board.location, one)) for one in self.targets]
        self._news = News(self.folder.name, {}, 0)

    def ended(self, lines: Sequence[str], ok: bool, signalled: int | None, fault: Refusal | None) -> None:
        how: How = "halted" if fault else "interrupted" if signalled else "finished"
        self._ending = how, ok, " ".join([fault.message, *lines] if fault else lines)

    @asynccontextmanager
    async def during(self, command: str) -> AsyncIterator[None]:
        """The block calls `ended`, unless it raises."""
        if not self._lines:
            yield
            return
        watching = asyncio.create_task(self._watch())
        try:
            yield
        except Refusal as refusal:
            self.ended((), False, None, refusal)
            raise
        except Exception as error:
            self._ending = "crashed", False, f"It raised {type(error).__name__}. See `tallyboard logs`."
            raise
        finally:
            watching.cancel()
            await asyncio.wait([watching])
            await self._finish(command)

    async def step(self) -> None:
        """Looks at the board, and starts each delivery that is due."""
        for line in self._lines:
            if line.sending and line.sending.done():
                self._settle(line, line.sending.result())
        await self._look()
        now, gather_s = self.now(), self.config.notify.gather_s
        self._seen_at = {mark: self._seen_at.get(mark, now) for mark in self._news.needs}
        # What one look alone has seen may be passing, like a task that its lander is about to take.
        lasting = {
            mark: need
            for mark, need in self._news.needs.items()
            if self._seen_at[mark] + self._patience_s(need) < now
        }
        # So that the title counts nothing that is likely to pass by itself.
        waiting = sum(
            mark in lasting or not self._patience_s(need) for mark, need in self._news.needs.items()
        )
        for line in self._lines:
            if line.sending is None and now >= line.retry_at:
                told, endings = line.marks.read()
                if endings or any(now - self._seen_at[mark] >= gather_s for mark in lasting.keys() - told):
                    self._start(line, self._news._replace(needs=lasting, waiting=waiting))

    def _patience_s(self, need: dict[str, Any]) -> float:
        """A gate that this run polls is likely to open with nobody's help."""
        return _POLLED_GATE_S if need["kind"] == "gate" and need["id"] in self.config.gates else 0

    async def idle(self, timeout_s: float | None = None) -> None:
        """Until no delivery is under way."""
        if sending := [line.sending for line in self._lines if line.sending]:
            await asyncio.wait(sending, timeout=timeout_s)

    async def _watch(self) -> None:
        least_s, most_s = _POLL_S
        while True:
            await self._carefully(self.step)
            await asyncio.sleep(min(most_s, max(least_s, self.config.notify.gather_s / 2)))

    async def _carefully(self, work: Callable[[], Any]) -> None:
        """No fault of the notices may end the run, or the notices."""
        try:
            await work()
        except Exception as error:
            if isinstance(error, Refusal) and error.code in PASSING:
                return
            trouble = error.message if isinstance(error, Refusal) else f"{type(error).__name__}: {error}"
            if trouble != self._trouble:
                self.say(f"Notices are held up. {trouble}")
            self._trouble = trouble

    async def _look(self) -> None:
        arguments = {"topic": self.config.topic, "budget_tokens": limits.BUDGET_MAX_TOKENS, "page": None}
        needs: dict[str, dict[str, Any]] = {}
        while True:
            answer = await self.board.call(self.session, "needs", arguments)
            if answer.refusal is not None:
                raise answer.refusal
            reply = await answer.data()
            wanted = (need for need in reply["needs"] if need["kind"] not in self.config.notify.ignore)
            needs |= {marks.of_need(reply["board_id"], need): need for need in wanted}
            if "next_page" not in reply:
                break
            arguments["page"] = reply["next_page"]
        self._news = News(reply["board"], needs, len(needs))

    def _start(self, line: _Line, news: News) -> None:
        line.sending = delivery.start(line.target, self.board.location, str(self.folder), news)

    def _settle(self, line: _Line, fault: str | None) -> None:
        if fault and not line.pause_s:
            self.say(f"A notice to {line.target.name} failed, and will be sent again: {fault}.")
        elif line.pause_s and not fault:
            self.say(f"Notices to {line.target.name} get through again.")
        line.pause_s = min(2 * line.pause_s or _FIRST_RETRY_S, _LAST_RETRY_S) if fault else 0
        line.sending, line.retry_at = None, self.now() + line.pause_s

    async def _finish(self, command: str) -> None:
        how, ok, text = self._ending
        text, at_s = _PASSWORD.sub("", text), time.time()
        # A service that cannot start is started again every few seconds.
        repeats = command == "supervise" and how in ("halted", "crashed")
        key = state_files.key(f"{text} {at_s // _REPEAT_S}") if repeats else secrets.token_hex(12)
        ending = Ending(key=key, command=command, how=how, ok=ok, text=text, at=int(at_s * 1000))
        for line in self._lines:
            line.sending = None
        # The board may be why the run has ended.
        with suppress(Exception):
            await asyncio.wait_for(self._look(), LAST_LOOK_S)
        for line in self._lines:
            try:
                line.marks.owe(ending)
                self._start(line, self._news)
            except OSError as error:
                self.say(f"The last notice to {line.target.name} cannot be sent: {error}.")
        await self.idle(LINGER_S)
        for line in self._lines:
            if line.sending and not line.sending.done():
                self.say(f"The last notice to {line.target.name} is slow, and goes on in the background.")
            elif line.sending and (fault := line.sending.result()):
                self.say(
                    f"The last notice to {line.target.name} failed, and waits for the next run: {fault}."
                )
