"""Credentials are refused in anything that would be stored. A refusal never repeats them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from tallyboard.kernel import Context, Draft, Policy, Refusal
from tallyboard.policies.governance import credentials
from tallyboard.policies.inspection import INSPECTORS

# No credential is shorter.
_SHORTEST_CHARS = 12


def _refusal(where: str, kind: str) -> Refusal:
    return Refusal(
        "invalid",
        f"{where} holds what looks like {kind}, so nothing was written. Leave it out, and say where it is "
        "kept instead. If it is real and has been shown elsewhere, have it replaced.",
    )


def _strings(fields: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for name, value in fields.items():
        if isinstance(value, str):
            if len(value) >= _SHORTEST_CHARS:
                yield name, value
        elif isinstance(value, Mapping):
            yield from _strings(value)
        elif isinstance(value, list | tuple):
            for item in value:
                yield from _strings({name: item})


def _guard(ctx: Context, draft: Draft) -> None:
    for fields in (draft.data, draft.text or {}):
        for name, text in _strings(fields):
            if kind := credentials.find(text):
                raise _refusal(f"The {name}", kind)


def _check(text: Callable[[], Iterable[str]]) -> None:
    if found := credentials.find_in(text()):
        raise _refusal(f"Line {found[1]} of the body", found[0])


POLICY = Policy(
    "secrets",
    "Refuses private keys and tokens in any text or file.",
    guard=_guard,
    provides=(INSPECTORS.provide(lambda ctx, uri: _check),),
)
