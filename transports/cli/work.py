"""`work`."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tallyboard.board import wiring
from tallyboard.board.operations.spend.replies import figures
from tallyboard.board.operations.tasks.claiming import ClaimArguments
from tallyboard.board.render.reply import row
from tallyboard.board.render.terminal import safe
from tallyboard.board.workspace.locate import locate
from tallyboard.kernel.refusal import listing
from tallyboard.transports.cli import notify, output
from tallyboard.transports.cli.invocation import Invocation, command
from tallyboard.transports.cli.options import Duration

if TYPE_CHECKING:
    from tallyboard.fleet.config import Config
    from tallyboard.fleet.runner.state import RunState

MOST_SLOTS = 64

_NEED_WORKTREES = ("setup", "copy", "into", "push")


def _dollars(text: str) -> float:
    from tallyboard.fleet.config import dollars

    return dollars(text)


@command()
@click.argument("command", metavar="[-- COMMAND [ARGUMENT]...]", nargs=-1)
@click.option(
    "--with",
    "with_",
    type=click.Choice(("claude", "codex", "opencode", "gemini")),
    help="Run this coding agent. Words after -- are further arguments for it.",
)
@click.option("--jobs", "-j", type=click.IntRange(1, MOST_SLOTS), help="How many at once. Default: 1.")
@click.option("--topic", metavar="GLOB", help="Only tasks in this topic or pattern.")
@click.option("--label", "labels", multiple=True, help="Only tasks with this label; may be repeated.")
@click.option("--agent", metavar="NAME", help="Call the slots NAME-1, NAME-2 and so on.")
@click.option(
    "--worktree/--no-worktree", default=None, help="Give each task a branch in a git worktree, and land it."
)
@click.option(
    "--worktree-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="The same, in this folder. Default: in your state folder.",
)
@click.option("--setup", metavar="CMD", help="Prepare the worktree with this before each task.")
@click.option("--copy", metavar="GLOB", multiple=True, help="Copy these untracked files in; may be repeated.")
@click.option(
    "--check", metavar="CMD", multiple=True, help="It must pass for a task to be done; may be repeated."
)
@click.option(
    "--check-timeout", "check_timeout_s", type=Duration(), help="For each check and the set-up. Default: 30m."
)
@click.option("--into", metavar="BRANCH", help="Land on this branch. Default: tallyboard/landed.")
@click.option("--push", metavar="REMOTE", help="Land on that branch of this remote.")
@click.option("--timeout", "timeout_s", type=Duration(), help="Stop a command after this long, and fail it.")
@click.option("--grace", "grace_s", type=Duration(), help="From SIGTERM to SIGKILL. Default: 10s.")
@click.option(
    "--ttl", "ttl_s", type=Duration(), help="How long a claim outlasts a dead runner. Default: 60s."
)
@click.option("--stay/--no-stay", default=None, help="Wait for new tasks once the queue is drained.")
@click.option("--idle", "idle_s", type=Duration(), help="Exit after this long with nothing to run.")
@click.option(
    "--halt-after", type=click.IntRange(1), help="Take no more once so many tasks in a row have failed."
)
@click.option("--max-cost", metavar="USD", type=_dollars, help="Stop once the run has cost this much.")
@click.option("--max-tokens", metavar="N", type=click.IntRange(1), help="The same in tokens, with the cache.")
@notify.option
async def work(run: Invocation, **flags: Any) -> None:
    """Run COMMAND once for each task, until no more can become ready.

    It gets the task on standard input, and TALLYBOARD_TASK_ID, TALLYBOARD_FENCE, TALLYBOARD_AGENT and
    TALLYBOARD_BOARD in its environment. Exit status 0 makes the task done, and any other fails the
    attempt. What it prints is filed as an entry. The command and every option can be in tallyboard.toml.

    \f
    The runner exits with 1 if it halted, left a task out of attempts or has work that did not land, with
    128 plus the signal's number if it was interrupted, and otherwise with 0. Progress goes to standard
    error. `--json` prints `outcomes`, `failed`, `counts`, `landing`, `spend` and the last 10,000 `attempts`
    at the end. An attempt whose work goes on to land counts as `submitted`.

    `--with` gives the client a prompt, and the board's tools for workers. Your own `--permission-mode`
    (Claude Code), `--sandbox` (Codex), `--agent` (OpenCode) or `--approval-mode` (Gemini CLI) replaces the
    preset's. If tallyboard.toml has `with`, words after `--` go to that client when the first begins with
    `-`, and are otherwise a command in its place. Gemini CLI uses the board through `tallyboard call`. If it
    is not signed in or does not trust the folder, the runner halts, and no attempt is spent.

    Slots are named like `work-3fa9c-1`, by machine and token, and a task's `assignee` can name one. Runners
    of one account on one machine never share a name; elsewhere give each its own `--agent`, or none. In a
    worktree, the command starts in the same subfolder as the runner did.

    In a branch's name, what git does not accept of an id becomes `-`, and a name that is taken gets a number.
    The runner's own git commands run no hooks. Files that the set-up makes are committed only if the command
    changes or commits them. If a command forces a copied file into a commit, its commits become one without
    it. A file that is to hold conflict markers needs git's attribute `conflict-marker-size`. Changes inside a
    submodule, or a new repository in the worktree, cannot land: they are kept, and the task is parked.
    What you leave in an idle worktree is saved to `tallyboard/saved/HASH`.

    A command that exits with 126 or 127 before any task has succeeded counts as not started. If it exits
    with 0 but its task has gained children or prerequisites, the task is returned with the output, and runs
    again after them. If a policy refuses the result, the task is parked. The entry has plain text without
    colours, the start and end of output over 1 MiB, only the size of binary output, and no line with a
    credential. While a coding agent runs, its JSON is shown as text in `stdout.txt`, beside `stdout`.

    Claims are renewed three times in each `--ttl`. If one expired while the machine slept and nobody has
    touched the task, the runner claims it again, and `TALLYBOARD_FENCE` is then out of date. A killed
    runner's claim spends an attempt, unless the next run's slot of the same name takes the task up.

    `--max-cost` and `--max-tokens` count what the board has recorded for this run's slots. An attempt whose
    usage is unknown counts as an average one. The runner halts if there is no average once a command has
    succeeded or three have failed, or if tokens have no price and there is no `--max-tokens`. Under a
    budget no average counts: it halts once a command succeeds, or three in a row fail, with no usage. A
    command that calls `report_usage` itself can be stopped once it has been seen to do so twice. A cap or a
    spent budget that leaves tasks undone counts as a halt. With `--stay`, the runner waits for room in a
    budget instead.

    Each command runs in a session of its own, and what it leaves running is stopped when it exits. That
    reaches descendants in other process groups, but not a daemon that has left both its session and
    its parent.
    """
    from tallyboard.fleet.runner import main, slot_names
    from tallyboard.fleet.runner.job import Job

    config = _configured(run, flags)
    job = Job.of(config, locate(run.location, run.place))
    name = config.agent or slot_names.default_name(run.session().token_sha256)
    if config.source:
        for line in config.describe().split("\n"):
            click.echo(safe(line), err=True)
    # It may outlive an update, and must not then load the new release's modules.
    wiring.operations()
    async with run.open() as board:
        notifier = notify.notifier(run, board, config)
        async with notifier.during("work"):
            state = await main.run(
                job, board, lambda: run.session(operator=False, via="work"), run.place, name
            )
            status = await board.call(run.session(), "status", {"topic": config.topic})
            reply = await status.data()
            counts = reply.get("counts", {})
            notifier.ended([*_closing_lines(state, counts)], state.is_ok, state.signal, state.fault)
            # The terminal may have gone.
            with suppress(OSError):
                _summarise(run, state, counts, reply.get("needs_person", {}))
    if not state.is_ok:
        sys.exit(128 + state.signal if state.signal else 1)


def _configured(run: Invocation, flags: dict[str, Any]) -> "Config":
    from tallyboard.fleet.config import FILE, load

    if flags["timeout_s"] == 0:
        raise click.UsageError("--timeout must be more than 0. Leave it out for no limit.")
    if flags["worktree_dir"] and flags["worktree"] is None:
        flags["worktree"] = True
    config = load(run.place.folder, flags)
    if not (config.command or config.with_):
        raise click.UsageError(
            f"There is no command to run. Use --with, or give one after --, or as `command` in {FILE}."
        )
    if not config.worktree and (idle := next((name for name in _NEED_WORKTREES if flags[name]), None)):
        raise click.UsageError(f"--{idle} needs --worktree.")
    # `setup` and `copy` in the file may be meant for `land`. These would look like landing, and not be it.
    if not config.worktree and (config.into or config.push):
        raise click.UsageError(f"{FILE} names a target to land on, so `work` needs --worktree.")
    asked = ClaimArguments.parse(
        {
            "agent": config.agent and f"{config.agent}-1",
            **{name: getattr(config, name) for name in ("topic", "labels", "ttl_s")},
        }
    )
    agent = asked.agent and asked.agent.removesuffix("-1")
    return replace(config, topic=asked.topic, labels=tuple(asked.labels), agent=agent)


def _closing_lines(state: "RunState", counts: dict[str, int]) -> Iterator[str]:
    """For the terminal, and for the notice of the run's end."""
    from tallyboard.fleet.runner.progress import tally

    yield f"Attempts: {tally(state.outcomes) or 'none'}. Tasks: {tally(counts) or 'none'}."
    if (spent := state.spending.total).reports:
        yield f"Cost: {spent.cost_text}. Tokens: {spent.tokens_text}."
    yield from state.spending.missed
    for words, ids in (("Out of attempts", state.failed), ("Parked", state.parked)):
        if ids:
            yield f"{words}: {listing(ids)}. `tallyboard task show ID` says why."
    if in_review := [name for name, now in state.not_landed.items() if now == "review"]:
        yield f"To land after review: {listing(in_review)}."
    yield from state.landing.lines if state.landing else ()


def _summarise(run: Invocation, state: "RunState", counts: dict[str, int], needs: dict[str, int]) -> None:
    from tallyboard.fleet.runner.progress import tally

    spent = state.spending.total
    summary = {
        "ok": state.is_ok,
        **({"error": state.fault.code, "message": state.fault.message} if state.fault else {}),
        "interrupted": state.signal is not None,
        "outcomes": dict(state.outcomes),
        "failed": [*state.failed],
        "counts": counts,
        "attempts": [row(**report._asdict()) for report in state.reports],
        **row(parked=[*state.parked], worktrees=[{"path": str(path)} for path in state.worktrees]),
        **row(not_landed=state.not_landed or None, landing=state.landing and state.landing.data),
        **row(spend=figures(spent) if spent.reports else None),
    }

    def for_people() -> None:
        for line in _closing_lines(state, counts):
            output.line(line)
        if needs:
            output.line(f"Needs you: {tally(needs)}. `tallyboard status` lists them.")
        if state.fault:
            output.warn(str(state.fault))

    run.show(summary, for_people)


COMMANDS = (work,)
