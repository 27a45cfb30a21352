"""Cleaning up within a task that anyio has cancelled, as the MCP SDK and Starlette do."""

import sys
from contextlib import AbstractContextManager, nullcontext


def shield() -> AbstractContextManager[object]:
    # Nobody can have opened a cancel scope without anyio, which is slow to import.
    if "anyio" not in sys.modules:
        return nullcontext()
    from anyio import CancelScope

    return CancelScope(shield=True)
