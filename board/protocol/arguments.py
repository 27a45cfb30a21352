"""Reading a call's arguments as they were meant, or saying exactly what is wrong with them."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from types import UnionType
from typing import Annotated, Any, ClassVar, Literal, Self, Union, get_args, get_origin

import orjson
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails, PydanticCustomError

from tallyboard.board.protocol import suggestions
from tallyboard.board.protocol.request import check_encoded, check_size
from tallyboard.board.protocol.values import Budget, Id, OwnName, Page
from tallyboard.kernel import Refusal, limits
from tallyboard.kernel.refusal import quote

_BOUNDS = {"greater_than_equal": "at least", "less_than_equal": "at most", "less_than": "below"}
_FAULTS_SHOWN = 3
# A refusal teaches the other arguments that the schema leaves out.
_PLUMBING = ("key", "budget_tokens", "page", "git")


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


@cache
def _types(model: type[Fields]) -> dict[str, Any]:
    kinds = {name: bare(field.annotation) for name, field in model.model_fields.items()}
    return {name: get_origin(kind) or kind for name, kind in kinds.items()}


def _decoded(value: Any, opening: Literal["[", "{"]) -> Any:
    if isinstance(value, str) and value.lstrip().startswith(opening):
        check_encoded(value.encode())
        with suppress(orjson.JSONDecodeError):
            return orjson.loads(value)
    return value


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
        # A form or an option may have taken it in another unit.
        wanted += " seconds" if field and str(field[-1]).endswith("_s") else ""
    elif kind == "model_type":
        wanted = "a JSON object"
    else:
        wanted = error["msg"].removeprefix("Input should be ").partition(", unable")[0]
    return Refusal("invalid", f"must be {wanted}, not {quote(value)}.", field=field)
