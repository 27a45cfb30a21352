"""`guard`."""

import functools
import sys

import click
from click.core import ParameterSource

from tallyboard.board.render.terminal import safe, span
from tallyboard.board.workspace.locate import locate, own_folder
from tallyboard.fleet.clients import guard
from tallyboard.fleet.clients.git import GitError
from tallyboard.kernel import Refusal
from tallyboard.transports.cli import output
from tallyboard.transports.cli.install import dry_run_option, finish, planning
from tallyboard.transports.cli.invocation import Invocation, command

_HOLDERS_SHOWN = 20


@command("guard")
@click.argument("action", type=click.Choice(["install", "uninstall"]), required=False)
@click.option(
    "--mode",
    type=click.Choice(guard.MODES, case_sensitive=False),
    envvar="TALLYBOARD_GUARD",
    show_envvar=True,
    help="Default: block when it is known who commits, else warn.",
)
@click.option("--agent", help="Who commits. Default: TALLYBOARD_AGENT, else the agent whose shell this is.")
@dry_run_option
async def guard_command(
    run: Invocation, action: str | None, mode: str | None, agent: str | None, dry_run: bool
) -> None:
    """Check the staged files against other agents' exclusive claims.

    `guard install` has git do that before each commit, beside any hook that you have.

    \f
    It checks deletions and both sides of a rename, and of a merge only the files that differ from every
    parent. If one of several agents may be committing, a claim of any of them only warns, in every mode.
    With no board it passes in silence. `--json` gives `outcome` (`pass`, `warn` or `block`), `agent` and
    `holders`, or `unchecked` with the reason.

    `guard install` sets `tallyboard.guard` in the repository's git config, and adds one line after the
    first of a shell hook, or to `.husky/pre-commit`. With the pre-commit framework it uses
    `pre-commit.legacy`, and either may be installed first. Any other program or link moves to
    `hooks.tallyboard/` beside the hooks' folder, and runs from there. `.git/hooks` serves every worktree; a
    hook in the project reaches the others when you commit it.
    """
    if action is None:
        await _check(run, mode, guard.Committer.find(agent))
        return
    if agent or click.get_current_context().get_parameter_source("mode") is ParameterSource.COMMANDLINE:
        raise click.UsageError(
            f"guard {action} saves no --mode or --agent. "
            "Set TALLYBOARD_GUARD or TALLYBOARD_AGENT where you commit."
        )
    with planning(run, dry_run, adding=action == "install") as plan:
        if action == "install":
            plan.add_guard()
        else:
            plan.remove_guard()
        finish(run, plan, dry_run, f"The guard is {action}ed.", [])


async def _check(run: Invocation, mode: str | None, who: guard.Committer) -> None:
    held: list[guard.Holder] = []
    unchecked = None
    try:
        if mode != "off" and run.place.checkout and (paths := guard.staged(run.place.checkout)):
            async with run.reach() as dispatcher:
                held = await guard.holders(functools.partial(run.ask_on, dispatcher), paths, who)
    except Refusal as refusal:
        # A board in trouble must not stop all commits.
        unchecked = None if refusal.code == "not_found" and not _names_a_board(run) else refusal.for_shell()
    except (GitError, OSError) as error:
        unchecked = f"{error}."
    outcome = guard.judge(mode, who, held)

    def for_people() -> None:
        if unchecked:
            output.warn(f"The commit was not checked against claims: {unchecked}")
        if held:
            _explain(outcome, who, held)

    reply = {"ok": outcome != "block", "outcome": outcome, "agent": who.name, "holders": held}
    run.show(reply | ({"unchecked": unchecked} if unchecked else {}), for_people)
    if outcome == "block":
        raise click.exceptions.Exit(1)


def _names_a_board(run: Invocation) -> bool:
    """A project may have no board yet. One that was named and is not found is a fault."""
    return locate(run.location, run.place) != str(own_folder(run.place))


def _explain(outcome: guard.Outcome, who: guard.Committer, held: list[guard.Holder]) -> None:
    output.warn(f"{'Commit refused' if outcome == 'block' else 'Warning'}: staged files are claimed.")
    lines = [
        f"  {one['file']}: {one['agent']} holds {one['path']} "
        + (f"for {span(one['expires_in_s'])} more" if "expires_in_s" in one else "until its task is done")
        + (f" ({one['reason']})" if one.get("reason") else "")
        for one in held[:_HOLDERS_SHOWN]
    ]
    if len(held) > _HOLDERS_SHOWN:
        lines.append(f"  and {len(held) - _HOLDERS_SHOWN} more; `tallyboard guard --json` lists all.")
    if outcome == "block":
        lines.append("Unstage them (git restore --staged FILE), write to the holder, or wait for the claim.")
        if any("expires_in_s" not in one for one in held):
            lines.append(
                "A task keeps its paths in review and while it lands. "
                "To merge such work yourself, commit with TALLYBOARD_GUARD=warn."
            )
    if who.name is None:
        lines.append("It is not known who commits. If a claim is yours, give your name in TALLYBOARD_AGENT.")
    for line in lines:
        print(safe(line), file=sys.stderr)


COMMANDS = (guard_command,)
