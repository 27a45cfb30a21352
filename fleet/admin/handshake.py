"""Speaking MCP to a board's server as a client does. The SDK is slow to import, so that waits for a call."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import anyio

from tallyboard.fleet.program import PROGRAM
from tallyboard.kernel import Refusal

_STDIO_WAIT_S = 60
_HTTP_WAIT_S = 10
_INHERITED = (
    *("XDG_", "GIT_", "PG", "PYTHONPATH", "SSL_CERT_"),
    *(f"TALLYBOARD_{name}" for name in ("TOKEN", "CA_FILE", "BACKUPS", "SNAPSHOTS")),
)


def _innermost(error: BaseException) -> BaseException:
    return _innermost(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


async def _greet(transport: Any, *calls: str) -> str:
    from mcp import Client

    async with Client(transport, mode="legacy") as client:
        tools = (await client.list_tools()).tools
        # The smallest set of tools lacks `status`.
        call = next((tool.name for tool in tools if tool.name in calls), None)
        failed = call is not None and (await client.call_tool(call, {})).is_error
        said = f"MCP {client.protocol_version} with {len(tools)} tools"
    if not tools:
        raise Refusal("unavailable", "The server offers no tools, as where Tallyboard is not installed.")
    if failed:
        raise Refusal("unavailable", f"It speaks {said}, but a call of `{call}` failed.")
    return said


async def over_stdio(
    location: str, line: Sequence[str] = (), folder: Path | None = None, variables: Mapping[str, str] = {}
) -> str:
    """Starts `tallyboard mcp`, or a client's line for it, lists its tools and calls one that only reads."""
    from mcp import StdioServerParameters, stdio_client

    environment = {
        name: value
        for name, value in os.environ.items()
        if name.startswith(_INHERITED) or name.lower().endswith("_proxy")
    }
    with (
        tempfile.TemporaryDirectory() as sockets,
        tempfile.TemporaryFile("w+", errors="replace") as complaints,
    ):
        # Its seat is out of sight, or the hooks of a client above this process might find it.
        environment |= {**variables, "TALLYBOARD_BOARD": location, "TALLYBOARD_SEATS": sockets}
        environment["TALLYBOARD_SHARE"] = "off"
        program, *arguments = line or (*PROGRAM, "mcp")
        server = StdioServerParameters(command=program, args=arguments, env=environment, cwd=folder)
        try:
            with anyio.fail_after(_STDIO_WAIT_S):
                return await _greet(stdio_client(server, complaints), "status", "list_keys")
        except Refusal:
            raise
        except Exception as error:
            complaints.seek(0)
            # Only its refusal to start is repeated: a traceback can hold agents' text.
            refusals = [line.strip() for line in complaints if line.startswith("tallyboard: ")]
            cause = refusals[-1] if refusals else type(_innermost(error)).__name__
            raise Refusal("unavailable", f"`tallyboard mcp` did not answer ({cause}).") from None


async def over_http(url: str, token: str) -> str:
    """A token is known only to its own board, so an answer also shows whose server this is."""
    import httpx2
    from mcp.client.streamable_http import streamable_http_client

    headers = {"Authorization": f"Bearer {token}"}
    try:
        with anyio.fail_after(_HTTP_WAIT_S):
            async with httpx2.AsyncClient(headers=headers, trust_env=False, timeout=_HTTP_WAIT_S) as web:
                if (await web.get(f"{url}/readyz")).status_code == 503:
                    raise Refusal("unavailable", f"The server at {url} cannot write to its board.")
                return await _greet(streamable_http_client(f"{url}/mcp", http_client=web))
    except Refusal:
        raise
    except Exception as error:
        if isinstance(_innermost(error), httpx2.TransportError | TimeoutError):
            raise Refusal("unavailable", f"Nothing answers at {url}.") from None
        raise Refusal(
            "unavailable",
            f"What answers at {url} fails the MCP handshake: it is not this board's server, "
            "or the service's grant was revoked.",
        ) from None
