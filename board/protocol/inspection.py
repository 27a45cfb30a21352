"""Questions that only the caller's own machine can answer, such as what git has there.

A command asks one only when it needs to, in its reply or in the `inspect` detail of a refusal. The gateway
on the caller's machine then runs the command's `inspect`, outside the lock. No caller is shown the question.
"""

import asyncio
from collections.abc import Mapping
from typing import Any

from tallyboard.board.protocol.operation import Command, Operation
from tallyboard.board.workspace.locate import Place

KEY = "inspect"


async def run(
    operation: Operation | None, given: Mapping[str, Any], place: Place, question: Any
) -> dict[str, Any]:
    if not isinstance(operation, Command) or operation.inspect is None or place.is_remote:
        return {}
    return await asyncio.to_thread(operation.inspect, operation.arguments.parse(given), place, question)
