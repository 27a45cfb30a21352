"""Refusals are worded for agents. At the command line they name commands and flags instead."""

import re
from collections.abc import Sequence

import click

from tallyboard.kernel import Refusal
from tallyboard.policies.access import BadToken

# Each has a space, so that no id or name is taken for one.
_PHRASES = {
    "edit_task state=open": "`tallyboard task reopen`",
    "change it with edit_task": "change it with `tallyboard task edit`",
    "list_keys and search_keys": "`tallyboard note list` and `tallyboard note search`",
    "read_mail shows": "`tallyboard inbox` shows",
    "status view=agents": "`tallyboard agents`",
}
# Where an argument's own refusal says which it was. `task add` sends a list of one task.
_SUBJECT = re.compile(r"^(?:tasks\[0\]\.)?(\w+)(?:\[\d+\])?(?=:| must | is | has )")


def for_person(message: str, params: Sequence[click.Parameter], given: Sequence[str]) -> str:
    """Whatever is in `given`, the user's own words, stays as it is."""
    flags = {str(param.name): param.opts[0] for param in params if isinstance(param, click.Option)}
    if (subject := _SUBJECT.match(message)) and (subject[0].startswith("tasks[") or subject[1] not in given):
        message = flags.get(subject[1], subject[0].removeprefix("tasks[0].")) + message[subject.end() :]
    # A plain word, such as `body`, may be meant as just that.
    words = _PHRASES | {name if "_" in name else f"`{name}`": flag for name, flag in flags.items()}
    words = {word: meant for word, meant in words.items() if not any(word in own for own in given)}
    # What is quoted, or part of a path, may come from the user's files.
    named = rf"""(['"])\S.*?(?:\1(?!\w)|…)|(?<![\w/.-])({"|".join(map(re.escape, words))})(?![\w/-]|\.\w)"""
    return re.sub(named, lambda found: words.get(found[2], found[0]), message)


def in_shell(refusal: Refusal) -> Refusal:
    """For a command that runs in an agent's shell."""
    if refusal.code == "forbidden" and not isinstance(refusal, BadToken):
        advice = "This is an agent's shell. Add --as-operator only if the person has asked for this."
    elif "agents" in refusal.details:
        advice = "In a shell, give the name in TALLYBOARD_AGENT."
    else:
        return refusal
    return Refusal(refusal.code, f"{refusal.message} {advice}", refusal.details)
