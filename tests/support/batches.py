"""Stepping in between the transactions of one long call."""

from contextlib import contextmanager
from unittest.mock import patch

from tallyboard.board.dispatch import commands


@contextmanager
def between_parts(step):
    """Awaits `step` after each part of a command has committed."""
    write_part = commands.write_part

    async def write_then_step(*arguments):
        outcome = await write_part(*arguments)
        await step()
        return outcome

    with patch.object(commands, "write_part", write_then_step):
        yield


def first_batch_only():
    """As if each caller died once its own command had committed."""
    return patch("tallyboard.kernel.rules.Context.continue_later", lambda ctx: None)
