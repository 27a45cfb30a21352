"""`config`."""

from contextlib import suppress
from typing import Any

import click
import orjson

from tallyboard.transports.cli import output
from tallyboard.transports.cli.invocation import Invocation, command


@command()
@click.argument("words", nargs=-1, metavar="[NAME [VALUE]]")
@click.option("--unset", is_flag=True, help="Put NAME back to its default.")
async def config(run: Invocation, words: tuple[str, ...], unset: bool) -> None:
    """List the settings, show one, or change one for every process."""
    # People who know other tools type a verb first. No setting is called so.
    if words and words[0] in ("list", "get", "set", "unset"):
        unset, words = unset or words[0] == "unset", words[1:]
    if len(words) > 2 or (unset and len(words) != 1):
        raise click.UsageError("Give NAME to show a setting, NAME VALUE to change it, or --unset NAME.")
    if unset or len(words) == 2:
        reply = await run.ask("set_config", name=words[0], value=None if unset else _value(words[1]))
        run.show(reply, f"{reply['name']} = {orjson.dumps(reply['value']).decode()}")
        return
    reply = await run.ask("config", name=words[0] if words else None)
    rows = reply["settings"]
    if words:
        run.show(reply, orjson.dumps(rows[0]["value"]).decode())
    else:
        run.show(reply, lambda: output.table(("name", "value", "default", "summary"), rows))


def _value(text: str) -> Any:
    with suppress(orjson.JSONDecodeError):
        return orjson.loads({"on": "true", "off": "false"}.get(text, text))
    return text


COMMANDS = (config,)
