"""Recognising credentials by their shape, without ever repeating one.

A false alarm blocks honest work, so only unmistakable shapes are listed: a fixed prefix, then
something that looks drawn at random. This catches accidents, not someone who hides a secret.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple

# No shape is shorter, or looks further behind or ahead of its prefix.
SHORTEST_CHARS = 16
_BEHIND_CHARS = 64
_AHEAD_CHARS = 20_000
# A search holds the GIL until it returns, so each covers only this much.
_STEP_CHARS = 16_384

_FILLER = re.compile(
    r"(.)\1{7}|x{5}|X{5}|1234567|(?i:abcdefg|example|placeholder|redacted|changeme)"
    r"|(?:your|YOUR)[-_A-Z]|[-_](?:here|HERE)$"
)
_STAND_IN = re.compile(r"(?i)^\$|pass|pwd|p[a@4]ssw|secret|token|test|dummy|sample|admin|xxx|123|%[a-z]$")
_CAMEL_CASE = re.compile(r"[a-z]*+(?:[A-Z][a-z]{2,}+)++")
_UPPER = bytes(range(ord("A"), ord("Z") + 1))


def _is_varied(secret: str) -> bool:
    return len(set(secret)) > 5 and not _FILLER.search(secret)


def _is_mixed(secret: str) -> bool:
    """Random letters come in both cases alike; those of words and names do not."""
    raw = secret.encode()
    fewer = len(raw) - max(len(raw.translate(None, case)) for case in (_UPPER, _UPPER.lower()))
    return fewer >= len(raw) // 9


def _is_random(secret: str) -> bool:
    return _is_mixed(secret) and _is_varied(secret) and not _CAMEL_CASE.fullmatch(secret)


def _is_key_material(line: str) -> bool:
    # Keys begin with a fixed structure, whose runs of zeros would pass for filler.
    return len(set(line)) > 12 and _is_mixed(line) and "EXAMPLE" not in line


def is_password(secret: str) -> bool:
    """Examples are words, perhaps with a number. What is generated keeps changing its kind of character."""
    plain = re.sub(r"%[0-9A-Fa-f]{2}", "!", secret)
    runs = len(re.findall(r"[A-Z]?[a-z]+|[A-Z]+|[0-9]+|[!#*+=^&]+", plain))
    has_digit = any(char.isdigit() for char in plain)
    is_jumbled = runs >= 4 if has_digit else runs >= max(5, len(plain) // 3)
    return is_jumbled and _is_varied(secret) and not _STAND_IN.search(plain)


class _Shape(NamedTuple):
    kind: str
    prefixes: tuple[str, ...]
    # What follows the prefix; its one group is judged by `is_real`. Every repeat is bounded.
    rest: str
    is_real: Callable[[str], bool] = _is_random
    starts_word: bool = True


def _each(template: str, parts: str) -> tuple[str, ...]:
    return tuple(template.format(part) for part in parts.split())


def _base62(length: str) -> str:
    return rf"([A-Za-z0-9]{{{length}}}+)(?![A-Za-z0-9])"


def _hex(length: int) -> str:
    return rf"([0-9a-f]{{{length}}})"


_KEY = "a private key"
# Between header and material come armour fields, escapes, quotes or the prefixes of a log's lines.
# Material that follows `sha512-` or `name=` is something else.
_ARMOURED = (
    r"(?: BLOCK)?(?:-----| ----)(?:(?!----).){0,400}?"
    r"(?<![A-Za-z0-9+/])(?<![A-Za-z0-9][-.=])((?:[A-Za-z0-9+/]|\\/){60})"
)
# Starting only where a run starts keeps the long repeats from going over the same text again.
# The tokens of tutorials claim next to nothing, or that their subject is "1234567890".
_JWT = r"(?<![_-]eyJ)[\w-]{10,3000}+\.ey(?!JzdWIiOiIxMjM0NTY3ODkw)[\w-]{26,16000}+\.([\w-]{43})"
_KEY_TYPES = ("", "RSA ", "DSA ", "EC ", "OPENSSH ", "ENCRYPTED ", "SSH2 ENCRYPTED ", "PGP ")

_SHAPES = (
    _Shape(_KEY, tuple(f"BEGIN {name}PRIVATE KEY" for name in _KEY_TYPES), _ARMOURED, _is_key_material),
    _Shape(
        _KEY,
        ("Private-Lines:",),
        r" \d{1,3}(?:\s|\\{1,4}[rn]){1,40}+([A-Za-z0-9+/]{40})",
        _is_key_material,
        False,
    ),
    _Shape(_KEY, ("AGE-SECRET-KEY-",), r"(?:PQ-)?1([0-9A-Z]{58})", _is_varied),
    _Shape("a Tallyboard token", ("tbk_",), _hex(48), _is_varied, starts_word=False),
    _Shape("an AWS access key", ("AKIA", "ASIA"), r"([A-Z2-7]{16})(?![A-Za-z0-9+])", _is_varied),
    _Shape(
        "an AWS secret key",
        ("secret_access_key", "SECRET_ACCESS_KEY", "SecretAccessKey", "secretAccessKey"),
        r"""[\\"' ]{0,8}+[=:][\\"' ]{0,8}+([A-Za-z0-9+/]{40})(?![A-Za-z0-9+/])""",
    ),
    # The exception is the emulator's key, which is published.
    _Shape("an Azure storage key", ("AccountKey=",), r"(?!Eby8vdM0)([A-Za-z0-9+/]{86})=="),
    _Shape("a GitHub token", _each("gh{}_", "p o u s r"), _base62("36,251")),
    _Shape("a GitHub token", ("github_pat_",), r"[A-Za-z0-9]{22}_([A-Za-z0-9]{59})"),
    _Shape("a GitLab token", _each("gl{}-", "pat dt rt cbt agent"), r"([\w-]{20,64})"),
    _Shape("an Anthropic key", ("sk-ant-",), r"[a-z]{3,8}\d\d-([\w-]{64})"),
    _Shape("an OpenAI key", _each("sk-{}-", "proj svcacct admin"), r"([\w-]{48,64})"),
    _Shape("an OpenAI key", ("sk-",), _base62("48")),
    _Shape("an OpenRouter key", ("sk-or-v1-",), _hex(64), _is_varied),
    _Shape("a Groq key", ("gsk_",), _base62("52")),
    _Shape("a Google API key", ("AIza",), r"([\w-]{35})(?![\w+/-])"),
    _Shape("a Google OAuth secret", ("GOCSPX-",), r"([\w-]{28})"),
    _Shape("a Google OAuth token", ("ya29.",), r"(?:[a-z]\.)?([\w-]{60})"),
    _Shape(
        "a Slack token", _each("xox{}-", "b p a r s c"), r"(?:\d{1,16}-){2,4}([A-Za-z0-9]{24,64})", _is_varied
    ),
    _Shape("a Slack token", ("xapp-",), r"\d-[A-Z0-9]{9,13}-\d{10,16}-" + _hex(64), _is_varied),
    _Shape("a Slack webhook", ("hooks.slack.com/services/",), r"T\w{8,12}/B\w{8,12}/" + _base62("24")),
    _Shape("a Stripe key", _each("{}_", "sk_live rk_live sk_test rk_test"), _base62("24,247")),
    _Shape("a webhook signing secret", ("whsec_",), r"([A-Za-z0-9+/]{32})"),
    _Shape("an npm token", ("npm_",), _base62("36")),
    # Every macaroon of this version begins with the same bytes.
    _Shape("a PyPI token", ("pypi-",), r"AgE[\w-]{18}([\w-]{64})"),
    _Shape("a Hugging Face token", ("hf_",), _base62("34")),
    _Shape("a SendGrid key", ("SG.",), r"[\w-]{22}\.([\w-]{43})"),
    _Shape("a DigitalOcean token", _each("do{}_v1_", "p o r"), _hex(64), _is_varied),
    _Shape("a Shopify token", _each("shp{}_", "at ca pa ss"), _hex(32), _is_varied),
    _Shape("a Docker token", _each("dckr_{}_", "pat oat"), r"([\w-]{27,64})"),
    _Shape("a JSON Web Token", ("eyJ",), _JWT),
    _Shape(
        "a URL with a password",
        ("://",),
        r"[\w.%+~@-]{0,128}+:([\w.%+~!*=^&$-]{8,256}+)@(?!(?:[\w-]{1,63}\.)?example\.(?:com|org|net)\b)[\w\[]",
        is_password,
        starts_word=False,
    ),
)

# An escape or a terminal colour ends in a letter or digit, but is no part of the next word.
_WORD_START = (
    r"(?:(?<![A-Za-z0-9]{0})|(?<=\\[nrt]{0})|(?<=%[0-9A-F]{{2}}{0})|(?<=[\[;0-9][0-9]m{0})|(?<=\\u00..{0}))"
)
# Characters that are rare in ordinary text, rarest first. Every prefix has one.
_PIVOTS = "JKI_-/:.A"


class _Scanner(NamedTuple):
    prefix: re.Pattern[str]
    # By the number of the group that matched, less one.
    shapes: list[tuple[_Shape, re.Pattern[str]]]


@cache
def _scanner() -> _Scanner:
    """One pattern for all prefixes. It skips to a rare character and only then looks around it,
    which is several times faster than trying the prefixes wherever their first letters occur."""
    by_pivot = defaultdict(list)
    for shape in _SHAPES:
        for prefix in shape.prefixes:
            at = next(prefix.index(pivot, 1) for pivot in _PIVOTS if pivot in prefix[1:])
            by_pivot[prefix[at]].append((prefix[: at + 1], prefix[at + 1 :], shape))
    branches, shapes = [], []
    for pivot, members in by_pivot.items():
        choices = []
        # Longest first, since `sk-` also begins `sk-ant-`.
        for head, tail, shape in sorted(members, key=lambda member: -len(member[1])):
            start = _WORD_START.format(re.escape(head + tail)) if shape.starts_word else ""
            choices.append(f"{re.escape(tail)}(?<={re.escape(head + tail)}){start}()")
            shapes.append((shape, re.compile(shape.rest, re.ASCII | re.DOTALL)))
        heads = {head for head, _, _ in members}
        sieve = "".join(
            f"[{re.escape(''.join(sorted({head[-back] for head in heads})))}]"
            for back in range(min(3, *map(len, heads)), 1, -1)
        )
        branches.append(f"{re.escape(pivot)}(?<={sieve}.)(?:{'|'.join(choices)})")
    return _Scanner(re.compile("|".join(branches)), shapes)


def find(text: str) -> str | None:
    """The kind of the first credential in `text`, such as "a GitHub token"."""
    if len(text) < SHORTEST_CHARS or (len(text) < _STEP_CHARS and not _scanner().prefix.search(text)):
        return None
    found = _first(text, 0, len(text))
    return found[0] if found else None


def find_in(chunks: Iterable[str]) -> tuple[str, int] | None:
    """The kind of the first credential in a stream, and the line it begins on, counted from 1."""
    text, start, line = "", 0, 1
    for chunk in chunks:
        text += chunk
        # What begins after `stop` may be cut short, so it waits for the next chunk.
        stop = len(text) - _AHEAD_CHARS
        if stop - start < _STEP_CHARS:
            continue
        if found := _first(text, start, stop):
            break
        line += text.count("\n", 0, stop - _BEHIND_CHARS)
        text, start = text[stop - _BEHIND_CHARS :], _BEHIND_CHARS
    else:
        found = _first(text, start, len(text))
    return (found[0], line + text.count("\n", 0, found[1])) if found else None


def _first(text: str, start: int, stop: int) -> tuple[str, int] | None:
    prefix, shapes = _scanner()
    for begin in range(start, stop, _STEP_CHARS):
        end = min(begin + _STEP_CHARS, stop)
        for hit in prefix.finditer(text, begin, end + _BEHIND_CHARS):
            if hit.start() >= end:
                break
            shape, rest = shapes[(hit.lastindex or 0) - 1]
            if (secret := rest.match(text, hit.end())) and shape.is_real(secret[1]):
                return shape.kind, hit.start()
    return None
