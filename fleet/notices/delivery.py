"""One delivery to one target, in a process of its own.

So an endpoint that hangs can be given up on, and a slow one is still served after the run has ended.
"""

import asyncio
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import asdict
from typing import Any, NamedTuple, cast

from tallyboard.fleet.environment import without_secrets
from tallyboard.fleet.notices import message, targets
from tallyboard.fleet.notices.marks import Marks
from tallyboard.fleet.notices.message import Notice
from tallyboard.fleet.notices.targets import Target

TIMEOUT_S = 60.0


class News(NamedTuple):
    board: str
    # By their marks. Those that the target has had are left out when its turn comes.
    needs: dict[str, dict[str, Any]]
    waiting: int


def start(target: Target, location: str, folder: str, news: News | Notice) -> asyncio.Future[str | None]:
    """Its result is why the delivery failed, or None. A ready notice is sent as it is, and leaves no mark."""
    order = {"target": asdict(target), "location": location, "news": news, "timeout_s": TIMEOUT_S}
    # Not in the arguments, which every user can list.
    with tempfile.TemporaryFile() as given:
        given.write(json.dumps(order).encode())
        given.seek(0)
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=given,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd=folder,
            env=without_secrets(os.environ),
            start_new_session=True,
        )

    def outcome() -> str | None:
        said = process.communicate()[0].decode(errors="replace").strip()
        return (said or f"its process ended with {process.returncode}") if process.returncode else None

    return asyncio.wrap_future(_in_background(outcome))


def _in_background(work: Callable[[], str | None]) -> Future[str | None]:
    """Unlike a pool's thread, this one does not keep its process from ending."""
    future: Future[str | None] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            # Its message might quote the URL.
            future.set_result(f"it raised {type(error).__name__}")

    threading.Thread(target=run, daemon=True).start()
    return future


def _to_command(command: str, notice: Notice, timeout_s: float) -> str | None:
    """What it prints is dropped, since curl and its like repeat the URL."""
    words, quiet = ["/bin/sh", "-e", "-c", command], subprocess.DEVNULL
    with subprocess.Popen(
        words, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
    ) as process:
        try:
            process.communicate(json.dumps(notice).encode() + b"\n", timeout_s)
        except subprocess.TimeoutExpired:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            raise TimeoutError from None
    return f"it exited with {process.returncode}" if process.returncode else None


def _to_url(url: str, notice: Notice) -> str | None:
    import apprise

    service = targets.service(url)
    # A service that refuses a long text would refuse it at every retry.
    if service.overflow_mode == apprise.OverflowMode.UPSTREAM:
        service.overflow_mode = apprise.OverflowMode.TRUNCATE
    level = apprise.NotifyType.WARNING if notice["waiting"] else apprise.NotifyType.SUCCESS
    if not all(end["ok"] for end in notice["ended"]):
        level = apprise.NotifyType.FAILURE
    sent = apprise.Apprise(service).notify(notice["text"], notice["title"], level, apprise.NotifyFormat.TEXT)
    return None if sent else "it could not be reached, or refused the notice"


def _send(target: Target, notice: Notice, timeout_s: float) -> str | None:
    try:
        if target.kind == "command":
            return _to_command(target.value, notice, timeout_s)
        return _in_background(lambda: _to_url(target.value, notice)).result(timeout_s)
    except TimeoutError:
        return f"it took over {timeout_s:g} s"


def _tell(target: Target, marks: Marks, news: News, timeout_s: float) -> str | None:
    with marks.turn(2 * timeout_s):
        told, endings = marks.read()
        new = {mark: need for mark, need in news.needs.items() if mark not in told}
        if not (new or endings):
            return None
        notice = message.compose(news.board, [*new.values()], news.waiting, endings)
        if (fault := _send(target, notice, timeout_s)) is None:
            # Only now, so that a crash repeats a notice and never loses one.
            marks.told([*new, *(end["key"] for end in endings)])
        return fault


def _main() -> None:
    order = json.load(sys.stdin)
    target, news, timeout_s = Target(**order["target"]), order["news"], order["timeout_s"]
    try:
        if isinstance(news, dict):
            fault = _send(target, cast(Notice, news), timeout_s)
        else:
            fault = _tell(target, Marks(order["location"], target), News(*news), timeout_s)
    except BlockingIOError:
        fault = "an earlier delivery has not ended"
    except OSError as error:
        fault = f"{error.filename or 'a file'} cannot be used: {error.strerror}"
    with suppress(OSError):
        print(fault or "", flush=True)
    # Apprise's own threads may still hang.
    os._exit(fault is not None)


if __name__ == "__main__":
    _main()
