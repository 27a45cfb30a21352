"""The baseline server: one tool that does nothing, on the stack of `tallyboard serve`.

Like that, it gives up a call whose client hangs up. It leaves that to the SDK.
"""

import socket
from typing import Any

import uvicorn
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPASGIApp, StreamableHTTPSessionManager
from starlette.applications import Starlette
from starlette.routing import Route


async def _call(ctx: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(type="text", text='{"ok":true}')])


def main() -> None:
    # Without the lookup, the SDK would list the tools in every call.
    server = Server("noop", on_call_tool=_call, get_tool_input_schema=lambda name: None)
    manager = StreamableHTTPSessionManager(
        server, json_response=True, stateless=True, json_cancel_on_disconnect=True
    )
    app = Starlette(routes=[Route("/mcp", StreamableHTTPASGIApp(manager))], lifespan=lambda _: manager.run())
    config = uvicorn.Config(
        app,
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_keep_alive=75,
    )
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
        uvicorn.Server(config).run([listener])


if __name__ == "__main__":
    main()
