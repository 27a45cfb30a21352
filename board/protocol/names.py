"""What an agent may be called."""

import unicodedata

from tallyboard.kernel import Refusal, is_word, limits
from tallyboard.policies.access import RESERVED_NAMES
from tallyboard.policies.governance import credentials


def parse(value: str) -> str:
    name = unicodedata.normalize("NFC", value.strip())
    if not (name.isascii() and name.isalnum()) and not (is_word(name, "_-.:/@+") and is_word(name[0], "_")):
        raise Refusal("invalid", "A name is letters, digits and _ - . : / @ +, with no spaces. Try worker-1.")
    return name


def parse_own(value: str) -> str:
    name = parse(value)
    if name.casefold() in RESERVED_NAMES:
        raise Refusal("forbidden", f"The name {name} is reserved. Choose another.")
    # No guard sees it: it is the actor even of a refusal's record.
    if kind := credentials.find(name):
        raise Refusal("invalid", f"This name looks like {kind}. Choose another, such as worker-1.")
    return name


def of_caller(given: str | None) -> str | None:
    """A name that comes with a session, and not among a call's arguments."""
    if not given:
        return None
    if len(given) > limits.NAME_CHARS:
        cause = f"has {len(given)} characters, and the limit is {limits.NAME_CHARS}."
        raise Refusal("too_large", cause, field=("agent",), remedy="Shorten it.")
    try:
        return parse_own(given)
    except Refusal as refusal:
        raise refusal.replace(field=("agent",)) from None
