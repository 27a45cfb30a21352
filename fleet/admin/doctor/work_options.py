"""Whether `tallyboard.toml` can be read, and a check to put in it. Nothing here runs one."""

import re
import shlex
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path

from tallyboard.fleet import config
from tallyboard.fleet.admin.doctor.check import Finding, Subject
from tallyboard.fleet.notices import targets
from tallyboard.kernel import Refusal

# A file, what it must hold, and the check that it stands for.
_KNOWN = (
    ("Makefile", r"^test\s*:", "make test"),
    ("Cargo.toml", "", "cargo test"),
    ("go.mod", "", "go test ./..."),
    ("package.json", r'"test"\s*:\s*"(?!echo)', "npm test"),
    ("pyproject.toml", "pytest", "python -m pytest"),
    ("pytest.ini", "", "python -m pytest"),
)


def _recognised(root: Path) -> str | None:
    for name, pattern, check in _KNOWN:
        with suppress(OSError):
            if re.search(pattern, (root / name).read_text(errors="replace"), re.MULTILINE):
                return check
    return None


async def examine(subject: Subject) -> AsyncIterator[Finding]:
    path = subject.place.root / config.FILE
    try:
        loaded = config.load(subject.place.folder, {})
    except Refusal as refusal:
        yield Finding("work", "fail", refusal.for_shell(), f"$EDITOR {shlex.quote(str(path))}")
        return
    if loaded.check:
        yield Finding("work", "ok", f"{config.FILE} has {len(loaded.check)} check(s) for tasks to pass.")
    elif check := _recognised(subject.place.root):
        advice = f'To have tasks pass your tests, put check = "{check}" in {config.FILE}.'
        yield Finding("work", "skip", f"No check is set. {advice}")
    try:
        if names := [target.name for target in targets.configured(loaded)]:
            yield Finding("work", "ok", f"Notices go to {', '.join(names)}. `tallyboard notify` tries them.")
    except Refusal as refusal:
        yield Finding("work", "fail", refusal.for_shell(), subject.command("notify"))
