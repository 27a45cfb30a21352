"""`--check` without worktrees: on the checkout as the command left it."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from tallyboard.fleet import shell
from tallyboard.fleet.config import Config

_SHOWN_CHARS = 100


class Failure(NamedTuple):
    verdict: str
    # The check gave no answer, which is no fault of the task's.
    is_broken: bool


async def run(config: Config, folder: Path, env: Mapping[str, str], stderr: Path) -> Failure | None:
    """The output of a check that fails goes to the end of the command's `stderr`."""
    log = stderr.with_name("check")
    for command in config.check:
        result = await shell.run(command, folder, log, config.check_timeout_s, env)
        if not result.ok:
            with log.open("rb") as said, stderr.open("ab") as out:
                out.write(f"--- the check {command} ---\n".encode(errors="replace"))
                shutil.copyfileobj(said, out)
            verdict = f"The check `{command[:_SHOWN_CHARS]}` {result.verdict}."
            return Failure(verdict, result.timed_out or result.could_not_start)
    return None
