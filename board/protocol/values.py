"""The kinds of value that arguments are made of, each with its limit."""

import unicodedata
from collections.abc import Callable
from typing import Annotated, Any

import orjson
from pydantic import AfterValidator, BeforeValidator, Field
from pydantic_core import PydanticCustomError

from tallyboard.board.protocol import names
from tallyboard.kernel import Refusal, Remedy, limits
from tallyboard.kernel.scope import Pattern, parse_topic
from tallyboard.projections.entries import address


def checked(check: Callable[[str], str]) -> AfterValidator:
    """Lets a refusal pass through pydantic, which adds where in the arguments it arose."""

    def validate(value: str) -> str:
        try:
            return check(value)
        except Refusal as refusal:
            raise PydanticCustomError("refusal", "", {"refusal": refusal}) from None

    return AfterValidator(validate)


def _line(value: str) -> str:
    value = unicodedata.normalize("NFC", value.strip())
    if not value or (
        not value.isprintable() and any(unicodedata.category(c) in ("Cc", "Zl", "Zp") for c in value)
    ):
        raise Refusal("invalid", "Give one line of text, not blank and without control characters.")
    return value


def _words(value: str) -> str:
    if not value.strip():
        raise Refusal("invalid", "It is blank. Write something.")
    return value


def _pattern(value: str) -> str:
    return str(Pattern.parse(value))


def _address(value: str) -> str:
    address.parse(value)
    return value


def _body(value: str) -> str:
    if len(value) * 4 > limits.BODY_BYTES and (size := len(value.encode())) > limits.BODY_BYTES:
        raise Refusal(
            "too_large",
            f"It has {size} bytes, and the limit is 1 MiB.",
            remedy=Remedy(
                "Store it from a file, with source_path.",
                shell="Store it from a file, with `tallyboard note put --file`.",
                page="Shorten it.",
            ),
        )
    return value


def _as_json(value: object) -> str:
    return value if isinstance(value, str) else orjson.dumps(value).decode()


_SHORT = Field(max_length=limits.NAME_CHARS)

Id = Annotated[str, _SHORT, checked(_line)]
Name = Annotated[str, _SHORT, checked(names.parse)]
ScheduleName = Annotated[str, Field(max_length=limits.SCHEDULE_NAME_CHARS), checked(names.parse)]
OwnName = Annotated[str, _SHORT, checked(names.parse_own)]
# A name, or * for anyone.
Assignee = Annotated[str, _SHORT, checked(lambda value: value if value == "*" else names.parse(value))]
Topic = Annotated[str, checked(parse_topic)]
TopicPattern = Annotated[str, checked(_pattern)]
Title = Annotated[str, Field(max_length=limits.TITLE_CHARS), checked(_words)]
Body = Annotated[str, checked(_body)]
BodyOrJson = Annotated[Body, BeforeValidator(_as_json, json_schema_input_type=Any)]
# Counted in tokens before the write lock is taken.
Note = Annotated[Body, checked(_words)]
Reference = Annotated[str, Field(max_length=limits.REFERENCE_CHARS), checked(_line)]

Ids = Annotated[list[Id], Field(max_length=limits.TASKS_PER_CALL)]
Labels = Annotated[list[Id], Field(max_length=limits.LABELS)]
Gates = Annotated[list[Name], Field(max_length=limits.LABELS)]
GateNames = Annotated[list[Name], Field(max_length=limits.ITEMS_PER_CALL)]
References = Annotated[list[Reference], Field(max_length=limits.ITEMS_PER_CALL)]

Uri = Annotated[str, Field(max_length=limits.REFERENCE_CHARS), checked(_address)]
Uris = Annotated[list[Uri], Field(min_length=1, max_length=limits.ITEMS_PER_CALL)]
Kind = Annotated[str, checked(address.parse_kind)]

Priority = Annotated[int, Field(ge=0, le=limits.LEAST_PRIORITY)]
Position = Annotated[int, Field(ge=0, lt=2**53)]
Lifetime = Annotated[float, Field(ge=limits.CLAIM_MIN_S, le=limits.CLAIM_MAX_S)]
Delay = Annotated[float, Field(ge=0, le=limits.DELAY_MAX_S)]
# Clamped rather than refused.
Timeout = Annotated[float, Field(ge=0), AfterValidator(lambda seconds: min(seconds, limits.WAIT_MAX_S))]
Budget = Annotated[int, Field(ge=limits.BUDGET_MIN_TOKENS, le=limits.BUDGET_MAX_TOKENS)]
Page = Annotated[str, Field(max_length=256)]


def milliseconds(seconds: float | None) -> int | None:
    return None if seconds is None else round(seconds * 1000)
