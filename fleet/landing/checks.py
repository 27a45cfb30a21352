"""Running the person's checks on a commit, in the lander's own worktree."""

import asyncio
import shutil
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from tallyboard.fleet import git, shell
from tallyboard.fleet.config import Config
from tallyboard.fleet.runner import transcript
from tallyboard.fleet.runner.transcript import Transcript
from tallyboard.fleet.worktree import SetupFailed, Worktree

# A failure is retried once.
TRIES = 2
_LONG_LOGS_KEPT = 20


class Run(NamedTuple):
    command: str
    result: shell.Result
    output: Transcript


class Verdict(NamedTuple):
    # Of the last try, which ends at the first failure.
    runs: list[Run]
    # The one that failed in each try.
    failures: list[Run]

    @property
    def ok(self) -> bool:
        return all(run.result.ok for run in self.runs)


class Checks:
    """It remembers each commit's verdict, so that nothing is run again only to learn the same."""

    def __init__(self, worktree: Worktree, config: Config, logs: Path) -> None:
        self._worktree, self._config, self._logs = worktree, config, logs
        self._verdicts: dict[str, Verdict] = {}
        # How long the last passing try took.
        self.seconds: float | None = None

    def known(self, commit: str) -> Verdict | None:
        return self._verdicts.get(commit)

    def forget(self, commit: str) -> None:
        self._verdicts.pop(commit, None)

    def forget_failures(self) -> None:
        self._verdicts = {commit: verdict for commit, verdict in self._verdicts.items() if verdict.ok}

    def keep_only(self, commit: str) -> None:
        self._verdicts = {one: verdict for one, verdict in self._verdicts.items() if one == commit}

    async def verdict(self, commit: str, tries: int = 1) -> Verdict:
        """Runs them until they have passed on `commit`, or have failed on it `tries` times in all."""
        verdict = self._verdicts.get(commit)
        while verdict is None or (not verdict.ok and len(verdict.failures) < tries):
            runs = await self._try(commit)
            failures = [*(verdict.failures if verdict else ()), *(run for run in runs if not run.result.ok)]
            verdict = self._verdicts[commit] = Verdict(runs, failures)
            if verdict.ok:
                self.seconds = sum(run.result.seconds for run in runs)
        return verdict

    async def _try(self, commit: str) -> list[Run]:
        runs: list[Run] = []
        if not self._config.check:
            return runs
        self._logs.mkdir(parents=True, exist_ok=True)
        try:
            await self._worktree.switch(commit)
        except SetupFailed as failed:
            return [await self._read(failed.command, failed.result, failed.log)]
        folder, log = self._worktree.path, self._logs / "check.log"
        for command in self._config.check:
            if runs or self._config.setup:
                # Each must judge what lands, and not what a formatter has made of it.
                await git.run(folder, "reset", "--quiet", "--hard", "--no-recurse-submodules", commit)
            result = await shell.run(command, folder, log, self._config.check_timeout_s)
            runs.append(await self._read(command, result, log))
            if not result.ok:
                break
        return runs

    async def _read(self, command: str, result: shell.Result, log: Path) -> Run:
        """The latest logs that are too long for an entry stay on disk, and the entry names them."""
        folder = Path(tempfile.mkdtemp(prefix=f"{time.time_ns()}-", dir=self._logs))
        shutil.move(log, folder / "stdout")
        (folder / "stderr").touch()
        output = await asyncio.to_thread(transcript.read, folder)
        if output.is_whole:
            shutil.rmtree(folder)
        for old in sorted(set(self._logs.glob("*-*/")) - {folder})[: 1 - _LONG_LOGS_KEPT]:
            shutil.rmtree(old)
        return Run(command, result, await asyncio.to_thread(output.redacted))
