"""Other people's programs, freshly installed, and run with an empty environment and no network."""

import hashlib
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import platformdirs
import pytest

from tests.support.processes import ROOT

NODE = "nodejs=22"
NPM = (
    "@anthropic-ai/claude-code@2.1.358",
    "@openai/codex@0.177.3",
    "opencode-ai@1.19.5",
    "@google/gemini-cli@0.72.0",
    "@github/copilot@1.0.102",
    "@modelcontextprotocol/conformance@0.2.0-alpha.12",
    "husky@9.1.7",
    "husky8@npm:husky@8.0.3",
)
CONDA = (NODE, "pre-commit")
QUIET = {
    "DO_NOT_TRACK": "1",
    "DISABLE_TELEMETRY": "1",
    "DISABLE_AUTOUPDATER": "1",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "OPENCODE_DISABLE_AUTOUPDATE": "1",
    "OPENCODE_DISABLE_MODELS_FETCH": "1",
    "COPILOT_AUTO_UPDATE": "false",
    "COPILOT_OFFLINE": "true",
    # With any plug-in, OpenCode first waits for npm.
    "npm_config_offline": "true",
}
SETTINGS = {
    ".codex/config.toml": "check_for_update_on_startup = false\n\n[analytics]\nenabled = false\n",
    ".gemini/settings.json": """{
  "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
  "privacy": {"usageStatisticsEnabled": false},
  "security": {"auth": {"selectedType": "gemini-api-key"}}
}""",
}
RUN_S = 240
# Read now: the tests move the user's folders.
CACHE = Path(os.environ.get("TALLYBOARD_INTEROP_CACHE") or platformdirs.user_cache_path("tallyboard-interop"))
TALLYBOARD = str(Path(sys.executable).with_name("tallyboard"))


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("interop"):
            # The first one waits for the downloads.
            item.add_marker(pytest.mark.timeout(1800))


@pytest.fixture(scope="session")
def programs():
    """The folder that has them. Other versions get another."""
    folder = CACHE / hashlib.sha256(repr((CONDA, NPM)).encode()).hexdigest()[:12]
    for tool in ("unshare", "ip", *(() if (folder / "ready").exists() else ("micromamba",))):
        if not shutil.which(tool):
            pytest.fail(f"`make interop` needs Linux, and {tool} on the PATH.", pytrace=False)
    if not (folder / "ready").exists():
        shutil.rmtree(folder, ignore_errors=True)
        conda = [
            "micromamba",
            "create",
            "-qy",
            "-p",
            folder / "conda",
            "--override-channels",
            "-c",
            "conda-forge",
        ]
        subprocess.run([*conda, *CONDA], check=True)
        subprocess.run(
            ["npm", "install", "--prefix", folder, "--no-audit", "--no-fund", *NPM],
            env=os.environ | {"PATH": f"{folder}/conda/bin:{os.environ['PATH']}"},
            check=True,
        )
        (folder / "ready").touch()
    return folder


class Box:
    """A new user with a repository. `tallyboard` is not on their PATH."""

    def __init__(self, programs, folder):
        self.programs, self.home, self.repo = programs, folder / "home", folder / "repo"
        for name, text in SETTINGS.items():
            (self.home / name).parent.mkdir(parents=True)
            (self.home / name).write_text(text)
        (self.home / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.com\n")
        (folder / "tmp").mkdir()
        self.environment = QUIET | {
            "HOME": str(self.home),
            "TALLYBOARD_BACKUPS": "off",
            "PATH": f"{programs}/node_modules/.bin:{programs}/conda/bin:/usr/bin:/bin",
            "TMPDIR": str(folder / "tmp"),
            "TALLYBOARD_SEATS": str(folder / "sockets"),
        }
        self.new_repository(self.repo)

    def new_repository(self, path):
        path.mkdir()
        self.run("git", "init", "-q", cwd=path)
        self.run("git", "commit", "-qm", "Begin", "--allow-empty", cwd=path)
        return path

    def tallyboard(self, *arguments):
        return self.run(TALLYBOARD, *arguments)

    def scene(self, name, *arguments, **options):
        """What needs a server beside the program runs whole in the namespace."""
        return self.run(sys.executable, f"{ROOT}/tests/interop/scenes.py", name, *arguments, **options)

    def run(self, *line, cwd=None, fails=False, **variables):
        """Gives all that it printed."""
        isolated = [shutil.which("unshare"), "--map-root-user", "--net", "/bin/sh", "-c"]
        log = self.home.with_name("printed")
        with log.open("wb") as printed:
            process = subprocess.Popen(
                [*isolated, '"$0" link set lo up && exec "$@"', shutil.which("ip"), *map(str, line)],
                cwd=cwd or self.repo,
                env=self.environment | variables,
                stdin=subprocess.DEVNULL,
                stdout=printed,
                stderr=printed,
                start_new_session=True,
            )
            try:
                status = process.wait(RUN_S)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
        text = log.read_text(errors="replace")
        assert (status != 0) == fails, text
        return text


@pytest.fixture
def box(programs, tmp_path):
    return Box(programs, tmp_path)
