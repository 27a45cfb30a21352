"""A user's home and git repositories, far from the real ones."""

import os
import shutil
import subprocess
from pathlib import Path

CLIENT_VARIABLES = (
    "CLAUDE_CONFIG_DIR",
    "CODEX_HOME",
    "GEMINI_CLI_HOME",
    "COPILOT_HOME",
    "PI_CODING_AGENT_DIR",
    "CURSOR_PROJECT_DIR",
    "WORKSPACE_FOLDER_PATHS",
)


def move_home(monkeypatch, home):
    """Neither `tallyboard` nor any client is on its PATH."""
    programs = home.with_name("programs")
    for folder in (home, programs):
        folder.mkdir()
    for name in ("git", "sh", "bash", "env", "dirname", "basename", "ln", "cat"):
        (programs / name).symlink_to(shutil.which(name))
    for name in [
        *CLIENT_VARIABLES,
        "TALLYBOARD_GUARD",
        *(name for name in os.environ if name.startswith("GIT_")),
    ]:
        monkeypatch.delenv(name, raising=False)
    for name, value in {
        "HOME": home,
        "PATH": programs,
        "XDG_CONFIG_HOME": home / ".config",
        "GIT_CONFIG_NOSYSTEM": 1,
        "TALLYBOARD_DETECT": "off",
    }.items():
        monkeypatch.setenv(name, str(value))
    return home


def git(*arguments, check=True, cwd=None, **variables):
    line = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *map(str, arguments)]
    done = subprocess.run(line, cwd=cwd, env=os.environ | variables, capture_output=True, errors="replace")
    assert not check or done.returncode == 0, done.stderr
    return done


def repository(path):
    git("init", "-q", "-b", "main", "--template=", path)
    git("commit", "-q", "--allow-empty", "-m", "Begin", cwd=path)
    return path


def put(path, text, mode=None):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    if mode is not None:
        path.chmod(mode)
    return path


def snapshot(*folders):
    """Every folder, link and file, with its mode and bytes. The board is left out."""
    return {
        path: (
            path.lstat().st_mode,
            os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes(),
        )
        for folder in folders
        for path in folder.rglob("*")
        if "/.git/tallyboard" not in str(path)
    }
