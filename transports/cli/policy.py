"""`policy list`, `enable`, `disable` and `try`."""

from typing import Any

import click

from tallyboard.transports.cli import output
from tallyboard.transports.cli.config import setting_value
from tallyboard.transports.cli.invocation import Invocation, command

_name = click.argument("name")


@command("list")
async def list_policies(run: Invocation) -> None:
    """List the policies that can be switched, with those of installed plug-ins."""
    reply = await run.ask("policies")
    run.show(reply, lambda: output.table(("policy", "on", "from", "summary"), reply["policies"]))


@command()
@_name
async def enable(run: Invocation, name: str) -> None:
    """Switch a policy on, for every process."""
    run.show(await run.ask("set_policy", name=name, on=True), f"{name} is on.")


@command()
@_name
async def disable(run: Invocation, name: str) -> None:
    """Switch a policy off. What it has recorded stays."""
    run.show(await run.ask("set_policy", name=name, on=False), f"{name} is off.")


def _settings(ctx: click.Context, param: click.Parameter, pairs: tuple[str, ...]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, equals, value in (pair.partition("=") for pair in pairs):
        if not equals:
            raise click.BadParameter("Give a setting and its value, such as quotas.tasks=1.")
        found[name] = setting_value(value)
    return found


@command("try")
@_name
@click.option(
    "--set",
    "settings",
    metavar="SETTING=VALUE",
    multiple=True,
    callback=_settings,
    help="Suppose this value, in place of the board's; may be repeated.",
)
async def try_policy(run: Invocation, name: str, settings: dict[str, Any]) -> None:
    """List what a policy would have refused in the past. It changes nothing."""
    reply = await run.ask("try_policy", name=name, settings=settings)

    def for_people() -> None:
        if reply["total"]:
            output.table(("seq", "type", "actor", "about", "why"), reply["refused"])
        else:
            output.line("It would have refused nothing.")
        if rest := reply["total"] - len(reply["refused"]):
            output.line(f"And {rest} more.")

    run.show(reply, for_people)


policy = click.Group(
    "policy", [list_policies, enable, disable, try_policy], help="List, switch and try policies."
)

COMMANDS = (policy,)
