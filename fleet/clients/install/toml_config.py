"""Our server in a TOML file that the user shares with us."""

import re
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from tallyboard.fleet.clients.install.config_entry import NAME, Theirs, UndoInfo, Unusable, is_ours, merged
from tallyboard.fleet.clients.install.jsonc import newline

_BOM = "\ufeff"
_WAS_THERE = "file"


@dataclass(frozen=True)
class TomlServer:
    """Each edit is read back: one that would change the meaning of anything else is not made."""

    path: Path
    section: str
    entry: Mapping[str, Any]

    def present(self, text: str) -> Any:
        return self._read(text)[self.section].get(NAME)

    def add(self, text: str | None, undo: UndoInfo) -> str:
        values = self._read(text or "")
        present = values.get(self.section, {}).get(NAME)
        if present is not None and not is_ours(present):
            raise Theirs(f"it has your own server named {NAME}")
        wanted = merged(values, {self.section: {NAME: self.entry}})
        if text is not None and wanted == values:
            return text
        if present is None:
            undo.clear()
            if text is not None:
                undo[_WAS_THERE] = ""
            table = tomlkit.dumps({self.section: {NAME: self.entry}})
            appended = text + f"\n{table}".replace("\n", newline(text)) if text else table
            if self._means(appended, wanted):
                return appended
        return self._edited(text or "", wanted)

    def remove(self, text: str, undo: UndoInfo | None) -> str | None:
        wanted = self._read(text)
        if not is_ours(wanted.get(self.section, {}).pop(NAME, None)):
            return text
        # Line by line, since tomlkit takes the comments above the next table for ours.
        header = rf"\[{self.section}\.{NAME}(?:\.[^\]\r\n]+)?\]"
        setting = r"(?:[ \t]*(?:#.*)?\r?\n)*?[ \t]*[^\s#\[].*(?:\n|\Z)"
        # Every match, even one within another: a string may hold what looks like our table.
        tables = re.finditer(rf"(?=((?:(?:\r?\n|\A|(?<=\n)){header}.*\n(?:{setting})*)+))", text)
        cuts = (text[: table.start()] + text[table.end(1) :] for table in tables)
        left = next((cut for cut in cuts if self._means(cut, wanted)), None)
        if left is None:
            left = self._edited(text, wanted)
        return left if left or (undo and _WAS_THERE in undo) else None

    def _edited(self, text: str, wanted: dict[str, Any]) -> str:
        bom = _BOM if text.startswith(_BOM) else ""
        with suppress(TOMLKitError):
            document: Any = tomlkit.parse(text.removeprefix(bom))
            servers, entry = document[self.section], wanted[self.section].get(NAME)
            if entry is None:
                del servers[NAME]
            elif NAME in servers:
                present = self._read(text)[self.section][NAME]
                servers[NAME].update(
                    {key: entry[key] for key in self.entry if entry[key] != present.get(key)}
                )
            else:
                inline = tomlkit.inline_table()
                inline.update(entry)
                servers[NAME] = inline
            if self._means(edited := bom + tomlkit.dumps(document), wanted):
                return edited
        raise Unusable(f"{self.section} is written in a form that cannot be edited safely")

    def _read(self, text: str) -> dict[str, Any]:
        try:
            # Floats as text, because nan does not equal itself.
            values = tomllib.loads(text.removeprefix(_BOM), parse_float=str)
        except (ValueError, RecursionError) as error:
            raise Unusable(f"it is not TOML: {error}") from None
        if not isinstance(values.setdefault(self.section, {}), dict):
            raise Unusable(f"{self.section} is not a table")
        return values

    def _means(self, text: str, wanted: dict[str, Any]) -> bool:
        with suppress(Unusable):
            return self._read(text) == wanted
        return False
