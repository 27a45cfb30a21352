"""The skills and the worker, in the forms that clients read."""

import json
from pathlib import Path

import tomlkit

from tallyboard.board.skills import skills
from tallyboard.fleet.clients.install.config_entry import NAME, NOTICE, ConfigEntry, WholeFile

WORKER = f"{NAME}-worker"

_WORKER_USE = (
    "Claims tasks from the Tallyboard board and does them until none is left. Start several at once."
)


def skill_files(folder: Path) -> list[ConfigEntry]:
    """The roles are left out: they are prompts of the server."""
    return [
        WholeFile(folder / name / "SKILL.md", _markdown(skill.text, name=name, description=skill.description))
        for name, skill in skills().items()
        if name.startswith(NAME)
    ]


def markdown_worker(folder: Path, suffix: str = ".md", **fields: str) -> ConfigEntry:
    text = _markdown(skills()["worker"].text, name=WORKER, description=_WORKER_USE, **fields)
    return WholeFile(folder / f"{WORKER}{suffix}", text)


def toml_worker(folder: Path) -> ConfigEntry:
    instructions = tomlkit.string(f"\n{skills()['worker'].text}\n", multiline=True)
    fields = {"name": WORKER, "description": _WORKER_USE, "developer_instructions": instructions}
    return WholeFile(folder / f"{WORKER}.toml", f"# {NOTICE}\n{tomlkit.dumps(fields)}")


def _markdown(body: str, **fields: str) -> str:
    # Some clients read front matter by line and keep quotes, so only what needs them has them.
    front = "".join(
        f"{name}: {json.dumps(value) if ': ' in value or ' #' in value else value}\n"
        for name, value in fields.items()
    )
    return f"---\n{front}# {NOTICE}\n---\n\n{body}\n"
