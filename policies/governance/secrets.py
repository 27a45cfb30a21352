"""Credentials are refused in anything that would be stored. A refusal never repeats them."""

from collections.abc import Callable, Iterable
from itertools import repeat
from typing import Any

from tallyboard.kernel import (
    SETTING_CHANGED,
    Context,
    Decision,
    Draft,
    Event,
    Policy,
    Refusal,
    compact_json,
)
from tallyboard.policies.governance import credentials
from tallyboard.policies.inspection import FILE_CHECKS, INSPECTORS


def _refusal(where: str, kind: str) -> Refusal:
    return Refusal(
        "invalid",
        f"holds what looks like {kind}.",
        where=where,
        effect="Nothing was written.",
        remedy="Leave it out, and say where it is kept instead. "
        "If it is real and has been shown elsewhere, have it replaced.",
    )


def _scan(fields: Iterable[tuple[str, Any]]) -> None:
    for name, value in fields:
        if isinstance(value, str):
            if len(value) >= credentials.SHORTEST_CHARS and (kind := credentials.find(value)):
                raise _refusal(f"The {name}", kind)
        elif isinstance(value, dict):
            # The keys first, since a refusal names the key of its value.
            _scan(zip(repeat(name), value))
            _scan(value.items())
        elif isinstance(value, (list, tuple)):
            _scan(zip(repeat(name), value))


def _guard(ctx: Context, draft: Draft) -> None:
    _scan(draft.data.items())
    if draft.text:
        _scan(draft.text.items())
    _scan((("topic", draft.topic), ("name", draft.about), ("topic", draft.also), ("name", draft.audience)))


def _scan_setting(ctx: Context, event: Event[Any]) -> Decision[None]:
    """No guard sees a setting, and it could not be erased."""
    _scan([("name", event.data["name"]), ("value", compact_json(event.data["value"]))])
    yield from ()


def _check(text: Callable[[], Iterable[str]]) -> None:
    if found := credentials.find_in(text()):
        raise _refusal(f"Line {found[1]} of the body", found[0])


def _check_file(text: Callable[[], Iterable[str]]) -> None:
    # Its patterns are slow to compile, and only files are searched with them.
    from tallyboard.policies.governance import passwords

    if line := passwords.find_in(text()):
        raise _refusal(f"Line {line} of the file", "a password or key")


POLICY = Policy(
    "secrets",
    "Refuses private keys and tokens in any text or file.",
    guard=_guard,
    react={SETTING_CHANGED: _scan_setting},
    provides=(INSPECTORS.provide(lambda ctx, uri: _check), FILE_CHECKS.provide(_check_file)),
)
