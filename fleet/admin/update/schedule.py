"""The daily run of `update`, of which an installation has one, and how the last update ended."""

import os
import sys
from pathlib import Path
from typing import NamedTuple

from tallyboard.board.user_state import state_files
from tallyboard.fleet.admin import service, supervisors
from tallyboard.fleet.admin.supervisors import Job, Supervisor
from tallyboard.kernel import Refusal

_KIND = "updates"
# Where the installers, the clients' files and the certificates are.
_PLACES = (
    *("PATH", "XDG_DATA_HOME", "SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO"),
    *("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "COPILOT_HOME", "PI_CODING_AGENT_DIR"),
)
# How their names begin. Without them the libraries could come from another index. They may hold passwords.
_SETTINGS = ("PIP_", "PIPX_", "UV_", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")


class Outcome(NamedTuple):
    at_ms: int
    failure: str | None


def supervisor() -> Supervisor:
    return supervisors.DAILY[supervisors.NATIVE](f"tallyboard-update-{state_files.key(sys.prefix)[:12]}")


def job(*, hide_secrets: bool = False) -> Job:
    more = {name: os.environ[name] for name in _PLACES if os.environ.get(name)}
    for name, value in os.environ.items():
        if name.upper().startswith(_SETTINGS) and not name.startswith("UV_PUBLISH"):
            more[name] = "(hidden)" if hide_secrets else " ".join(value.split())
    return service.job_of(Path.home(), ("update",), "update", more)


def record(outcome: Outcome) -> None:
    with state_files.changing(_KIND, sys.prefix) as kept:
        kept.update(outcome._asdict())


def last() -> Outcome | None:
    kept = state_files.read(_KIND, sys.prefix)
    return Outcome(kept["at_ms"], kept.get("failure")) if "at_ms" in kept else None


def require_working() -> str:
    """Gives the timer's state."""
    if (state := supervisor().state()) not in ("active", "loaded"):
        raise Refusal(
            "unavailable",
            f"To {supervisors.NATIVE} the daily update is {state}. "
            "Run `tallyboard service install --auto-update` again.",
        )
    if (outcome := last()) and outcome.failure:
        raise Refusal("unavailable", f"The last update failed. {outcome.failure}")
    return state
