"""What the demo says, and how it fails."""

from itertools import count

_numbers = count(1)


class Failure(Exception):
    """Something that the demo expected did not happen."""


def step(title: str) -> None:
    print(f"\n{next(_numbers)}. {title}", flush=True)


def say(line: str) -> None:
    print(f"      {line}", flush=True)


def check(holds: object, claim: str, found: object = None) -> None:
    """Prints the claim if it holds, and ends the demo if not."""
    if not holds:
        raise Failure(f"It is not so that {claim}." + ("" if found is None else f"\nFound: {found}"))
    print(f"   ok {claim}", flush=True)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def readable(name: object) -> str:
    """File names may hold line breaks, terminal escapes and bytes that are not text."""
    text = "".join(char if char.isprintable() else "?" for char in str(name))
    return text if len(text) <= 80 else f"...{text[-77:]}"
