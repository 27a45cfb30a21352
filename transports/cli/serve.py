"""`serve`."""

import asyncio
import gc
import logging
import os
import resource
import signal
import threading
from collections.abc import Callable
from contextlib import nullcontext, suppress
from typing import Any

import click

from tallyboard.board.workspace.locate import locate
from tallyboard.fleet.admin import log
from tallyboard.fleet.admin.local_server import DEFAULT_PORT, VARIABLES
from tallyboard.kernel import limits
from tallyboard.transports.cli.invocation import Invocation, command
from tallyboard.transports.cli.options import TOOL_SETS

_logger = logging.getLogger("tallyboard")

_STOP_S = 4.5
_OPEN_FILES = 65_536


def _option(flag: str, *name: str, **how: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    variable = VARIABLES + flag.removeprefix("--").replace("-", "_").upper()
    return click.option(flag, *name, envvar=variable, show_envvar=True, **how)


def _cap(flag: str, what: str, shared: int) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    said = f"{what}; 0 for no limit. Default on a shared server: {shared}."
    return _option(flag, type=click.IntRange(0), metavar="N", help=said)


@command(fast_loop=True)
@_option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@_option("--port", type=click.IntRange(0, 65535), default=DEFAULT_PORT, show_default=True, help="0 for any.")
@click.option("--open", "is_open", is_flag=True, help="Need no token: anyone on this machine is a planner.")
@_option(
    "--tools",
    type=TOOL_SETS,
    default="all",
    show_default=True,
    help="Which tools MCP offers. Fewer cost a model fewer tokens.",
)
@_option("--allow-host", metavar="NAME", multiple=True, help="A name that other machines use. Repeatable.")
@_option("--tls-cert", metavar="FILE", help="The certificate, then its issuers', in PEM form.")
@_option("--tls-key", metavar="FILE", help="Its private key.")
@_option(
    "--secured-by",
    type=click.Choice(["proxy", "network"]),
    help="In place of a certificate: a proxy does TLS, or the network is private.",
)
@_cap("--rate", "Requests a second for each token", limits.TOKEN_REQUESTS_A_SECOND)
@_cap("--token-calls", "Calls that each token may have open", limits.TOKEN_CALLS)
@_cap("--token-streams", "Streams that each token may have open", limits.TOKEN_STREAMS)
@_cap("--streams", "Open streams in all", limits.SERVER_STREAMS)
@_option(
    "--log",
    "log_form",
    type=click.Choice(["text", "json"]),
    help="The form of standard error. Default: json on a shared server.",
)
@_option("--log-requests", is_flag=True, help="Also write a JSON line there for each request.")
async def serve(
    run: Invocation,
    host: str,
    port: int,
    is_open: bool,
    tools: str,
    allow_host: tuple[str, ...],
    tls_cert: str | None,
    tls_key: str | None,
    secured_by: Any,
    rate: int | None,
    log_form: str | None,
    log_requests: bool,
    **open_at_once: int | None,
) -> None:
    """Serve MCP, the tools, the events, the wake stream, metrics and the web board over HTTP.

    To share it with other machines, give --allow-host, and a certificate or --secured-by.

    \f
    `--host ::` listens on IPv4 and IPv6. `TALLYBOARD_SERVE_ALLOW_HOST` takes names with commas between. TLS
    is 1.2 or later, and the key must have no passphrase. Renewed files are used from the next connection,
    once they are a valid pair.

    On a shared server:

    - `Host` must be an allowed or loopback name, with any port, and `Origin` must match it. `/healthz`,
      `/readyz` and `/metrics` also take any IP address, as probes send.
    - `/mcp` and `/v1/tools` refuse `source_path` and absolute paths, and give no `file_is`. `tallyboard mcp
      --board URL` uploads files.
    - The page's cookie is `Secure` under TLS or a proxy.
    - A fault of the store is described only after a token is checked, since that names its folder or host.

    Each server counts its own limits. `--rate` allows five seconds' worth at once. A call over a token's
    limit gets `busy` with 429, and one over `--streams` with 503; nothing is written. A server that is not
    shared limits only streams, to 10,000. An address may send 60 bad tokens, then one a second; a good token
    from it still works. A connection is dropped if its headers pass 64 KiB, or it stalls for 75 s.

    `/metrics` answers 501 without the `metrics` extra, and on Linux adds the usual `process_` metrics. A
    `reason` is `token`, `bad_tokens`, `forbidden`, `rate`, `token_calls`, `token_streams`, `streams` or
    `unavailable`.

    `--log text` prints whole tracebacks, which can hold agents' text. `--log-requests` gives `method`,
    `route`, `status`, `ms`, `grant` and `peer`, and no query string, header or body.

    On SIGTERM or SIGINT, `/readyz` answers 503, and a shared server serves for one more second. Then waiting
    calls answer, streams end, and requests have 2 s to finish. The process exits with 0, or with 1 if it is
    still running after 4.5 s.
    """
    closed = threading.Event()
    stop = _stop_signal(closed)
    from tallyboard.fleet.admin.server_file import announced
    from tallyboard.transports.http.bind import Binding
    from tallyboard.transports.http.rate_limit import LOCAL_CAPS, SHARED_CAPS
    from tallyboard.transports.http.server import bind, serving

    binding = Binding.decide(host, allow_host, tls_cert, tls_key, secured_by, is_open)
    given = {name: cap for name, cap in (open_at_once | {"rate_per_s": rate}).items() if cap is not None}
    caps = (SHARED_CAPS if binding.is_shared else LOCAL_CAPS)._replace(**given)
    as_json = log_form == "json" if log_form else binding.is_shared
    _allow_many_files()
    with (
        log.recording("serve", run.location, run.place, echo=as_json),
        bind(host, port, binding) as listener,
    ):
        async with (
            run.open_here("implied") as dispatcher,
            serving(
                dispatcher,
                listener,
                tool_set=tools,
                is_open=is_open,
                binding=binding,
                caps=caps,
                log_request=log.echo_request if log_requests else None,
            ) as url,
        ):
            # Each full collection would otherwise stop all requests to look through the SDK's modules.
            gc.freeze()
            # `web` starts a server of its own rather than send its key through a proxy or a network.
            with nullcontext() if binding.is_shared else announced(locate(run.location, run.place), url):
                run.show({"ok": True, "url": url}, f"Tallyboard is listening on {url}")
                await stop.wait()
        # Here rather than later, so that a thread that never ends is still logged in the same form.
        await asyncio.get_running_loop().shutdown_default_executor()
    closed.set()


def _stop_signal(closed: threading.Event) -> asyncio.Event:
    """Handled from the start, since a container's first process ignores a signal that it does not handle."""
    stop = asyncio.Event()

    def on_signal() -> None:
        if not stop.is_set():
            stop.set()
            deadline = threading.Timer(_STOP_S, _give_up, [closed])
            deadline.daemon = True
            deadline.start()

    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, on_signal)
    return stop


def _give_up(closed: threading.Event) -> None:
    """Such as when the database is frozen. A board survives a sudden end."""
    if closed.is_set():
        os._exit(0)
    _logger.error("stopped without waiting any longer for the board")
    os._exit(1)


def _allow_many_files() -> None:
    """Each stream takes a descriptor, and the usual soft limit is 1,024 or less."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


COMMANDS = (serve,)
