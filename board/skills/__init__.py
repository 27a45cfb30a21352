"""The protocol that agents follow, as skills and role prompts. Each is a Markdown file beside this one."""

from functools import cache
from importlib.resources import files
from typing import NamedTuple


class Skill(NamedTuple):
    name: str
    description: str
    text: str


@cache
def skills() -> dict[str, Skill]:
    found = {}
    for file in sorted(files(__name__).iterdir(), key=lambda file: file.name):
        if file.name.endswith(".md"):
            _, front, text = file.read_text(encoding="utf-8").split("---\n", 2)
            fields = dict(line.split(": ", 1) for line in front.splitlines())
            found[fields["name"]] = Skill(fields["name"], fields["description"], text.strip())
    return found
