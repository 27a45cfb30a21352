"""`work`."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tallyboard.board.operations.tasks.claiming import ClaimArguments
from tallyboard.board.render.reply import row
from tallyboard.board.workspace.locate import locate
from tallyboard.kernel.refusal import listing
from tallyboard.transports.cli import output
from tallyboard.transports.cli.invocation import Invocation, command
from tallyboard.transports.cli.options import Duration

if TYPE_CHECKING:
    from tallyboard.fleet.runner.state import RunState
    from tallyboard.fleet.runner.worktrees import Worktree

MOST_SLOTS = 64


@command()
@click.argument("words", metavar="-- COMMAND [ARGUMENT]...", nargs=-1, required=True)
@click.option(
    "--jobs", "-j", type=click.IntRange(1, MOST_SLOTS), default=1, help="How many at once. Default: 1."
)
@click.option("--topic", metavar="GLOB", help="Only tasks in this topic or pattern.")
@click.option("--label", "labels", multiple=True, help="Only tasks with this label; may be repeated.")
@click.option("--agent", metavar="NAME", help="Call the slots NAME-1, NAME-2 and so on.")
@click.option("--worktree", is_flag=True, help="Give each slot a git worktree and a branch of its own.")
@click.option(
    "--worktree-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="The same, in this folder. Default: in your state folder.",
)
@click.option("--timeout", "timeout_s", type=Duration(), help="Stop a command after this long, and fail it.")
@click.option(
    "--grace", "grace_s", type=Duration(), default="10", help="From SIGTERM to SIGKILL. Default: 10s."
)
@click.option(
    "--ttl",
    "ttl_s",
    type=Duration(),
    default="60",
    help="How long a claim outlasts a dead runner. Default: 60s.",
)
@click.option("--stay", is_flag=True, help="Wait for new tasks once the queue is drained.")
@click.option("--idle", "idle_s", type=Duration(), help="Exit after this long with nothing to run.")
@click.option(
    "--halt-after", type=click.IntRange(1), help="Take no more once so many tasks in a row have failed."
)
async def work(
    run: Invocation,
    words: Sequence[str],
    jobs: int,
    agent: str | None,
    worktree: bool,
    worktree_dir: Path | None,
    **options: Any,
) -> None:
    """Run COMMAND once for each task, until no more can become ready.

    It gets the task on standard input, and TALLYBOARD_TASK_ID, TALLYBOARD_FENCE, TALLYBOARD_AGENT and
    TALLYBOARD_BOARD in its environment. Exit status 0 makes the task done, and any other fails the
    attempt. What it prints is filed as an entry.

    \f
    The runner exits with 1 if it halted or left a task out of attempts, with 128 plus the signal's number
    if it was interrupted, and otherwise with 0. Progress goes to standard error. `--json` prints
    `outcomes`, `failed`, `counts` and the last 10,000 `attempts` at the end.

    Slots are named like `work-3fa9c-1`, by machine and token, and a task's `assignee` can name one. Runners
    of one account on one machine never share a name; elsewhere give each its own `--agent`, or none. In a
    worktree, the command starts in the same subfolder as the runner did.

    A command that exits with 126 or 127 before any task has succeeded counts as not started. If it exits
    with 0 but its task has gained children or prerequisites, the task is returned with the output, and runs
    again after them. If a policy refuses the result, the task is parked. The entry has plain text without
    colours, the start and end of output over 1 MiB, only the size of binary output, and no line with a
    credential.

    Claims are renewed three times in each `--ttl`. If one expired while the machine slept and nobody has
    touched the task, the runner claims it again, and `TALLYBOARD_FENCE` is then out of date. A killed
    runner's claim spends an attempt, unless the next run's slot of the same name takes the task up.

    Each command runs in a session of its own, and what it leaves running is stopped when it exits. That
    reaches descendants in other process groups, but not a daemon that has left both its session and
    its parent.
    """
    from tallyboard.fleet.runner import main, slot_names
    from tallyboard.fleet.runner.job import Job, find_program

    if options["timeout_s"] == 0:
        raise click.UsageError("--timeout must be more than 0. Leave it out for no limit.")
    asked = ClaimArguments.parse(
        {"agent": agent and f"{agent}-1", **{name: options[name] for name in ("topic", "labels", "ttl_s")}}
    )
    options |= {"topic": asked.topic, "labels": asked.labels}
    job = Job(words, find_program(words[0]), locate(run.location, run.place), **options)
    name = (asked.agent or "").removesuffix("-1") or slot_names.default_name(run.session().token_sha256)
    async with run.open() as board:
        state, trees = await main.run(
            job,
            board,
            lambda: run.session(operator=False, via="work"),
            run.place,
            name=name,
            slots=jobs,
            worktrees=bool(worktree or worktree_dir),
            worktree_dir=worktree_dir,
        )
        status = await board.call(run.session(), "status", {"topic": job.topic})
        counts = (await status.data()).get("counts", {})
    # The terminal may have gone.
    with suppress(OSError):
        _summarise(run, state, counts, trees)
    if state.signal or state.fault or state.failed:
        sys.exit(128 + state.signal if state.signal else 1)


def _summarise(
    run: Invocation, state: "RunState", counts: dict[str, int], trees: Sequence["Worktree"]
) -> None:
    from tallyboard.fleet.runner.progress import tally

    summary = {
        "ok": not (state.signal or state.fault or state.failed),
        **({"error": state.fault.code, "message": state.fault.message} if state.fault else {}),
        "interrupted": state.signal is not None,
        "outcomes": dict(state.outcomes),
        "failed": [*state.failed],
        "counts": counts,
        "attempts": [row(**report._asdict()) for report in state.reports],
        **row(worktrees=[{"path": str(tree.path), "branch": tree.branch} for tree in trees]),
    }

    def for_people() -> None:
        output.line(f"Attempts: {tally(state.outcomes) or 'none'}. Tasks: {tally(counts) or 'none'}.")
        if state.failed:
            output.line(f"Out of attempts: {listing(state.failed)}. `tallyboard task show ID` says why.")
        if state.fault:
            output.warn(str(state.fault))

    run.show(summary, for_people)


COMMANDS = (work,)
