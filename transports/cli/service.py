"""`service install`, `status` and `uninstall`."""

import secrets

import click

from tallyboard.board.workspace.locate import is_remote, locate
from tallyboard.fleet.admin import service, supervisors
from tallyboard.fleet.admin.local_server import DEFAULT_PORT
from tallyboard.kernel import Refusal
from tallyboard.transports.cli import output
from tallyboard.transports.cli.invocation import Invocation, command, opened_store, refuse_an_agent
from tallyboard.transports.cli.options import TOOL_SETS


def _location(run: Invocation) -> str:
    location = locate(run.location, run.place)
    if is_remote(location):
        raise Refusal(
            "invalid",
            f"The board is at {location}, so it has a server already. `tallyboard doctor` checks that one. "
            "For the service of a board on this machine, give its folder with --board.",
        )
    return location


@command()
@click.option("--port", type=click.IntRange(1, 65535), help=f"Default: as before, else {DEFAULT_PORT}.")
@click.option("--tools", type=TOOL_SETS, help="Default: as before, else all.")
@click.option("--dry-run", is_flag=True, help="Print the unit or agent, and change nothing.")
async def install(run: Invocation, port: int | None, tools: str | None, dry_run: bool) -> None:
    """Run `serve` for this board now and at each login. Run it again to restart the server.

    \f
    The file goes in `~/.config/systemd/user/` or `~/Library/LaunchAgents/`, owner-only. For its handshake,
    the command makes a reader's grant named `service-…` on an empty topic, and keeps the token in your state
    folder. `service uninstall` revokes it.
    """
    location = _location(run)
    async with opened_store(run, "operate"):
        pass
    before = service.installed(location)
    usual = before or service.Installed(DEFAULT_PORT, "all", f"service-{secrets.token_hex(4)}", "")
    wanted = usual._replace(port=port or usual.port, tools=tools or usual.tools)
    keeper = service.supervisor(location)
    job = service.job(location, run.place.root, wanted.port, wanted.tools)
    if dry_run:
        text = keeper.render(job).decode()
        run.show({"ok": True, "file": str(keeper.path), "text": text}, lambda: output.block(text.rstrip()))
        return
    keeper.reach()
    if before is None or before.port != wanted.port:
        from tallyboard.transports.http.server import bind

        bind("127.0.0.1", wanted.port).close()
    granted = await run.ask("grant", name=wanted.grant, role="reader", topics=[wanted.grant])
    wanted = wanted._replace(token=granted["token"])
    try:
        service.remember(location, wanted)
        service.start(keeper, job)
    except (Refusal, OSError):
        if before is None:
            await run.ask("revoke", name=wanted.grant)
            service.remember(location, None)
        raise
    await _report(run, location, wanted, service.START_WAIT_S)


async def _report(run: Invocation, location: str, found: service.Installed, wait_s: float) -> None:
    keeper, trouble = service.supervisor(location), None
    try:
        said = await service.answer(found, wait_s)
    except Refusal as refusal:
        said, trouble = "", refusal
    try:
        state = keeper.state()
    except Refusal:
        state = "unknown"
    facts = {"url": found.url, "supervisor": supervisors.NATIVE, "state": state, "file": str(keeper.path)}
    if trouble:
        raise Refusal(
            "unavailable",
            f"{trouble.message} To {supervisors.NATIVE} the service is {state}. "
            "See `tallyboard logs`, then run `tallyboard service install` again.",
            facts,
        )
    run.show({"ok": True, **facts, "handshake": said}, lambda: output.fields(facts | {"handshake": said}))


@command()
async def status(run: Invocation) -> None:
    """Shake hands with the server over MCP, and fail unless it answers for this board."""
    location = _location(run)
    found = service.installed(location)
    if found is None:
        raise Refusal("not_found", "This board has no service. Run `tallyboard service install`.")
    await _report(run, location, found, 0)


@command()
async def uninstall(run: Invocation) -> None:
    """Stop the server and remove its unit or agent. The board stays."""
    location = _location(run)
    found = service.installed(location)
    keeper = service.supervisor(location)
    # The state folder may have been cleared since.
    if found is None and not keeper.path.exists():
        run.show({"ok": True, "removed": None}, "This board has no service.")
        return
    refuse_an_agent(run)
    keeper.reach()
    keeper.remove()
    if found:
        service.remember(location, None)
        try:
            await run.ask("revoke", name=found.grant)
        except Refusal as refusal:
            output.warn(f"Its grant {found.grant} was not revoked: {refusal.for_shell()}")
    run.show({"ok": True, "removed": str(keeper.path)}, f"Stopped the server and removed {keeper.path}")


service_group = click.Group(
    "service", [install, status, uninstall], help="Keep `serve` running, under systemd or launchd."
)

COMMANDS = (service_group,)
