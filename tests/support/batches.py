"""Stepping in between the transactions of one long call."""

from contextlib import contextmanager
from unittest.mock import patch


@contextmanager
def between_parts(world, step):
    """Awaits `step` after each part of a command has committed."""
    write_part = world.dispatcher._write_part

    async def write_then_step(call, decision):
        outcome = await write_part(call, decision)
        await step()
        return outcome

    with patch.object(world.dispatcher, "_write_part", write_then_step):
        yield


def first_batch_only():
    """As if each caller died once its own command had committed."""
    return patch("tallyboard.kernel.protocols.Context.continue_later", lambda ctx: None)
