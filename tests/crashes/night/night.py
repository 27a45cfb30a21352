"""The night itself: the person who answers, the service that restarts the runner, and the kills.

All goes by progress. A stage's gate opens only once its wire is laid, so no kill can be missed.
"""

import asyncio
import json
import subprocess
import time
from collections import Counter
from contextlib import suppress
from functools import partial

import psutil

from tests.crashes.night import gauges
from tests.crashes.night.agent import ANSWER, CENTS
from tests.crashes.night.project import SLOTS, tallyboard
from tests.support import shared

_POLL_S = 0.5
# With no task changing its state.
_STUCK_S = 180


def _children(process, *words):
    found = []
    for child in process.children():
        with suppress(psutil.Error):
            if any(word in " ".join(child.cmdline()) for word in words):
                found.append(child)
    return found


class Night:
    def __init__(self, folder, tasks):
        self.folder, self._tasks = folder, tasks
        self.happened = Counter()
        self.killed = set()
        # For each runner of the calm half: its summary, and the gauges by the count of done tasks.
        self.endings, self.samples = [], []
        # Every task costs at least once, so the first two are sure to run out.
        self._budgets_usd = [len(tasks) * CENTS * share / 100 for share in (0.2, 0.4, 100)]
        self._planner = self._runner = self._status = None
        self._started = []
        self._changed_at = time.monotonic()

    async def run(self, kills):
        """An MCP client watches the counts, and keeps the shared process alive."""
        self._raise_budget()
        async with shared.agent() as self._planner:
            await self._with_kills(kills)
        # A new one, since after a few kills in a row a client does without the shared process.
        async with shared.agent() as self._planner:
            tallyboard("gate", "open", f"stage-{len(kills)}")
            await self._in_calm()

    async def _with_kills(self, kills):
        is_tripped = (self.folder / "wires/tripped").exists
        for stage, kill in enumerate(kills):
            if stage == 0 or kills[stage - 1].victim == "runner":
                self._start_runner("--stay")
            opened = sum(task.get("stage", -1) < stage for task in self._tasks.values())
            await self._until(partial(self._has_finished, opened - 2 * SLOTS))
            self._lay_wire(self._runner, kill.at)
            tallyboard("gate", "open", f"stage-{stage}")
            await self._until(is_tripped)
            if kill.victim == "shared":
                await self._until(shared.running)
                self._kill("shared process", *shared.running())
                continue
            await self._kill_with_commands("runner", self._runner)
            if kill.land_at:
                # The shell lays the wire, since that needs the id and must come first.
                script = 'echo "$0" > "$NIGHT/wires/$$"; exec tallyboard land'
                self._runner = self._start("land", "sh", "-c", script, kill.land_at)
                await self._until(is_tripped)
                await self._kill_with_commands("land", self._runner)

    async def _in_calm(self):
        """Without --stay, a runner that has nothing else to do waits for no answer or budget."""
        while len(self.endings) <= self.happened["answers"] + self.happened["budgets spent"]:
            self.samples.append({})
            self._start_runner()
            await self._until(self._has_ended, may_end=True)
            self.endings.append(json.loads(self._log(self._runner, "out").read_text()))
            await self._look()
            if not self._status["counts"].get("ready"):
                return

    def _start_runner(self, *more):
        self._runner = self._start("work", "tallyboard", "work", f"-j{SLOTS}", "--worktree", "--json", *more)

    def _start(self, name, *words):
        stem = self.folder / f"logs/{len(self._started):02}-{name}"
        with open(f"{stem}.out", "w") as out, open(f"{stem}.err", "w") as err:
            process = psutil.Popen(
                words, stdin=subprocess.DEVNULL, stdout=out, stderr=err, start_new_session=True
            )
        self._started.append(process)
        return process

    def _log(self, process, stream):
        return next(self.folder.glob(f"logs/{self._started.index(process):02}-*.{stream}"))

    def _lay_wire(self, process, pattern):
        (self.folder / "wires/new").write_text(f"{pattern}\n")
        (self.folder / "wires/new").rename(self.folder / f"wires/{process.pid}")

    def _kill(self, name, process):
        process.kill()
        while not shared.has_ended(process):
            time.sleep(0.01)
        self.killed.add(process.pid)
        self.happened[f"kills of the {name}"] += 1
        (self.folder / "wires/tripped").unlink()

    async def _kill_with_commands(self, name, process):
        """Only it gets the signal. Its watchdog must end the rest."""
        family = _children(process, "watchdog", "agent.py", "$NIGHT/check")
        self._kill(name, process)
        process.wait()
        await self._until(lambda: all(map(shared.has_ended, family)), may_end=True)

    def _has_finished(self, tasks):
        counts = self._status["counts"]
        return counts.get("done", 0) + counts.get("failed", 0) >= tasks

    def _has_ended(self):
        if self._runner.poll() is not None:
            return True
        done = self._status["counts"].get("done", 0)
        if done not in self.samples[-1] and self._status["counts"].get("claimed"):
            with suppress(psutil.Error, ValueError):
                (server,) = shared.running()
                (watchdog,) = _children(self._runner, "watchdog")
                processes = {"runner": self._runner, "watchdog": watchdog, "shared process": server}
                processes["mcp"] = psutil.Process(self._planner.process.pid)
                self.samples[-1][done] = gauges.read(processes)
        return False

    async def _until(self, is_so, may_end=False):
        while True:
            await self._look()
            if is_so():
                return
            said = self._log(self._runner, "err")
            assert may_end or self._runner.poll() is None, said.read_text()
            assert time.monotonic() - self._changed_at < _STUCK_S, (self._status, said.read_text())
            await asyncio.sleep(_POLL_S)

    async def _look(self):
        """Afterwards the status is from when no question or budget was waiting."""
        while True:
            before, self._status = self._status, await self._planner.status()
            assert self._status["ok"], self._status
            if before is None or before["counts"] != self._status["counts"]:
                self._changed_at = time.monotonic()
            if not (self._status.get("needs_person", {}).keys() & {"question", "budget"} and self._see_to()):
                return

    def _see_to(self):
        """The person's part. Gives whether there was anything to do."""
        before = self.happened.total()
        for need in json.loads(tallyboard("status", "--json")).get("needs", ()):
            if need["kind"] == "question":
                assert "Which colour?" in need["text"], need
                tallyboard("task", "answer", need["id"], ANSWER)
                self.happened["answers"] += 1
            elif need["kind"] == "budget" and "is spent" in need["text"]:
                self._raise_budget()
                self.happened["budgets spent"] += 1
        return self.happened.total() > before

    def _raise_budget(self):
        tallyboard("config", "quotas.topic_usd", json.dumps({"**": round(self._budgets_usd.pop(0), 2)}))
