"""Our server and our hooks in a JSON file that the user shares with us."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tallyboard.fleet.clients.install import jsonc
from tallyboard.fleet.clients.install.config_entry import NAME, Theirs, UndoInfo, Unusable, is_ours, merged
from tallyboard.fleet.clients.install.jsonc import Node

Keys = tuple[str, ...]

# In the undo info, beside the containers that were empty: what we added to make the file whole.
_ADDED_ROOT, _ADDED_FILE, _ADDED_VERSION = "+root", "+file", "+version"


@dataclass(frozen=True)
class JsonServer:
    path: Path
    section: str
    entry: Mapping[str, Any]
    # Whether the client ignores a file that has a comment or a trailing comma.
    strict: bool = False

    def present(self, text: str) -> Any:
        found = _find(text, (self.section, NAME))
        return found and found.value

    def add(self, text: str | None, undo: UndoInfo) -> str:
        text = _rooted(text, undo, self.strict)
        present = _find(text, (self.section, NAME))
        if present is None:
            return _insert(text, (self.section,), NAME, self.entry, undo)
        if not is_ours(present.value):
            raise Theirs(f"it has your own server named {NAME}")
        wanted = merged(present.value, self.entry)
        return text if wanted == present.value else jsonc.replace(text, present, wanted)

    def remove(self, text: str, undo: UndoInfo | None) -> str | None:
        servers = _find(text, (self.section,))
        item = servers and servers.item(NAME)
        if not (servers and item and is_ours(item.node.value)):
            return text
        return _pruned(jsonc.remove(text, servers, item), (self.section,), undo)


@dataclass(frozen=True)
class JsonHooks:
    """Under `hooks`, a list for each event: of handlers, or of groups that have handlers under `hooks`."""

    path: Path
    events: Mapping[str, list[dict[str, Any]]]
    version: int | None = None
    strict: bool = False

    def add(self, text: str | None, undo: UndoInfo) -> str:
        text = _rooted(text, undo, self.strict)
        if self.version is not None and _find(text, ("version",)) is None:
            text = _insert(text, (), "version", self.version, undo)
            undo[_ADDED_VERSION] = ""
        for event, wanted in self.events.items():
            present = _find(text, ("hooks", event))
            if present is not None and not isinstance(present.value, list):
                raise Unusable(f"hooks.{event} is not a list")
            ours = [_ours_of(one) for one in (present.value if present else ()) if is_ours(one)]
            updated = merged(ours, wanted) if len(ours) == len(wanted) else wanted
            if updated == ours:
                continue
            text = _without_ours(text, event)
            for one in updated:
                text = _insert(text, ("hooks", event), None, one, undo, was_ours=bool(ours))
        for event in _events_with_ours(text):
            if event not in self.events:
                text = _pruned(_without_ours(text, event), ("hooks", event), undo) or text
        return text

    def remove(self, text: str, undo: UndoInfo | None) -> str | None:
        left: str | None = text
        for event in reversed(_events_with_ours(text)):
            left = left and _pruned(_without_ours(left, event), ("hooks", event), undo)
        if left is None or left == text or self.version is None:
            return left
        root = jsonc.parse(left)
        version = root.item("version")
        is_ours_too = len(root.items) == 1 if undo is None else _ADDED_VERSION in undo
        # Hooks that the user has added since need it.
        if version and is_ours_too and not _has_hooks(root.value.get("hooks")):
            return _pruned(jsonc.remove(left, root, version), (), undo)
        return left


def _has_hooks(events: Any) -> bool:
    return isinstance(events, dict) and any(events.values())


def _ours_of(one: Any) -> Any:
    if isinstance(one, dict) and isinstance(one.get("hooks"), list):
        return one | {"hooks": [handler for handler in one["hooks"] if is_ours(handler)]}
    return one


def _events_with_ours(text: str) -> list[str]:
    hooks = _find(text, ("hooks",))
    events = hooks.value if hooks and isinstance(hooks.value, dict) else {}
    return [event for event, listed in events.items() if isinstance(listed, list) and is_ours(listed)]


def _without_ours(text: str, event: str) -> str:
    while listed := _find(text, ("hooks", event)):
        item = next((item for item in reversed(listed.items) if is_ours(item.node.value)), None)
        if item is None:
            break
        # The user may have put a handler of their own in our group.
        group = item.node.item("hooks")
        ours = [one for one in group.node.items if is_ours(one.node.value)] if group else []
        if group and 0 < len(ours) < len(group.node.items):
            listed, item = group.node, ours[-1]
        text = jsonc.remove(text, listed, item)
    return text


def _rooted(text: str | None, undo: UndoInfo, strict: bool) -> str:
    if strict and text and (plain := text.removeprefix("\ufeff")).strip():
        try:
            json.loads(plain)
        except (ValueError, RecursionError) as error:
            raise Unusable(
                f"its client needs plain JSON, with no comment or trailing comma: {error}"
            ) from None
    if text is None:
        undo.clear()
        undo[_ADDED_FILE] = ""
        return "{}\n"
    if jsonc.is_blank(text):
        undo[_ADDED_ROOT] = added = f"{jsonc.newline(text) if text else ''}{{}}{jsonc.newline(text)}"
        return text + added
    return text


def _find(text: str, keys: Keys) -> Node | None:
    if jsonc.is_blank(text):
        return None
    try:
        node = jsonc.parse(text)
    except json.JSONDecodeError as error:
        raise Unusable(f"it is not JSON: {error.msg}, at line {error.lineno}, column {error.colno}") from None
    except ValueError:
        raise Unusable("it has a number that is too long") from None
    for depth, key in enumerate(keys):
        if not isinstance(node.value, dict):
            raise Unusable(f"{'.'.join(keys[:depth]) or 'it'} is not a JSON object")
        item = node.item(key)
        if item is None:
            return None
        node = item.node
    return node


def _insert(
    text: str, keys: Keys, key: str | None, value: Any, undo: UndoInfo, *, was_ours: bool = False
) -> str:
    """Into the container at `keys`, which is made if need be."""
    while (container := _find(text, keys)) is None:
        undo.pop(_label(keys), None)
        value, key, keys = [value] if key is None else {key: value}, keys[-1], keys[:-1]
    if jsonc.is_empty(text, container) and not was_ours:
        undo[_label(keys)] = text[container.start : container.end]
    return jsonc.insert(text, container, key, value)


def _pruned(text: str, keys: Keys, undo: UndoInfo | None) -> str | None:
    """Containers that only we filled go; those that were there, empty, get their old look back."""
    found = undo or {}
    while (container := _find(text, keys)) and jsonc.is_empty(text, container):
        if not keys and (undo is None or _ADDED_FILE in found) and not _has_comments(text, container):
            return None
        if _label(keys) in found or not keys:
            text = text[: container.start] + found.get(_label(keys), "{}") + text[container.end :]
            return text if keys else text.removesuffix(found.get(_ADDED_ROOT, ""))
        parent = _find(text, keys[:-1])
        item = parent and parent.item(keys[-1])
        if not (parent and item):
            break
        text, keys = jsonc.remove(text, parent, item), keys[:-1]
    return text


def _has_comments(text: str, root: Node) -> bool:
    return bool((text[: root.start] + text[root.end :]).strip())


def _label(keys: Keys) -> str:
    return "/" + "/".join(keys)
