"""`install` and `uninstall`."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tallyboard.board.workspace import remote_config
from tallyboard.board.workspace.locate import Place, is_remote, locate, marker_folders
from tallyboard.fleet.clients.hooks.events import EVENTS
from tallyboard.kernel import Refusal
from tallyboard.kernel.refusal import quote
from tallyboard.kernel.stores import is_postgres
from tallyboard.kernel.stores.postgres.url import PostgresUrl
from tallyboard.transports.cli import output
from tallyboard.transports.cli.invocation import Invocation, command
from tallyboard.transports.cli.options import TOOL_SETS

if TYPE_CHECKING:
    from tallyboard.fleet.clients.install.manifest import Scope
    from tallyboard.fleet.clients.install.plan import Installation

dry_run_option = click.option("--dry-run", is_flag=True, help="Show the diff, and change nothing.")


def _clients(default: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    return click.option(
        "--client",
        "names",
        type=click.Choice([*EVENTS]),
        multiple=True,
        help=f"Repeatable. Default: {default}.",
    )


@command()
@_clients("those detected")
@click.option(
    "--scope",
    type=click.Choice(["user", "project"]),
    help="Write your own settings (the default), or files in the project to commit for the team.",
)
@click.option("--tools", type=TOOL_SETS, help="Which tools MCP offers here.")
@click.option("--guard", "with_guard", is_flag=True, help="Also check commits against path claims.")
@dry_run_option
async def install(
    run: Invocation,
    names: tuple[str, ...],
    scope: "Scope | None",
    tools: str | None,
    with_guard: bool,
    dry_run: bool,
) -> None:
    """Set up agents' clients for this project: the MCP server, skills, a worker and hooks.

    Creates the board if there is none. With a server's URL as --board, saves that and TALLYBOARD_TOKEN
    for you, and names the board in the repository.

    \f
    For a remote board, `install` asks each server first, also with `--dry-run`, and saves nothing unless the
    token works. It refuses servers whose boards differ from each other or from `.tallyboard.json`; delete
    that file to move the project. It also saves the path in `TALLYBOARD_CA_FILE`. The saved token goes only
    to the URL that it was saved with, and `TALLYBOARD_TOKEN` overrides it. A list of URLs that was never
    installed keeps to the board that it first answered with.

    With a folder or database as `--board`, the project's servers, hooks and guard use that board; your own
    commands still need the option.

    Each client's server and hooks go in these files, in the user scope and then the project scope.

    - Claude Code: `~/.claude.json` and `~/.claude/settings.json`; `.mcp.json` and `.claude/settings.json`.
      Skills go in `~/.claude/skills/` or `.claude/skills/`.
    - Codex: `~/.codex/config.toml` and `~/.codex/hooks.json`; `.codex/config.toml` and `.codex/hooks.json`.
    - OpenCode: `~/.config/opencode/opencode.json` or `.jsonc`, and
      `~/.config/opencode/plugins/tallyboard.js`; `opencode.json` or `.jsonc`, and
      `.opencode/plugins/tallyboard.js`.
    - Cursor: `~/.cursor/mcp.json` and `~/.cursor/hooks.json`; `.cursor/mcp.json` and `.cursor/hooks.json`.
    - Gemini CLI: `~/.gemini/settings.json`; `.gemini/settings.json`.
    - Copilot CLI: `~/.copilot/mcp-config.json` and `~/.copilot/hooks/tallyboard.json`; `.github/mcp.json`
      and `.github/hooks/tallyboard.json`.
    - Pi: `~/.pi/agent/extensions/tallyboard.js`; `.pi/extensions/tallyboard.js`. It has no worker.

    The worker goes in `~/.claude/agents/`, `~/.codex/agents/`, `~/.config/opencode/agents/`,
    `~/.cursor/agents/`, `~/.gemini/agents/` or `~/.copilot/agents/`; or in `.claude/agents/`,
    `.codex/agents/`, `.opencode/agents/`, `.cursor/agents/`, `.gemini/agents/` or `.github/agents/`.

    `CLAUDE_CONFIG_DIR`, `CODEX_HOME`, `XDG_CONFIG_HOME`, `GEMINI_CLI_HOME`, `COPILOT_HOME` and
    `PI_CODING_AGENT_DIR` move these as they move the client's own. The entries for Codex and Gemini CLI ask
    for `TALLYBOARD_TOKEN` by name, since those clients would withhold it.

    In the user scope, `.git/tallyboard` is added to Codex's `sandbox_workspace_write.writable_roots`, unless
    you use `default_permissions` or another `--board`. That setting holds in all your projects. If you take
    the folder out, only `install` in this project puts it back.

    Each file is replaced atomically, and not at all if another program changed it meanwhile. Line ends,
    modes and links stay. So do a timeout that you change and a setting or last argument that you add in
    Tallyboard's entry, and a server named `tallyboard` that you wrote yourself. A Claude Code file with a
    comment counts as unparsable, since Claude Code would ignore it whole.
    """
    from tallyboard.fleet.clients.install.clients import CLIENTS

    with planning(run, dry_run, adding=True) as plan:
        names = names or tuple(
            name for name, one in CLIENTS.items() if one.is_detected() or plan.scope_of(name)
        )
        joined, team_notes = await _join(run, plan)
        if not (names or with_guard or joined):
            raise Refusal(
                "not_found",
                f"No client was detected. Name yours with --client: {', '.join(CLIENTS)}. "
                "For a board alone, as `work -- COMMAND` needs, run `tallyboard init`.",
            )
        for name in dict.fromkeys(names):
            plan.add_client(name, scope)
        if tools:
            plan.project.mcp_options = [] if tools == "all" else ["--tools", tools]
        if with_guard:
            plan.add_guard()
        if not dry_run:
            async with run.open("always"):
                pass
        titles = [CLIENTS[name].title for name in dict.fromkeys(names)] + ["the guard"] * with_guard + joined
        notes = [CLIENTS[name].advice for name in dict.fromkeys(names) if CLIENTS[name].advice]
        if "user" in (plan.project.clients[name] for name in names):
            notes.insert(0, "It works in every worktree of this project, and in no other project.")
        summary = f"Set up {', '.join(titles)}. Restart any client that is running."
        finish(run, plan, dry_run, summary, notes + team_notes)


async def _join(run: Invocation, plan: "Installation") -> tuple[list[str], list[str]]:
    """The title of the board, if it was given as a server's URL, and notes."""
    # This also refuses a teammate who lacks the setting.
    location = locate(run.location, run.place, "always")
    if not (run.location and is_remote(location)):
        return [], []
    from tallyboard.fleet.clients.install import remote

    found = await remote.find(location, run.session(), run.place)
    plan.set_team(
        None if found.saved == remote_config.saved_at(location) else remote.Remembered(found.saved),
        None if found.is_marked else remote_config.marker_text(found.saved.board, found.name),
    )
    # Clients find it as commands do, so that the two cannot come to differ.
    plan.project.board = None
    return [f"the board {quote(found.name)} at {location}"], found.notes


@command()
@_clients("all, and the guard")
@click.option("--forget", is_flag=True, help="Also delete your saved URL and token for the team's board.")
@dry_run_option
async def uninstall(run: Invocation, names: tuple[str, ...], forget: bool, dry_run: bool) -> None:
    """Take out what `install` put in for this project. The board stays."""
    with planning(run, dry_run, adding=False) as plan:
        plan.remove_clients([*(names or EVENTS)])
        if not names:
            plan.remove_guard()
        notes = [
            f"Your own settings stay, since it is also installed for {key}."
            for key, other in plan.manifest.projects.items()
            if any(other.clients.get(name) == "user" for name in names or EVENTS)
        ]
        saved = _saved(run)
        if saved and forget:
            from tallyboard.fleet.clients.install.remote import Remembered

            plan.set_team(Remembered(saved, is_wanted=False))
            notes.append("The token is good until the operator revokes it.")
        elif saved and not names:
            # A token is shown only once, and another clone may use this one.
            notes.append("Your URL and token stay, for the command line. --forget deletes them.")
        finish(run, plan, dry_run, "Uninstalled. The board is kept.", notes)


def _saved(run: Invocation) -> remote_config.Saved | None:
    with suppress(Refusal):
        if run.location:
            return remote_config.saved_at(locate(run.location, run.place))
        return remote_config.saved_for(marker_folders(run.place))
    return None


@contextmanager
def planning(run: Invocation, dry_run: bool, *, adding: bool) -> "Iterator[Installation]":
    from tallyboard.fleet.clients.install import launcher, manifest
    from tallyboard.fleet.clients.install.plan import Installation

    with nullcontext() if dry_run else manifest.locked():
        plan = Installation(run.place)
        if adding:
            plan.project.command = launcher.this_command()
            plan.project.board = run.location = _board(run, plan.project.board)
        # Outside git, a board in a folder above is the project's.
        run.place = run.place._replace(folder=run.place.root)
        yield plan


def _board(run: Invocation, recorded: str | None) -> str | None:
    """The location that clients must be told, if it is not the default."""
    if not (run.location or os.environ.get("TALLYBOARD_BOARD")):
        return recorded
    location = locate(run.location, run.place, "always")
    if is_postgres(location) and PostgresUrl.parse(location).secrets:
        raise Refusal(
            "invalid",
            "The board's URL has a password, which `install` will not write down. "
            "Put it in ~/.pgpass or PGPASSWORD, and give the URL without it.",
        )
    return location


def finish(run: Invocation, plan: "Installation", dry_run: bool, summary: str, notes: list[str]) -> None:
    steps = plan.steps() if dry_run else plan.carry_out()
    paths = {step.path: step.verb for step in steps}
    if any(verb != "delete" and _is_shared(path, run.place) for path, verb in paths.items()):
        notes = [*notes, "Commit the project's files, so that other worktrees and your team have them."]
    notes = notes if steps and not dry_run else []
    notes += [f"Left {_short(path)} alone: {reason}." for path, reason in plan.kept.items()]

    def for_people() -> None:
        if dry_run:
            for step in steps:
                output.block(step.diff())
        else:
            for path, verb in paths.items():
                output.line(f"{verb:<8}{_short(path)}")
        if not plan.problems:
            output.line("Nothing to change." if not steps else "Nothing was changed." if dry_run else summary)
        for note in notes:
            output.line(note)
        for path, reason in plan.problems.items():
            output.warn(f"Left {_short(path)} alone: {reason}. Fix that, then run this again.")

    reply = {
        "ok": not plan.problems,
        "dry_run": dry_run,
        "clients": plan.project.clients,
        "changes": [
            {"action": step.verb, "path": str(step.path)} | ({"diff": step.diff()} if dry_run else {})
            for step in steps
        ],
        "problems": [{"path": str(path), "reason": reason} for path, reason in plan.problems.items()],
        "notes": notes,
    }
    run.show(reply, for_people)
    if plan.problems:
        raise click.exceptions.Exit(1)


def _is_shared(path: Path, place: Place) -> bool:
    """Whether git would offer it for a commit. A home that is a repository does not count."""
    checkout = place.checkout
    return (
        checkout is not None
        and path.is_relative_to(checkout.worktree)
        and not path.is_relative_to(checkout.common_dir)
        and not Path.home().is_relative_to(checkout.worktree)
    )


def _short(path: Path) -> str:
    for base, prefix in ((Path.cwd(), ""), (Path.home(), "~/")):
        with suppress(ValueError):
            return f"{prefix}{path.relative_to(base)}"
    return str(path)


COMMANDS = (install, uninstall)
