"""Reading a call's arguments as they were meant, or saying exactly what is wrong with them."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from itertools import accumulate, chain
from types import UnionType
from typing import Annotated, Any, ClassVar, Literal, Self, Union, get_args, get_origin

import orjson
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails, PydanticCustomError

from tallyboard.board.protocol import suggestions
from tallyboard.board.protocol.values import Budget, Id, OwnName, Page
from tallyboard.kernel import Refusal, limits
from tallyboard.kernel.refusal import quote

_BOUNDS = {"greater_than_equal": "at least", "less_than_equal": "at most", "less_than": "below"}
_FAULTS_SHOWN = 3
# A refusal teaches the other arguments that the schema leaves out.
_PLUMBING = ("key", "budget_tokens", "page", "git")
_NESTED = (dict, list, tuple)
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))


def bare(annotation: Any) -> Any:
    """A field's type without its limits and its `| None`."""
    if get_origin(annotation) in (Annotated, Union, UnionType):
        return bare(get_args(annotation)[0])
    return annotation


class Fields(BaseModel):
    """An object among the arguments. Values are coerced by their declared type; a string is never parsed."""

    model_config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False, defer_build=True)

    # Accepted, but not worth their tokens in the MCP schema.
    UNLISTED: ClassVar[frozenset[str]] = frozenset()

    @model_validator(mode="before")
    @classmethod
    def _coerce(cls, given: Any) -> Any:
        if not isinstance(given, dict) and not isinstance(given := _decoded(given, "{"), dict):
            return given
        types, meant = _types(cls), {}
        for name, value in given.items():
            if name not in types:
                hint = suggestions.argument(str(name), types)
                known = ", ".join(
                    known for known in types if known not in _PLUMBING or known not in cls.UNLISTED
                )
                message = f"Unknown argument {quote(name)}.{hint} The arguments are {known}."
                raise PydanticCustomError("refusal", "", {"refusal": Refusal("invalid", message)})
            kind = types[name]
            if value is None or (value == "" and kind is not Any):
                continue
            if kind is list:
                value = _decoded(value, "[")
                value = value if isinstance(value, list | tuple) else [value]
            elif type(value) is bool and kind in (int, float):
                value = str(value).lower()
            meant[name] = value
        return meant


class Arguments(Fields):
    """The base class of an operation's arguments."""

    agent: OwnName | None = Field(
        None, description="Who is calling. Needed once several names share a connection."
    )

    @classmethod
    def parse(cls, given: Any) -> Self:
        check_size(given)
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            raise _refusal(error.errors(include_url=False)) from None


class ReadArguments(Arguments):
    """The base class of the arguments of a read that is paged."""

    budget_tokens: Budget = Field(
        limits.BUDGET_DEFAULT_TOKENS, description="The most that the reply may cost."
    )
    page: Page | None = Field(None, description="The `next_page` of a reply that was cut.")


class WriteArguments(Arguments):
    """The base class of the arguments of a `Command`."""

    UNLISTED = frozenset({"key", "budget_tokens"})
    # They do not change what is asked for, so a retry may differ in them.
    INCIDENTAL: ClassVar[frozenset[str]] = frozenset({"agent", "key", "budget_tokens", "wait_s", "git"})

    key: Id | None = Field(
        None, description="Makes a retry safe: the same agent and key get the first outcome."
    )
    budget_tokens: Budget | None = Field(None, description="The most that the reply may cost.")

    def references(self) -> list[str]:
        """The addresses and ids whose meaning depends on what the caller has read."""
        return []

    def fingerprint(self) -> str:
        asked = self.model_dump(exclude=set(self.INCIDENTAL), exclude_defaults=True)
        return hashlib.sha256(orjson.dumps(asked, option=orjson.OPT_SORT_KEYS)).hexdigest()


def decode(raw: bytes | str) -> Any:
    """Arguments that arrive as JSON text. Nothing at all stands for no arguments."""
    try:
        return orjson.loads(raw) if raw.strip() else {}
    except orjson.JSONDecodeError as error:
        # It was not read to its end, or is more than the parser takes.
        _check_encoded(raw.encode(errors="replace") if isinstance(raw, str) else raw)
        raise Refusal(
            "invalid", f'The arguments are not JSON ({error}). Send one object, such as {{"id":"t1"}}.'
        ) from None


def request_too_large() -> Refusal:
    return Refusal("too_large", "The request is over the limit of 4 MiB. Split it into several calls.")


def request_too_deep() -> Refusal:
    return Refusal("too_large", f"The arguments nest more than {limits.JSON_DEPTH} deep. Flatten them.")


def nests_deeper(encoded: bytes, most: int) -> bool:
    """Of JSON text, without parsing it."""
    if encoded.count(b"[") + encoded.count(b"{") <= most:
        return False
    structure = encoded.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_STRUCTURE)
    # Every second piece is inside a string. Most strings hold no bracket, and are dropped first.
    brackets = b"".join(structure.replace(b'""', b"").split(b'"')[::2])
    return max(accumulate(1 if bracket in b"[{" else -1 for bracket in brackets), default=0) > most


@cache
def _types(model: type[Fields]) -> dict[str, Any]:
    kinds = {name: bare(field.annotation) for name, field in model.model_fields.items()}
    return {name: get_origin(kind) or kind for name, kind in kinds.items()}


def _decoded(value: Any, opening: Literal["[", "{"]) -> Any:
    if isinstance(value, str) and value.lstrip().startswith(opening):
        _check_encoded(value.encode())
        with suppress(orjson.JSONDecodeError):
            return orjson.loads(value)
    return value


def check_size(given: Any) -> None:
    if not isinstance(given, dict):
        raise Refusal("invalid", f"The arguments must be one JSON object, not {quote(given)}.")
    _check_shape(given)
    try:
        encoded = orjson.dumps(given)
    except TypeError as error:
        raise Refusal(
            "invalid",
            f"The arguments are not plain JSON ({error}). "
            "Use only its types, valid Unicode and numbers that fit 64 bits.",
        ) from None
    if len(encoded) > limits.REQUEST_BYTES:
        raise request_too_large()


def _check_shape(given: dict[Any, Any]) -> None:
    """Before encoding, which would take any amount of memory for a program's own objects."""
    level: list[Any] = [given]
    room = limits.REQUEST_BYTES
    for _ in range(limits.JSON_DEPTH):
        inner = []
        for outer in level:
            room -= len(outer)
            if room < 0:
                raise request_too_large()
            for item in chain(outer, outer.values()) if isinstance(outer, dict) else outer:
                if isinstance(item, str):
                    room -= len(item)
                elif isinstance(item, _NESTED):
                    inner.append(item)
                elif isinstance(item, float) and not math.isfinite(item):
                    raise _not_finite(outer, item)
        if room < 0:
            raise request_too_large()
        if not (level := inner):
            return
    raise request_too_deep()


def _not_finite(outer: Any, number: float) -> Refusal:
    """Encoding would turn it into null."""
    names = [name for name, value in outer.items() if value is number] if isinstance(outer, dict) else []
    return Refusal(
        "invalid", f"{quote(names[0]) if names else 'Each'} must be a finite number, not {number}."
    )


def _check_encoded(encoded: bytes) -> None:
    if len(encoded) > limits.REQUEST_BYTES:
        raise request_too_large()
    if nests_deeper(encoded, limits.JSON_DEPTH):
        raise request_too_deep()


def _refusal(errors: list[ErrorDetails]) -> Refusal:
    first, *others = (_explain(error) for error in errors[:_FAULTS_SHOWN])
    if len(errors) > _FAULTS_SHOWN:
        others.append(Refusal("invalid", f"There are {len(errors) - _FAULTS_SHOWN} more faults."))
    return first.replace(also=(*first.also, *others))


def _explain(error: ErrorDetails) -> Refusal:
    field, kind, value = error["loc"], error["type"], error["input"]
    facts: Mapping[str, Any] = error.get("ctx", {})
    if kind == "refusal":
        inner: Refusal = facts["refusal"]
        return inner.replace(field=(*field, *inner.field))
    if kind == "missing":
        return Refusal("invalid", "is required.", field=field)
    if kind in ("string_too_long", "too_long"):
        is_text = kind == "string_too_long"
        size = f"{len(str(value))} characters" if is_text else f"{len(value)} items"
        cause = f"has {size}, and the limit is {facts['max_length']}."
        return Refusal("too_large", cause, field=field, remedy="Shorten it." if is_text else "Send fewer.")
    if kind == "too_short":
        return Refusal("invalid", "is empty.", field=field, remedy="Give at least one.")
    if kind in _BOUNDS:
        wanted = f"{_BOUNDS[kind]} {next(iter(facts.values())):.0f}"
    elif kind == "model_type":
        wanted = "a JSON object"
    else:
        wanted = error["msg"].removeprefix("Input should be ").partition(", unable")[0]
    return Refusal("invalid", f"must be {wanted}, not {quote(value)}.", field=field)
