"""`land` and `supervise`."""

import asyncio
import signal
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tallyboard.board import wiring
from tallyboard.board.protocol.gateway import Gateway
from tallyboard.kernel import Refusal
from tallyboard.transports.cli import notify, output
from tallyboard.transports.cli.invocation import Invocation, command, refuse_an_agent
from tallyboard.transports.cli.options import Duration

if TYPE_CHECKING:
    from tallyboard.fleet.config import Config
    from tallyboard.fleet.duty import Context
    from tallyboard.fleet.landing.summary import Summary

_OPTIONS = (
    click.option(
        "--check", metavar="CMD", multiple=True, help="It must pass on the merged result; may be repeated."
    ),
    click.option(
        "--check-timeout",
        "check_timeout_s",
        type=Duration(),
        help="For each check and the set-up. Default: 30m.",
    ),
    click.option("--setup", metavar="CMD", help="Prepare the worktree with this before the checks."),
    click.option(
        "--copy", metavar="GLOB", multiple=True, help="Copy these untracked files in; may be repeated."
    ),
    click.option(
        "--into", metavar="BRANCH", help="The target. Default: tasks.land_into, else tallyboard/landed."
    ),
    click.option("--push", metavar="REMOTE", help="Land on that branch of this remote."),
    click.option(
        "--worktree-dir",
        type=click.Path(file_okay=False, path_type=Path),
        help="Where the checks run. Default: in your state folder.",
    ),
    click.option(
        "--ttl", "ttl_s", type=Duration(), help="How long the lease outlasts a dead lander. Default: 60s."
    ),
)


def _landing_options(function: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_OPTIONS):
        function = option(function)
    return function


@command()
@_landing_options
@click.option(
    "--reset",
    is_flag=True,
    help="Only start tallyboard/landed afresh from your branch, and keep its old tip.",
)
async def land(run: Invocation, reset: bool, **flags: Any) -> None:
    """Merge, check and land the tasks that wait, then exit.

    Every option can be in tallyboard.toml. It exits with 1 if a task did not land, or landing has stopped.

    \f
    Up to 32 tasks are checked as one batch, at the top of the lander's worktree. Changes that the set-up or a
    check makes to tracked files are undone before the next check. Without a check, every clean merge lands.
    No git hook runs, except `pre-push` in a repository that uses Git LFS, and merge commits are not signed.
    Only branches under `tallyboard/task/` are deleted, and not while they are checked out. Of a log over
    1 MiB the entry has the start and the end, and the latest 20 such logs stay whole on disk.

    A task that started before the target was squashed, rebased or reset lands as one commit with its own
    changes. With `--push`, the target takes in only what you have pushed, and `--reset` makes a new commit
    with your branch's files, since no push is forced. `--reset` is refused while another lander has the
    queue, and the journal has it as `task.landing_stopped` with the `why` `reset`. `--json` prints `target`,
    `landed`, `not_landed` and `waiting`, and where they apply `stopped`, `detail` and the command `take`.
    """
    if reset:
        refuse_an_agent(run)
    async with _context(run, flags, shows_checks=not reset) as context:
        if reset:
            await _reset(run, context)
            return
        context.finishing.set()
        summary, signalled = await _supervise(context)
    _end(
        run,
        context,
        summary,
        signalled,
        summary.ok and not (summary.data["waiting"] or summary.data["not_landed"]),
    )


@command()
@_landing_options
@notify.option
async def supervise(run: Invocation, **flags: Any) -> None:
    """Keep landing tasks, polling gates and sending notices, until interrupted.

    It is for agents that `work` does not run, and takes the options of `land`. Outside a git repository it
    lands nothing.

    \f
    Any number may run, and one at a time has a target's queue. When landing has stopped, it tries again once
    the target, the queue or the files in the way have changed, and otherwise after 15 seconds, doubling up to
    10 minutes. It exits with 128 plus the signal's number.
    """
    lands = run.place.checkout is not None
    async with _context(run, flags, lands=lands) as context:
        notifier = notify.notifier(run, context.board, context.config)
        async with notifier.during("supervise"):
            doing = (
                f"Landing on {context.target.name}"
                if lands
                else "This is no git repository, so nothing lands"
            )
            context.display.say(f"{doing}. Ctrl-C stops.")
            summary, signalled = await _supervise(context)
            ok = summary.ok and not (signalled or context.fault)
            notifier.ended(summary.lines, ok, signalled, context.fault)
    _end(run, context, summary, signalled, ok)


@asynccontextmanager
async def _context(
    run: Invocation, flags: dict[str, Any], shows_checks: bool = True, lands: bool = True
) -> AsyncIterator["Context"]:
    from tallyboard.fleet import copies
    from tallyboard.fleet.config import load
    from tallyboard.fleet.duty import Context
    from tallyboard.fleet.runner.progress import Progress

    config, display = load(run.place.folder, flags), Progress()
    if config.source and shows_checks:
        for line in config.describe().split("\n"):
            display.say(line)
    # It may outlive an update, and must not then load the new release's modules.
    wiring.operations()
    async with run.open() as board:
        if lands:
            config = replace(config, into=config.into or await _boards_target(run, board, config))
        context = Context(
            board,
            lambda: run.session(operator=False, via="work"),
            config,
            run.place,
            display,
            only_lands=True,
        )
        if lands or config.into or config.push:
            await context.target.validate()
            await context.target.require_named()
            for line in await copies.unmatched(context.target.repository.checkout.worktree, config):
                display.say(line)
        if lands and shows_checks and not config.check:
            display.say("No check is set, so whatever merges cleanly lands. Give one with --check.")
        yield context


async def _boards_target(run: Invocation, board: Gateway, config: "Config") -> str | None:
    """The board may name the branch, but only the person can have it pushed."""
    from tallyboard.fleet import git

    reply, _ = await run.call(board, run.session(), "config", {"name": "tasks.land_into"})
    name: str = next((row["value"] for row in reply.get("settings", ())), "")
    if config.push:
        return name.removeprefix(f"{config.push}/") if name.startswith(f"{config.push}/") else None
    remotes = (await git.run(run.place.folder, "remote", check=False)).out.split()
    return None if any(name.startswith(f"{remote}/") for remote in remotes) else name or None


async def _supervise(context: "Context") -> tuple["Summary", int | None]:
    """Until `finishing`, a fault or a signal. Gives the signal's number too."""
    from tallyboard.fleet import supervisor
    from tallyboard.fleet.landing import summary

    received: list[int] = []

    def interrupt(number: int) -> None:
        received.append(number)
        context.stopping.set()
        context.finishing.set()

    # Not under nohup.
    hang_up = [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]
    for number in (signal.SIGINT, signal.SIGTERM, *hang_up):
        asyncio.get_running_loop().add_signal_handler(number, interrupt, number)
    since = await summary.cursor(context) if context.place.checkout else None
    async with supervisor.running(context):
        await context.finishing.wait()
    landed = await summary.summary(context, since) if since else summary.Summary([], {}, True, [])
    return landed, next(iter(received), None)


def _end(run: Invocation, context: "Context", summary: "Summary", signalled: int | None, ok: bool) -> None:
    fault = context.fault
    reply = {"ok": ok and not signalled, **({"error": fault.code, "message": fault.message} if fault else {})}

    def for_people() -> None:
        for line in summary.lines:
            output.line(line)
        if fault:
            output.warn(str(fault))

    # The terminal may have gone.
    with suppress(OSError):
        run.show(reply | summary.data, for_people)
    if not reply["ok"]:
        sys.exit(128 + signalled if signalled else 1)


async def _reset(run: Invocation, context: "Context") -> None:
    from tallyboard.fleet.landing import lander
    from tallyboard.fleet.landing.stop import Stop

    try:
        with lander.opened(context) as opened:
            tip, kept, said = await opened.reset()
    except Stop as stop:
        raise Refusal("unavailable", stop.detail) from None
    reply = {"ok": True, "target": context.target.name, "tip": tip, **({"kept": kept} if kept else {})}
    run.show(reply, f"{said} To land what waits, run `tallyboard land` with your checks.")


COMMANDS = (land, supervise)
