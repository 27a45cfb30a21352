"""`config`."""

from contextlib import suppress
from typing import Any

import click
import orjson

from tallyboard.transports.cli import output
from tallyboard.transports.cli.invocation import Invocation, command

# How many words follow each. No setting is called so.
_VERBS = {"list": 0, "get": 1, "set": 2, "unset": 1}


@command()
@click.argument("words", nargs=-1, metavar="[NAME [VALUE]]")
async def config(run: Invocation, words: tuple[str, ...]) -> None:
    """List the settings, show one, or change one for every process.

    `config unset NAME` puts one back to its default. As in git, list, get or set may come first.
    """
    verb, words = (words[0], words[1:]) if words and words[0] in _VERBS else (None, words)
    if len(words) > 2 or (verb and len(words) != _VERBS[verb]):
        raise click.UsageError("Give NAME to show a setting, NAME VALUE to change it, or unset NAME.")
    if verb == "unset" or len(words) == 2:
        reply = await run.ask(
            "set_config", name=words[0], value=setting_value(words[1]) if words[1:] else None
        )
        run.show(reply, f"{reply['name']} = {orjson.dumps(reply['value']).decode()}")
        return
    reply = await run.ask("config", name=words[0] if words else None)
    rows = reply["settings"]
    if words:
        run.show(reply, orjson.dumps(rows[0]["value"]).decode())
    else:
        run.show(reply, lambda: output.table(("name", "value", "default", "summary"), rows))


def setting_value(text: str) -> Any:
    with suppress(orjson.JSONDecodeError):
        return orjson.loads({"on": "true", "off": "false"}.get(text, text))
    return text


COMMANDS = (config,)
