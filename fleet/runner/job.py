"""What a run is asked to do, and what came of each attempt."""

import os
import shutil
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tallyboard.board.operations.spend.replies import Figures
from tallyboard.fleet.config import Config
from tallyboard.fleet.runner.presets import Preset, preset
from tallyboard.kernel import Refusal, Topics
from tallyboard.kernel.refusal import quote


class Job(NamedTuple):
    config: Config
    # With its program found once, so that it is the same in every worktree.
    command: Sequence[str]
    board: str
    # A preset's.
    environment: Mapping[str, str]
    not_ready: Mapping[int, str]

    @classmethod
    def of(cls, config: Config, board: str) -> "Job":
        client = config.with_
        chosen = preset(client, config.with_arguments, config.check) if client else Preset(config.command)
        program, *arguments = chosen.command
        return cls(config, [find_program(program), *arguments], board, chosen.environment, chosen.not_ready)

    def covers(self, topic: str, labels: Sequence[str]) -> bool:
        return Topics.parse([self.config.topic or "**"]).covers(topic) and set(self.config.labels) <= set(
            labels
        )


class Report(NamedTuple):
    id: str
    agent: str
    attempt: int
    # A release's outcome; or `lost`; or `released`, where the command did that itself; or `submitted`,
    # for work that is still to land.
    outcome: str
    # The task's state afterwards, if the board could be asked.
    state: str | None
    exit_status: int | None
    seconds: float
    digest: str
    entry: str | None
    # The folder of the whole output, where the entry does not have all of it.
    logs: str | None
    # Its tokens and cost, if any were reported.
    spend: Figures | None = None


def find_program(name: str) -> str:
    if found := shutil.which(name):
        return os.path.abspath(found)
    if os.path.isfile(name):
        remedy = "Make it executable with chmod +x" if os.sep in name else f"Write it as ./{name}"
    elif " " in name:
        remedy = "No shell reads the command: give its words one by one, or use sh -c '...'"
    else:
        remedy = "Check its spelling, and your PATH"
    raise Refusal("not_found", f"There is no program {quote(name)} to run, so no task was claimed. {remedy}.")
