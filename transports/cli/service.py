"""`service install`, `status` and `uninstall`."""

import asyncio
import secrets
import sys
from pathlib import Path

import click

from tallyboard.board.workspace.locate import is_remote, locate
from tallyboard.fleet.admin import service, supervisors
from tallyboard.fleet.admin.local_server import DEFAULT_PORT
from tallyboard.fleet.admin.update import schedule
from tallyboard.kernel import Refusal
from tallyboard.transports.cli import output
from tallyboard.transports.cli.invocation import Invocation, command, refuse_an_agent
from tallyboard.transports.cli.options import TOOL_SETS
from tallyboard.transports.cli.store import opened_store

_supervise_option = click.option(
    "--supervise", is_flag=True, help="The service for `supervise`, not `serve`."
)
_auto_update_option = click.option(
    "--auto-update", is_flag=True, help="The daily run of `update`, not `serve`. It is for all your boards."
)


def _alone(*others: object) -> None:
    if any(others):
        raise click.UsageError(
            "--auto-update is a service of its own. Give the other options in another command."
        )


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
@_supervise_option
@_auto_update_option
async def install(
    run: Invocation, port: int | None, tools: str | None, dry_run: bool, supervise: bool, auto_update: bool
) -> None:
    """Run `serve`, or `supervise`, for this board now and at each login. Run it again to restart it.

    \f
    The file goes in `~/.config/systemd/user/` or `~/Library/LaunchAgents/`, owner-only. For its handshake,
    the command makes a reader's grant named `service-…` on an empty topic, and keeps the token in your state
    folder. `service uninstall` revokes it.

    `supervise` runs in this project, with the options that tallyboard.toml has when it starts. Its file holds
    your present `PATH`, `TALLYBOARD_TOKEN` and `TALLYBOARD_NOTIFY_URLS`; `--dry-run` hides the last two.

    `--auto-update` runs `update` each day at about noon, or when the machine next wakes. Its file holds your
    present `PATH`, the clients' folders, and the variables of pip, pipx, uv and proxies, which `--dry-run`
    hides. The source must need no prompt for a password.
    """
    if auto_update:
        _alone(port, tools, supervise)
        _install_auto_update(run, dry_run)
        return
    if supervise:
        if port or tools:
            raise click.UsageError("--port and --tools are for `serve`. Leave them out with --supervise.")
        await _install_supervise(run, dry_run)
        return
    location = _location(run)
    async with opened_store(run, "operate"):
        pass
    before = service.installed(location)
    usual = before or service.Installed(DEFAULT_PORT, "all", f"service-{secrets.token_hex(4)}", "")
    wanted = usual._replace(port=port or usual.port, tools=tools or usual.tools)
    keeper = service.supervisor(location)
    job = service.job(location, run.place.root, wanted.port, wanted.tools)
    if dry_run:
        _show_file(run, keeper, job)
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


def _show_file(run: Invocation, keeper: supervisors.Supervisor, job: supervisors.Job) -> None:
    files = keeper.render(job)
    text = "\n".join(f"# {path}\n" * (len(files) > 1) + one.decode() for path, one in files.items())
    run.show({"ok": True, "file": str(keeper.path), "text": text}, lambda: output.block(text.rstrip()))


def _install_auto_update(run: Invocation, dry_run: bool) -> None:
    from tallyboard.fleet.admin.update import installers
    from tallyboard.fleet.admin.update.package import Package
    from tallyboard.fleet.admin.update.redaction import redact

    refuse_an_agent(run)
    # Whatever would refuse every update is better said here.
    installers.find(package := Package.read(), Path(sys.prefix))
    keeper, job = schedule.supervisor(), schedule.job(hide_secrets=dry_run)
    if dry_run:
        _show_file(run, keeper, job)
        return
    keeper.reach()
    service.start(keeper, job)
    if "dir_info" in package.origin:
        output.warn("The source is a folder. Whatever is in it gets installed, and nothing pulls there.")
    facts = {"source": redact(package.source), "supervisor": supervisors.NATIVE, "file": str(keeper.path)}
    run.show({"ok": True, **facts}, lambda: output.fields(facts | {"updates": "daily"}))


def _report_auto_update(run: Invocation) -> None:
    if not (file := schedule.supervisor().path).exists():
        raise Refusal("not_found", "No update is scheduled. Run `tallyboard service install --auto-update`.")
    facts = {"supervisor": supervisors.NATIVE, "state": schedule.require_working(), "file": str(file)}
    if last := schedule.last():
        facts["last_run"] = output.when(last.at_ms)
    run.show({"ok": True, **facts}, lambda: output.fields(facts))


def _remove_auto_update(run: Invocation) -> str | None:
    """Gives the file that it removed."""
    if not (keeper := schedule.supervisor()).path.exists():
        return None
    refuse_an_agent(run)
    keeper.reach()
    keeper.remove()
    return str(keeper.path)


async def _install_supervise(run: Invocation, dry_run: bool) -> None:
    from tallyboard.fleet import config
    from tallyboard.fleet.notices import targets

    refuse_an_agent(run)
    # Whatever would end it at once is better said here.
    await run.ask("needs")
    options = config.load(run.place.folder, {})
    if not targets.configured(options):
        output.warn(f"No notices are set up. Add [notify] to {config.FILE}, then run this again.")
    if run.place.checkout and not options.check:
        output.warn(f"{config.FILE} has no check, so whatever merges cleanly lands.")
    location = locate(run.location, run.place)
    keeper = service.supervisor(location, supervise=True)
    job = service.supervise_job(location, run.place.root, hide_secrets=dry_run)
    if dry_run:
        _show_file(run, keeper, job)
        return
    keeper.reach()
    service.start(keeper, job)
    await asyncio.sleep(service.SETTLE_S)
    _report_supervise(run, keeper)


def _report_supervise(run: Invocation, keeper: supervisors.Supervisor) -> None:
    facts = {
        "supervisor": supervisors.NATIVE,
        "state": service.require_running(keeper),
        "file": str(keeper.path),
    }
    run.show({"ok": True, **facts}, lambda: output.fields(facts))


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
@_supervise_option
@_auto_update_option
async def status(run: Invocation, supervise: bool, auto_update: bool) -> None:
    """Fail unless the server answers for this board over MCP, or unless `supervise` is running.

    \f
    With `--auto-update`, it fails unless updates are scheduled and the last one worked.
    """
    if auto_update:
        _alone(supervise)
        _report_auto_update(run)
        return
    if supervise:
        keeper = service.supervisor(locate(run.location, run.place), supervise=True)
        if not keeper.path.exists():
            raise Refusal(
                "not_found", "No service runs `supervise`. Run `tallyboard service install --supervise`."
            )
        _report_supervise(run, keeper)
        return
    location = _location(run)
    found = service.installed(location)
    if found is None:
        raise Refusal("not_found", "This board has no service. Run `tallyboard service install`.")
    await _report(run, location, found, 0)


@command()
@_supervise_option
@_auto_update_option
async def uninstall(run: Invocation, supervise: bool, auto_update: bool) -> None:
    """Stop the server, or `supervise`, and remove its unit or agent. The board stays.

    \f
    The daily update goes too, once no service of any board is left.
    """
    if auto_update:
        _alone(supervise)
        file = _remove_auto_update(run)
        run.show({"ok": True, "removed": file}, f"Removed {file}" if file else "No update is scheduled.")
        return
    await _uninstall(run, supervise)
    if schedule.supervisor().path.exists():
        if service.of_this_installation():
            output.warn("The daily update stays. Remove it with --auto-update.")
        else:
            output.warn(f"No service is left, so the daily update is removed: {_remove_auto_update(run)}")


async def _uninstall(run: Invocation, supervise: bool) -> None:
    location = locate(run.location, run.place) if supervise else _location(run)
    found = None if supervise else service.installed(location)
    keeper = service.supervisor(location, supervise)
    if not supervise and service.supervisor(location, supervise=True).path.exists():
        output.warn("The service for `supervise` stays. Remove it with --supervise.")
    # The state folder may have been cleared since.
    if found is None and not keeper.path.exists():
        run.show({"ok": True, "removed": None}, f"This board has no service{' for `supervise`' * supervise}.")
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
    what = "`supervise`" if supervise else "the server"
    run.show({"ok": True, "removed": str(keeper.path)}, f"Stopped {what} and removed {keeper.path}")


service_group = click.Group(
    "service",
    [install, status, uninstall],
    help="Keep `serve` or `supervise` running, or `update` scheduled, under systemd or launchd.",
)

COMMANDS = (service_group,)
