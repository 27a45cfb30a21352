"""Refusals are worded for agents. At the command line they name commands and flags instead."""

import re
from collections.abc import Sequence

import click

from tallyboard.kernel import Refusal
from tallyboard.policies.access import BadToken

_COMMANDS = {
    "edit_task state=open": "task reopen",
    "edit_task": "task edit",
    "list_keys": "note list",
    "read_mail": "inbox",
    "search_keys": "note search",
    "status view=agents": "agents",
}
# Where an argument's own refusal says which it was. `task add` sends a list of one task.
_SUBJECT = re.compile(r"^(?:tasks\[0\]\.)?(\w+)(?:\[\d+\])?(?=:| must | is | has )")


def for_person(message: str, params: Sequence[click.Parameter]) -> str:
    flags = {str(param.name): param.opts[0] for param in params if isinstance(param, click.Option)}
    message = _SUBJECT.sub(lambda found: flags.get(found[1], found[0].removeprefix("tasks[0].")), message)
    words = {tool: f"`tallyboard {command}`" for tool, command in _COMMANDS.items()}
    # A plain word, such as `body`, may be meant as just that.
    words |= {name if "_" in name else f"`{name}`": flag for name, flag in flags.items()}
    # What is quoted, or part of a path, is the user's own.
    named = rf"'[^' ][^']*'(?!\w)|(?<![\w/.-])({'|'.join(map(re.escape, words))})(?![\w/-]|\.\w)"
    return re.sub(named, lambda found: words.get(found[1], found[0]), message)


def in_shell(refusal: Refusal) -> Refusal:
    """For a command that runs in an agent's shell."""
    if refusal.code == "forbidden" and not isinstance(refusal, BadToken):
        advice = "This is an agent's shell. Add --as-operator only if the person has asked for this."
    elif "agents" in refusal.details:
        advice = "In a shell, give the name in TALLYBOARD_AGENT."
    else:
        return refusal
    return Refusal(refusal.code, f"{refusal.message} {advice}", refusal.details)
