"""A refusal as a person at the command line reads it: with commands and flags, not tools and arguments."""

from functools import partial

import click

from tallyboard.kernel import Refusal
from tallyboard.kernel.refusal import FieldPath, spell_field
from tallyboard.policies.access import BadToken


def for_person(refusal: Refusal, command: click.Command) -> str:
    return refusal.for_shell(partial(_name, command))


def _name(command: click.Command, field: FieldPath) -> str:
    # `task add` sends a list of one task.
    if command.name == "add" and field[:2] == ("tasks", 0):
        field = field[2:] or field
    name, *steps = field
    for param in command.params:
        if param.name == name and all(isinstance(step, int) for step in steps):
            return param.opts[0] if isinstance(param, click.Option) else param.human_readable_name
    return spell_field(field)


def in_shell(refusal: Refusal, script: str) -> Refusal:
    """For a command that runs in an agent's shell, or under a `script` that was taken for a client."""
    is_forbidden = refusal.code == "forbidden" and not isinstance(refusal, BadToken)
    if script and (is_forbidden or (refusal.code == "invalid" and "agents" in refusal.reply())):
        advice = (
            f"This command counts as an agent's, because a program above it ({script}) has started "
            "`tallyboard mcp`. If that is the person's own script, add --as-operator, or set "
            "TALLYBOARD_DETECT=off."
        )
    elif is_forbidden:
        advice = "This is an agent's shell. Add --as-operator only if the person has asked for this."
    else:
        return refusal
    return refusal.replace(also=(*refusal.also, Refusal(refusal.code, advice)))
