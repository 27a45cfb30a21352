"""Boards among the folders that Codex's sandbox may write. It keeps all else of `.git` read-only."""

import json
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from tallyboard.fleet.clients.install.config_entry import UndoInfo, Unusable
from tallyboard.fleet.clients.install.jsonc import newline

_TABLE, _KEY = "sandbox_workspace_write", "writable_roots"
_BOM = "\ufeff"
# In the undo info: the folders that we added, and the outermost of the table and the key that we made.
_ADDED, _MADE = "+roots", "+roots in"


def with_boards(text: str, boards: Sequence[str], undo: UndoInfo, again: str) -> str:
    """The user's config with these folders, and without any other that we added.

    One that the user has taken out comes back only if it is `again`.
    """
    bom, text = _BOM * text.startswith(_BOM), text.removeprefix(_BOM)
    values = _read(text)
    table = values.get(_TABLE, {})
    present = table.get(_KEY, []) if isinstance(table, dict) else None
    if not isinstance(present, list):
        raise Unusable(f"{_TABLE}.{_KEY} is not a list")
    if "default_permissions" in values:
        # Codex forbids mixing its permission profiles with this table.
        boards = ()
    ours = json.loads(undo.get(_ADDED, "[]"))
    kept = [root for root in present if root in boards or root not in ours]
    new = [board for board in boards if board not in kept and (board == again or board not in ours)]
    if kept + new == present:
        return bom + text
    made = _TABLE if _TABLE not in values else _KEY if _KEY not in table else undo.get(_MADE, "")
    wanted = values | {_TABLE: table | {_KEY: kept + new}}
    if made and not kept + new:
        del wanted[_TABLE][_KEY]
        if made == _TABLE and not wanted[_TABLE]:
            del wanted[_TABLE]
    with suppress(TOMLKitError, Unusable):
        if _read(edited := _edited(text, values.get(_TABLE), wanted.get(_TABLE))) == wanted:
            undo |= {_ADDED: json.dumps([root for root in boards if root in ours + new]), _MADE: made}
            return bom + edited
    raise Unusable(f"{_TABLE} is written in a form that cannot be edited safely")


def _edited(text: str, before: dict[str, Any] | None, after: dict[str, Any] | None) -> str:
    def whole(table: dict[str, Any] | None) -> str:
        return f"\n{tomlkit.dumps({_TABLE: table})}".replace("\n", newline(text))

    if before is None:
        return text + whole(after)
    # As text where it can be, since tomlkit takes the comments above the next table for this one's.
    if after is None and whole(before) in text:
        return text.replace(whole(before), "")
    document: Any = tomlkit.parse(text)
    if after is None:
        del document[_TABLE]
    elif _KEY not in after:
        del document[_TABLE][_KEY]
    elif _KEY not in before:
        document[_TABLE][_KEY] = after[_KEY]
    else:
        roots = document[_TABLE][_KEY]
        for root in before[_KEY]:
            if root not in after[_KEY]:
                roots.remove(root)
        roots.extend(root for root in after[_KEY] if root not in before[_KEY])
    return tomlkit.dumps(document)


def _read(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text, parse_float=str)
    except (ValueError, RecursionError) as error:
        raise Unusable(f"it is not TOML: {error}") from None
