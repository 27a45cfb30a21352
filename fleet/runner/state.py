"""What the slots of one run share: who is busy, what has been done, and whether to stop."""

import asyncio
import time
from collections import Counter, deque
from pathlib import Path

from tallyboard.fleet.duty import Context
from tallyboard.fleet.landing.summary import Summary
from tallyboard.fleet.runner.job import Job, Report
from tallyboard.fleet.runner.progress import Progress
from tallyboard.fleet.runner.spending import Spending
from tallyboard.kernel import Refusal

_REPORTS_KEPT = 10_000


class RunState:
    def __init__(self, job: Job, display: Progress, context: Context) -> None:
        self.job = job
        self.context = context
        self.display = display
        # Each implies the one before: take no new task; stop the commands; give them no more time.
        self.closing, self.stopping, self.hurry = asyncio.Event(), context.stopping, asyncio.Event()
        self.signal: int | None = None
        self.fault: Refusal | None = None
        self.reports: deque[Report] = deque(maxlen=_REPORTS_KEPT)
        self.outcomes: Counter[str] = Counter()
        # The tasks that this run left with no attempts.
        self.failed: dict[str, None] = {}
        # Those whose work it parked, so that it has not landed.
        self.parked: dict[str, None] = {}
        # Those whose work it handed in, and the states of those that had not landed in the end.
        self.submitted: dict[str, None] = {}
        self.not_landed: dict[str, str] = {}
        self.landing: Summary | None = None
        self.worktrees: list[Path] = []
        self.gave_up_on_landing = False
        # The slots that are claiming or running, and how many attempts have ended.
        self.busy = 0
        self.attempts = 0
        self.spending = Spending(job.config)
        self._said: set[str] = set()
        self._failing: set[str] = set()
        self._idle_since = time.monotonic()

    @property
    def is_ok(self) -> bool:
        is_unlanded = self.parked or self.not_landed or (self.landing and not self.landing.ok)
        return not (self.signal or self.fault or self.failed or is_unlanded)

    def interrupt(self, number: int) -> None:
        if self.signal is None:
            self.display.say("Stopping, and handing tasks back. Ctrl-C again kills the commands at once.")
        else:
            self.hurry.set()
        self.signal = self.signal or number
        self.closing.set()
        self.stopping.set()

    def halt(self, fault: Refusal) -> None:
        """Commands that are running may finish."""
        if self.busy and self.job.config.jobs > 1 and not self.closing.is_set():
            # The summary says it too, but that may be hours away.
            self.display.say(f"Halting once the running commands end. {fault.message}")
        self.fault = self.fault or fault
        self.closing.set()

    def say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self.display.say(text)

    def record(self, report: Report) -> None:
        self.reports.append(report)
        self.outcomes[report.outcome] += 1
        self.attempts += 1
        self._idle_since = time.monotonic()
        self.display.ended(report)
        self.failed.pop(report.id, None)
        self.parked.pop(report.id, None)
        if self.job.config.worktree and report.state in ("review", "landing"):
            self.submitted[report.id] = None
        if self.job.config.worktree and report.state == "blocked" and report.outcome == "blocked":
            self.parked[report.id] = None
        if report.state == "failed":
            self.failed[report.id] = None
        if report.outcome == "failed":
            self.count_failure(report.id)
        elif report.state in ("done", "review") or (
            report.state == "landing" and not self.job.config.worktree
        ):
            self.count_success()

    def count_failure(self, task_id: str) -> None:
        if most := self.job.config.halt_after:
            self._failing.add(task_id)
            if len(self._failing) >= most:
                message = (
                    f"{len(self._failing)} task(s) in a row failed, so no more were taken. Read their output."
                )
                self.halt(Refusal("paused", message))

    def count_success(self) -> None:
        self._failing.clear()

    def idle_left_s(self) -> float:
        if self.job.config.idle_s is None or self.busy:
            return float("inf")
        return self._idle_since + self.job.config.idle_s - time.monotonic()
