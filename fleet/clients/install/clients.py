"""Each client's files, and what goes in them."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from tallyboard.fleet.clients.hooks.events import EVENTS, TIMEOUT_S, opencode_plugin, pi_extension
from tallyboard.fleet.clients.install import file_edits, launcher, skills
from tallyboard.fleet.clients.install.config_entry import NAME, NOTICE, ConfigEntry, WholeFile, is_ours
from tallyboard.fleet.clients.install.json_config import JsonHooks, JsonServer
from tallyboard.fleet.clients.install.manifest import Scope
from tallyboard.fleet.clients.install.toml_config import TomlServer

# The server must see what the hooks see. These are names: no value is written.
SERVER_VARIABLES = (
    *(f"TALLYBOARD_{name}" for name in ("BOARD", "TOKEN", "AGENT", "SEATS", "HOST", "CA_FILE", "SHARE")),
    *("TALLYBOARD_BACKUPS", "TALLYBOARD_SNAPSHOTS"),
    *(f"XDG_{name}_HOME" for name in ("CONFIG", "STATE", "CACHE")),
    *("HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy", "PGPASSWORD", "PGPASSFILE"),
    *(
        f"AWS_{name}"
        for name in ("PROFILE", "ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN", "CA_BUNDLE")
    ),
)
# Codex's own 10 seconds are too few when many agents start at once.
SERVER_START_S = 60
# Gemini CLI's own default, except in `gemini mcp list`, which would allow 5 seconds.
_GEMINI_CALL_MS = 600_000


class Site(NamedTuple):
    """One client in one scope."""

    client: str
    scope: Scope
    # The client's folder, in the home or in the project.
    folder: Path
    root: Path

    def either(self, user: Path, project: str) -> Path:
        return user if self.scope == "user" else self.root / project

    def server(self) -> dict[str, Any]:
        command, *arguments = launcher.words(self.scope, self.client, "mcp")
        return {"command": command, "args": arguments}

    def hooks(
        self, fields: dict[str, Any], *, grouped: bool, key: str = "command"
    ) -> dict[str, list[dict[str, Any]]]:
        listed: dict[str, list[dict[str, Any]]] = {}
        for event in EVENTS[self.client]:
            line = launcher.hook_line(self.scope, self.client, event)
            handler = {"type": "command", key: line} | fields
            matcher = {"matcher": event.matcher} if event.matcher else {}
            listed.setdefault(event.name, []).append(matcher | ({"hooks": [handler]} if grouped else handler))
        return listed

    def shared_skills(self) -> list[ConfigEntry]:
        """In the folder that every client but Claude Code reads."""
        return skills.skill_files(self.either(Path.home() / ".agents/skills", ".agents/skills"))


class Client(NamedTuple):
    name: str
    title: str
    programs: tuple[str, ...]
    home: Callable[[], Path]
    project_folder: str
    # The server's part comes first.
    layout: Callable[[Site], list[ConfigEntry]]
    # What the client leaves to the user, and no installer should do for them.
    advice: str = ""

    def parts(self, scope: Scope, root: Path) -> list[ConfigEntry]:
        folder = self.home() if scope == "user" else root / self.project_folder
        return self.layout(Site(self.name, scope, folder, root))

    def is_detected(self) -> bool:
        return any(map(shutil.which, self.programs)) or os.path.isdir(self.home())


def _claude(site: Site) -> list[ConfigEntry]:
    return [
        JsonServer(
            site.either(_moved("CLAUDE_CONFIG_DIR", "") / ".claude.json", ".mcp.json"),
            "mcpServers",
            {"type": "stdio"} | site.server(),
            strict=True,
        ),
        JsonHooks(
            site.folder / "settings.json", site.hooks({"timeout": TIMEOUT_S}, grouped=True), strict=True
        ),
        *skills.skill_files(site.folder / "skills"),
        skills.markdown_worker(site.folder / "agents"),
    ]


def _codex(site: Site) -> list[ConfigEntry]:
    server = site.server() | {"env_vars": [*SERVER_VARIABLES], "startup_timeout_sec": SERVER_START_S}
    return [
        TomlServer(site.folder / "config.toml", "mcp_servers", server),
        JsonHooks(site.folder / "hooks.json", site.hooks({"timeout": TIMEOUT_S}, grouped=True)),
        *site.shared_skills(),
        skills.toml_worker(site.folder / "agents"),
    ]


def _opencode(site: Site) -> list[ConfigEntry]:
    plain = site.either(site.folder / "opencode.json", "opencode.json")
    plugin = opencode_plugin(launcher.words(site.scope, site.client, "hook", site.client))
    return [
        JsonServer(
            _opencode_config(plain),
            "mcp",
            {"type": "local", "command": launcher.words(site.scope, site.client, "mcp")},
        ),
        WholeFile(site.folder / f"plugins/{NAME}.js", f"// {NOTICE}\n{plugin}"),
        *site.shared_skills(),
        skills.markdown_worker(site.folder / "agents", mode="subagent"),
    ]


def _opencode_config(plain: Path) -> Path:
    """It reads both spellings. Ours stays in the one that has it, whichever appears later."""
    present = [path for path in (plain.with_suffix(".jsonc"), plain) if os.path.exists(path)]
    return next((path for path in present if is_ours(file_edits.peek(path))), [*present, plain][0])


def _cursor(site: Site) -> list[ConfigEntry]:
    project = {"env": {"CURSOR_PROJECT_DIR": "${workspaceFolder}"}} if site.scope == "user" else {}
    return [
        JsonServer(site.folder / "mcp.json", "mcpServers", {"type": "stdio"} | site.server() | project),
        JsonHooks(site.folder / "hooks.json", site.hooks({"timeout": TIMEOUT_S}, grouped=False), version=1),
        *site.shared_skills(),
        skills.markdown_worker(site.folder / "agents"),
    ]


def _gemini(site: Site) -> list[ConfigEntry]:
    settings = site.folder / "settings.json"
    # It withholds a variable whose name has TOKEN in it, unless the entry asks.
    token = {"env": {"TALLYBOARD_TOKEN": "${TALLYBOARD_TOKEN:-}"}}
    return [
        JsonServer(settings, "mcpServers", site.server() | token | {"timeout": _GEMINI_CALL_MS}),
        JsonHooks(settings, site.hooks({"name": NAME, "timeout": TIMEOUT_S * 1000}, grouped=True)),
        *site.shared_skills(),
        skills.markdown_worker(site.folder / "agents"),
    ]


def _copilot(site: Site) -> list[ConfigEntry]:
    hooks = site.hooks({"timeoutSec": TIMEOUT_S}, grouped=False, key="bash")
    return [
        JsonServer(
            site.either(site.folder / "mcp-config.json", ".github/mcp.json"),
            "mcpServers",
            {"type": "stdio"} | site.server() | {"tools": ["*"]},
        ),
        JsonHooks(site.folder / f"hooks/{NAME}.json", hooks, version=1),
        *site.shared_skills(),
        skills.markdown_worker(site.folder / "agents", ".agent.md"),
    ]


def _pi(site: Site) -> list[ConfigEntry]:
    hook, server = (launcher.words(site.scope, "pi", *words) for words in (("hook", "pi"), ("mcp",)))
    return [
        WholeFile(site.folder / f"extensions/{NAME}.js", f"// {NOTICE}\n{pi_extension(hook, server)}"),
        *site.shared_skills(),
    ]


def _moved(variable: str, in_home: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / in_home).absolute()


CLIENTS = {
    client.name: client
    for client in (
        Client(
            "claude",
            "Claude Code",
            ("claude",),
            lambda: _moved("CLAUDE_CONFIG_DIR", ".claude"),
            ".claude",
            _claude,
        ),
        Client(
            "codex",
            "Codex",
            ("codex",),
            lambda: _moved("CODEX_HOME", ".codex"),
            ".codex",
            _codex,
            "Codex skips new hooks until you trust them: type /hooks in it, once. In the user scope its "
            "sandbox may write this board's folder, from any project.",
        ),
        Client(
            "opencode",
            "OpenCode",
            ("opencode",),
            lambda: _moved("XDG_CONFIG_HOME", ".config") / "opencode",
            ".opencode",
            _opencode,
        ),
        Client(
            "cursor",
            "Cursor",
            ("cursor", "cursor-agent"),
            lambda: Path.home() / ".cursor",
            ".cursor",
            _cursor,
        ),
        Client(
            "gemini",
            "Gemini CLI",
            ("gemini",),
            lambda: _moved("GEMINI_CLI_HOME", "") / ".gemini",
            ".gemini",
            _gemini,
            "Gemini CLI starts servers only in a folder that you trust.",
        ),
        Client(
            "copilot",
            "Copilot CLI",
            ("copilot",),
            lambda: _moved("COPILOT_HOME", ".copilot"),
            ".github",
            _copilot,
        ),
        Client("pi", "Pi", ("pi",), lambda: _moved("PI_CODING_AGENT_DIR", ".pi/agent"), ".pi", _pi),
    )
}
