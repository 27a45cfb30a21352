"""The support bundle. It is built from counts, names and versions, and then redacted as a second guard."""

import os
import platform
import re
import sqlite3
import sys
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from tallyboard.board.operations.grants import TOKEN_PREFIX
from tallyboard.board.wiring import ENTRY_POINTS, catalog
from tallyboard.board.workspace.locate import is_remote
from tallyboard.fleet.admin import log
from tallyboard.fleet.admin.doctor import checks
from tallyboard.fleet.admin.doctor.check import Subject
from tallyboard.kernel import journal, schema
from tallyboard.kernel.rules import Rules
from tallyboard.kernel.storage import Connection, Store, scalar
from tallyboard.kernel.stores import is_postgres
from tallyboard.policies.governance import credentials

_LOG_ENTRIES = 200
_COUNTED_EVENTS = 10_000
_REMOVED = "[removed]"
_SECRET_VARIABLES = ("TALLYBOARD_TOKEN", "PGPASSWORD")
_SECRETS = re.compile(rf"{TOKEN_PREFIX}\w+|(?<=://)[^/\s]+(?=@)|(?<=password=)[^&\s]+")


async def gather(subject: Subject) -> dict[str, Any]:
    """A part that cannot be had says why, and the rest is still there."""
    document = {
        "at": subject.now_ms,
        "versions": _part(_versions),
        "variables": sorted(name for name in os.environ if name.startswith(("TALLYBOARD_", "XDG_", "PG"))),
        "findings": [finding._asdict() async for finding in checks.examine(subject)],
        "log": _part(lambda: log.Reader(log.board_key(subject.given, subject.place)).new()[-_LOG_ENTRIES:]),
        "files": _part(lambda: _files(subject.location)),
    }
    try:
        # Of a remote board, that would be a download of the whole journal.
        if not subject.is_remote:
            async with subject.open() as store:
                document["board"] = {name: _part(_read, store, look) for name, look in _OF_THE_BOARD.items()}
    except Exception as error:
        document["board"] = {"errors": log.described(error)}
    cleaned: dict[str, Any] = redacted(document)
    return cleaned


def _part(make: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return make(*arguments)
    except Exception as error:
        return {"errors": log.described(error)}


def _read(store: Store, look: Callable[[Connection], Any]) -> Any:
    with store.reading() as view:
        return look(view)


def _versions() -> dict[str, Any]:
    found = {"system": platform.platform(), "python": sys.version, "sqlite": sqlite3.sqlite_version}
    for requirement in ("tallyboard", *(metadata.requires("tallyboard") or ())):
        name = re.split(r"[^\w.-]", requirement)[0]
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found | {"plug-ins": sorted(metadata.entry_points(group=ENTRY_POINTS).names)}


def _files(location: str) -> dict[str, int]:
    if is_postgres(location) or is_remote(location):
        return {}
    sizes = {path.name: path.stat().st_size for path in Path(location).glob("board.db*")}
    artifacts = [path.stat().st_size for path in Path(location).glob("artifacts/*")]
    return sizes | {"artifacts": len(artifacts), "artifact_bytes": sum(artifacts)}


def _rules(view: Connection) -> Rules:
    return schema.current_rules(view, catalog())


def _rows(view: Connection) -> dict[str, int]:
    known = {table.name for projection in _rules(view).projections for table in projection.tables}
    return {name: scalar(view, f"SELECT count(*) FROM {name}") for name in sorted(known & view.tables())}


def _settings(view: Connection) -> dict[str, Any]:
    values = _rules(view).values.items()
    return {name: value if isinstance(value, int | float) else _REMOVED for name, value in values}


def _latest_events(view: Connection) -> dict[str, int]:
    known, after = _rules(view).types, max(0, journal.head(view).seq - _COUNTED_EVENTS)
    return dict(Counter(e.type if e.type in known else "other" for e in journal.events(view, after)))


_OF_THE_BOARD: dict[str, Callable[[Connection], Any]] = {
    "head": lambda view: journal.head(view).cursor,
    "policies": lambda view: _rules(view).switches,
    "settings": _settings,
    "rows": _rows,
    "latest_events": _latest_events,
}


def redacted(value: Any) -> Any:
    if isinstance(value, dict):
        return {redacted(name): redacted(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return [redacted(inner) for inner in value]
    if not isinstance(value, str):
        return value
    for secret in filter(None, map(os.environ.get, _SECRET_VARIABLES)):
        value = value.replace(secret, _REMOVED)
    home = os.path.expanduser("~")
    for spelling in sorted({home.rstrip("/"), os.path.realpath(home)} - {"", "/"}, key=len, reverse=True):
        # A command quotes a path for the shell.
        value = value.replace(spelling, "~").replace(spelling.replace("'", "'\"'\"'"), "~")
    value = _SECRETS.sub(_REMOVED, value.encode(errors="replace").decode())
    return _REMOVED if credentials.find(value) else value
