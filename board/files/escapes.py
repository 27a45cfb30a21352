"""Text without the escape sequences that a terminal would have acted on."""

import re

# Colours and cursor movement, then titles and links, then choices of a character set.
_SEQUENCE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][0-9A-Z])")


def unescaped(text: str) -> str:
    return _SEQUENCE.sub("", text) if "\x1b" in text else text
