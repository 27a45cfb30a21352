"""Recognising a password in a file by what stands around it, since it has no shape of its own.

In a file of settings any value counts that is no placeholder. In code, prose and logs, only a generated one.
"""

import re
from collections.abc import Iterable, Iterator

from tallyboard.policies.governance.credentials import is_password

_HEAD_CHARS = 256 * 1024
_OVERLAP_CHARS = 1024

_ANYWHERE = ("password", "passwd", "passphrase", "secret", "_key", "apikey", "authtoken", "auth_token")
_KEY = r"(?:api|secret|access|private|signing|encryption|master|account)[-_.]?key"
_SECRET_NAME = re.compile(rf"(?:password|passwd|passphrase|secret|auth_?token|{_KEY})$", re.I)
_SETTING_NAME = re.compile(rf"{_SECRET_NAME.pattern}|(?:[-_.](?:pass|pwd|pw|auth)|token|key_base)$", re.I)
_VALUE = r"""["']?[ \t]{0,32}(?P<sign>[=:])[ \t]{0,32}(?P<quote>["']?)(?P<value>%s)(?P=quote)"""
_IN_TEXT = re.compile(_VALUE % r"""[^\s"'(){}\[\]<>,;\\]{8,256}+""" + r"(?![^\s,;}\\])")
_SETTING = re.compile(
    r"""(?:^|(?<=[{,]))[ \t\#;-]{0,64}+(?:(?i:export|setx?|env) +|\$env:)?["']?(?P<name>[\w./:@-]{1,200}?)"""
    + _VALUE % r"""(?<=["'])[^"'\n]{1,512}+|[^\s"',]{1,512}+"""
    + r"(?=[ \t]*(?:[,;}\#]|\r?$))",
    re.M,
)
_SETTING_LINE = re.compile(r"""(?:- |(?i:export|setx?|env) +|\$env:)?["']?[\w./:@-]{1,200}["']?[ \t]*[=:]""")
_NEUTRAL_LINE = re.compile(r"[#;\[\]{}-]|// |```|$")
_LOG_LINE = re.compile(r"\[?\d{2,4}[-/:]\d\d|\{.*\},?$")
_IN_URL = re.compile(r"\w+://[^/:@\s]*:([^/@\s]+)@")
_PLACEHOLDER = re.compile(
    r"""(?ix) [$<%{\[(*~^!].*[>%}\])*] | \$\w+ | .*[({\[].*[)}\]] | [.~]?/.* | \w+://.* | (.)\1*
    | [~^<>=v]*\d+\.[\dx].* | \d{1,5}
    | .*(?:your|example|placeholder|redacted|change[-_ ]?(?:me|this|it)|dummy|fake|xxx|\*{3}|\.\.\.).*
    | (?:(?:my|the|a|db|api|access|auth|dev|test|admin|root|user|guest|postgres|mysql|pass(?:word|wd)?
    |secret|token|key|true|false|yes|no|on|off|none|null|nil|str|string|required|todo)[-_ ]?){1,4}"""
)
_CODE = re.compile(r"[A-Za-z_]+(?:\.\w+)+|[A-Z]+(?:_[A-Z]+)+")
_WORDS = re.compile(r"[^\W\d]+(?:[-. ][^\W\d]+)*|.* .*")
_NETRC = re.compile(
    r"(?:\A|\n)\s{0,64}(?:machine\s+\S+|default)(?:\s+(?:login|user|account|port)\s+\S+){0,4}\s+password\s+(\S+)"
)
_PGPASS = re.compile(r"^[\w.*/-]+:(?:\d{4,5}|\*):[\w.*-]+:[\w.@*-]+:(\S+)[ \t\r]*$", re.M)


def find_in(chunks: Iterable[str]) -> int | None:
    """The line of a password, counted from 1."""
    text, line = "", 1
    for chunk in chunks:
        chunk = chunk if "\n" in chunk else chunk.replace("\r", "\n")
        if line == 1 and len(text) < _HEAD_CHARS:
            if (at := next(_in_settings((text + chunk)[:_HEAD_CHARS]), None)) is not None:
                return 1 + (text + chunk).count("\n", 0, at)
        else:
            line += text.count("\n", 0, len(text) - _OVERLAP_CHARS)
            text = text[-_OVERLAP_CHARS:]
        text += chunk
        if (at := next(_in_text(text), None)) is not None:
            return line + text.count("\n", 0, at)
    return None


def _in_text(text: str) -> Iterator[int]:
    # Unlike `lower`, this keeps every position.
    lower = text.encode("ascii", "replace").lower()
    for word in _ANYWHERE:
        for hit in re.finditer(word.encode(), lower):
            found = _IN_TEXT.match(text, hit.end())
            if found and _SECRET_NAME.search(text, max(0, hit.start() - 16), hit.end()):
                value = found["value"]
                is_literal = found["quote"] or found.start("value") == hit.end() + 1
                # A cluster's log names its secrets, with a random ending.
                is_name = word == "secret" and "-" in value and value.islower()
                if is_literal and not is_name and _is_generated(value):
                    yield hit.start()


def _is_generated(value: str) -> bool:
    has_digit = any(map(str.isdigit, value))
    return has_digit and is_password(value) and not (_PLACEHOLDER.fullmatch(value) or _CODE.match(value))


def _in_settings(text: str) -> Iterator[int]:
    every = [line.strip() for line in text.splitlines()]
    # One line of JSON is a document, and several are a log.
    logged = sum(bool(_LOG_LINE.match(line)) for line in every) if len(every) > 1 else 0
    lines = [line for line in every if not (_NEUTRAL_LINE.match(line) or _LOG_LINE.match(line))]
    if found := _NETRC.search(text):
        yield from [found.start(1)] * (not _PLACEHOLDER.fullmatch(found[1]))
    if 2 * len(rows := list(_PGPASS.finditer(text))) > len(lines):
        yield from (row.start() for row in rows if not _PLACEHOLDER.fullmatch(row[1]))
    if 3 * sum(bool(_SETTING_LINE.match(line)) for line in lines) >= 2 * (len(lines) + logged):
        yield from (found.start("name") for found in _SETTING.finditer(text) if _is_secret(found))


def _is_secret(setting: re.Match[str]) -> bool:
    name, value = setting["name"], setting["value"]
    if in_url := _IN_URL.match(value):
        return not _PLACEHOLDER.fullmatch(in_url[1])
    if name.endswith("_KEY") and "PUBLI" not in name and _is_generated(value):
        return True
    if not _SETTING_NAME.search(name) or len(value) < 4 or _PLACEHOLDER.fullmatch(value):
        return False
    if not setting["quote"] and _CODE.fullmatch(value):
        return False
    is_variable = setting["sign"] == "=" and (name.isupper() or name.startswith(("//", "_")))
    # Data has tokens for pages and words, and translations have words under any name.
    if not (is_variable or _SECRET_NAME.search(name) or re.search("(?i)(?:access|refresh|api).?token", name)):
        return False
    return is_variable or not _WORDS.fullmatch(value) or (setting["sign"] == "=" and value.islower())
