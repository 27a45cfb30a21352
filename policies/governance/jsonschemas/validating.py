"""Holding a body to a schema."""

import json
from functools import lru_cache
from typing import Any, NoReturn

from tallyboard.policies.governance.jsonschemas.wording import Path, refuse, sentence

_CACHED_VALIDATORS = 256


def violation(schema_json: str, body: str) -> str | None:
    """What is wrong with `body`, in one sentence that names keys but repeats none of its values."""
    try:
        instance = json.loads(body, parse_constant=_reject_constant)
    except json.JSONDecodeError as error:
        return f"The body is not JSON (line {error.lineno}, column {error.colno})."
    except ValueError:
        return "The body is not JSON: it has NaN, Infinity or a number that is too long."
    except RecursionError:
        return "The body is nested too deeply to check."
    try:
        # Only the first fault: a large body may have millions.
        first = next(_validator(schema_json).iter_errors(instance), None)
        return None if first is None else sentence(first)
    except BaseException as error:
        if not is_failure(error):
            raise
        if isinstance(error, RecursionError) or not isinstance(error, Exception):
            return "The body is nested too deeply to check."
        return "The body could not be checked against the schema."


def is_failure(error: BaseException) -> bool:
    # Running out of stack inside the libraries' Rust code is a panic, which is no Exception.
    return isinstance(error, Exception) or type(error).__name__ == "PanicException"


def _reject_constant(name: str) -> NoReturn:
    raise ValueError(name)


@lru_cache(maxsize=_CACHED_VALIDATORS)
def _validator(schema_json: str) -> Any:
    from referencing import Registry

    schema = json.loads(schema_json)
    # Without a registry of our own, the library would download what it cannot resolve.
    return draft_of(schema, ())(schema, registry=Registry())


def draft_of(schema: Any, path: Path, default: Any = None) -> Any:
    from jsonschema.validators import Draft202012Validator, validator_for  # type: ignore[import-untyped, unused-ignore]

    if not isinstance(schema, dict) or "$schema" not in schema:
        return default or Draft202012Validator
    unknown: Any = None
    draft = validator_for(schema, default=unknown) if isinstance(schema["$schema"], str) else None
    if draft is None:
        refuse((*path, "$schema"), "names no known draft; leave it out for 2020-12")
    return draft
