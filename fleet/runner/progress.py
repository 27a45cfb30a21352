"""A line on standard error for each attempt, and on a terminal a live view of what is running."""

import sys
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from tallyboard.board.render.terminal import safe, span
from tallyboard.fleet.runner.board_client import Claim
from tallyboard.fleet.runner.job import Report

if TYPE_CHECKING:
    from rich.console import Console, RenderableType

_SHOWN_CHARS = 160
_WAITED_FOR = {
    "claimed": "claimed by others",
    "review": "in review",
    "landing": "waiting to land",
    "ready": "ready, but not for these agents now",
    "blocked": "blocked or delayed",
}


def tally(outcomes: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {outcome}" for outcome, count in sorted(outcomes.items()))


class Progress:
    def __init__(self) -> None:
        self.console: Console | None = None
        self._running: dict[str, tuple[Claim, float]] = {}
        self._outcomes: Counter[str] = Counter()
        self._waiting = ""

    def say(self, text: str) -> None:
        # A terminal that has closed must not keep tasks from being handed back.
        with suppress(OSError):
            if self.console is None:
                print(safe(text), file=sys.stderr, flush=True)
            else:
                self.console.out(safe(text), highlight=False)

    def started(self, agent: str, claim: Claim) -> None:
        self._running[agent], self._waiting = (claim, time.monotonic()), ""
        if self.console is None:
            again = f" (attempt {claim.attempt})" if claim.attempt > 1 else ""
            self.say(f"{agent}  {claim.id}  started{again}: {claim.title}")

    def ended(self, report: Report) -> None:
        self._running.pop(report.agent, None)
        self._outcomes[report.outcome] += 1
        digest = " ".join(report.digest.split())
        if len(digest) > _SHOWN_CHARS:
            digest = f"{digest[: _SHOWN_CHARS // 2]} … {digest[-_SHOWN_CHARS // 2 :]}"
        state = "" if report.state in (None, report.outcome) else f", now {report.state}"
        state = ", to be tried again" if report.outcome == "failed" and state else state
        took = span(round(report.seconds))
        if spent := report.spend:
            took += f" and {spent['cost']}" if "cost_usd" in spent else " at an unknown cost"
        self.say(f"{report.agent}  {report.id}  {report.outcome} after {took}{state}: {digest}")
        if report.logs:
            self.say(f"{report.agent}  {report.id}  its whole output is in {report.logs}")

    def waiting(self, counts: Mapping[str, int], paused: str | None) -> None:
        parts = [f"{counts[state]} {words}" for state, words in _WAITED_FOR.items() if counts.get(state)]
        text = f"Waiting: {'; '.join(parts)}." if parts else "Waiting for tasks."
        text += f" {paused}" if paused else ""
        if text != self._waiting and self.console is None:
            self.say(text)
        self._waiting = text

    def view(self) -> "RenderableType":
        from rich.console import Group
        from rich.text import Text

        lines = [
            f"{agent}  {span(round(time.monotonic() - since)):>4}  {claim.id}  {claim.title}"
            for agent, (claim, since) in sorted(self._running.copy().items())
        ]
        counts = ", ".join(filter(None, (f"{len(lines)} running", tally(self._outcomes.copy()))))
        rows = [Text(safe(line), "cyan", no_wrap=True, overflow="ellipsis") for line in lines]
        return Group(*rows, Text(f"{counts}. {self._waiting}", "bold"))


@contextmanager
def shown() -> Iterator[Progress]:
    progress = Progress()
    if not sys.stderr.isatty():
        yield progress
        return
    from rich.console import Console
    from rich.live import Live

    progress.console = Console(stderr=True)
    live = Live(console=progress.console, get_renderable=progress.view, transient=True, redirect_stdout=False)
    live.start(refresh=True)
    try:
        yield progress
    finally:
        with suppress(OSError):
            live.stop()
