"""The script through which clients and git start Tallyboard: the one file that has this machine's paths."""

import json
import shlex
import sysconfig
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path

from tallyboard.fleet.clients.hooks.dialects import PROJECT_VARIABLES, VERDICTS, gone_warning, verdict
from tallyboard.fleet.clients.hooks.events import EVENTS, HookEvent
from tallyboard.fleet.clients.install import manifest
from tallyboard.fleet.clients.install.config_entry import NAME
from tallyboard.fleet.clients.install.manifest import Manifest, Project, Scope
from tallyboard.fleet.program import PROGRAM

# In the repository's own git config, which all worktrees share and nobody commits.
SETTING = "tallyboard.launch"

_FIND = f"t=$(git config {SETTING} || command -v {NAME})"
_SCRIPT = """\
#!/bin/sh
# Written by `tallyboard install`, from installs.json. Changes made here are lost.
# Usage: tallyboard-launch [--for CLIENT] ARGUMENT...
client= clients= program= board=
if [ "$1" = --for ]; then client=$2; shift 2; fi
case $client in
  # Cursor starts the user's hooks and servers outside the project. For a server the first variable
  # is its workspaceFolder, which in the user's file may be left as written, or mean the home folder.
  cursor) for folder in "$CURSOR_PROJECT_DIR" "$WORKSPACE_FOLDER_PATHS" "${{WORKSPACE_FOLDER_PATHS%%,*}}"; do
      case ${{folder%/}} in "${{HOME%/}}" | "${{HOME%/}}/.cursor") continue ;; /*) ;; *) continue ;; esac
      if cd "$folder" 2>/dev/null; then break; fi
    done ;;
  # Cursor can load Claude Code's hooks too, and has its own from us.
  claude) if [ "$1" = hook ] && [ -n "$CURSOR_PROJECT_DIR" ]; then
      given=$(cat)
      case $given in *'"cursor_version"'*) ;; *) exit 0 ;; esac
      case $given in
        *'"'[Pp]'reToolUse"'*) case $given in
            # One of them is among the tool's arguments.
            *'"tool_name"'*'"tool_name"'*) echo {call} ;;
            *'"tool_name":"Write"'* | *'"tool_name":"Delete"'*) echo {edit} ;;
            *) echo {call} ;;
          esac ;;
        *'"'[Ss]'ubagentStart"'*) echo {helper_start} ;;
      esac
      exit 0
    fi ;;
esac
# A hook starts wherever the agent's shell has gone, which may be a submodule or another project.
case $1:$2 in
{starts}esac
# From git's files, as Tallyboard finds the board: git itself may be missing, or refuse the folder's owner.
common() {{
  CDPATH= link=.git
  cd -P -- "$1/" || return
  [ ! -f .git ] || read -r link <.git
  link=${{link#gitdir: }}
  cd -P -- "${{link%[[:cntrl:]]}}" && [ -f HEAD ] || return
  if [ -f commondir ]; then read -r link <commondir; cd -P -- "$link" || return; fi
  pwd -P
}}
here=$(pwd -P)/
top=$here
while [ -n "$top" ]; do
  top=${{top%/*}}
  if [ -e "$top/.git" ] && found=$(common "$top" 2>/dev/null); then here=git:$found; break; fi
done

case $here in
{projects}esac

case " $clients " in
  *" $client "*) ;;
  *) if [ -n "$client" ]; then
      [ "$1" = mcp ] || exit 0
      for python in {pythons}python3; do
        if command -v "$python" >/dev/null; then exec "$python" -I {idle}; fi
      done
      exit 1
    fi ;;
esac

if [ -n "$board" ]; then export TALLYBOARD_BOARD="${{TALLYBOARD_BOARD:-$board}}"; fi
if [ -x "$program" ]; then start "$@"; fi
if command -v tallyboard >/dev/null; then exec tallyboard "$@"; fi
echo "tallyboard: ${{program:-The command}} is gone. Run 'tallyboard install' here again." >&2
# Few clients show a hook's standard error.
if [ "$1" = hook ]; then
  case "$* $(cat)" in
{warnings}  esac
fi
# A hook or the guard must not stop the work.
[ "$1" != mcp ]
"""
_PROJECT = """\
  {pattern})
    clients={clients} program={program} board={board}
    start() {{ {options}exec {command} "$@"; }} ;;
"""


def path() -> Path:
    return manifest.folder() / "tallyboard-launch"


def idle_path() -> Path:
    return manifest.folder() / "idle-server.py"


def idle_text() -> str:
    return files(__package__).joinpath("empty_server.py").read_text(encoding="utf-8")


def this_command() -> list[str]:
    """The script if there is one, since it goes when the package is removed."""
    for scheme in (sysconfig.get_default_scheme(), sysconfig.get_preferred_scheme("user")):
        script = Path(sysconfig.get_path("scripts", scheme), NAME)
        if script.is_file():
            return [str(script)]
    return [*PROGRAM]


def script(installed: Manifest) -> str:
    # The longest first, so that a project inside another is matched as itself.
    projects = sorted(installed.projects.items(), key=lambda item: (-len(item[0]), item[0]))
    pythons = sorted({str(Path(project.command[0]).with_name("python3")) for _, project in projects})
    return _SCRIPT.format(
        projects="".join(_case(key, project) for key, project in projects),
        pythons="".join(f"{shlex.quote(python)} " for python in pythons),
        warnings="".join(_warning_cases()),
        **{moment: _quoted(answer) for moment, answer in VERDICTS.items()},
        starts="".join(f"  hook:{client}) {_to_project(client)};\n" for client in PROJECT_VARIABLES),
        idle=shlex.quote(str(idle_path())),
    )


def _case(key: str, project: Project) -> str:
    options = shlex.join(project.mcp_options)
    return _PROJECT.format(
        pattern=shlex.quote(f"git:{key}") if project.in_git else shlex.quote(key.rstrip("/") + "/") + "*",
        clients=shlex.quote(" ".join(name for name, scope in project.clients.items() if scope == "user")),
        program=shlex.quote(project.command[0]),
        board=shlex.quote(project.board or ""),
        options=options and f'[ "$1" != mcp ] || set -- "$@" {options}; ',
        command=shlex.join(project.command),
    )


def words(scope: Scope, client: str, *arguments: str) -> list[str]:
    """A program and its arguments, for a client that starts it without a shell."""
    if scope == "user":
        return [str(path()), "--for", client, *arguments]
    # No variable here: some clients expand them in their settings.
    return ["sh", "-c", f'exec "$(git config {SETTING} || echo {NAME})" "$@"', NAME, *arguments]


def hook_line(scope: Scope, client: str, event: HookEvent) -> str:
    """For a shell. It succeeds where Tallyboard is missing, since a failed hook can block every edit."""
    line = _hook_line(scope, client, event)
    if not (answer := verdict(client, event)):
        return line
    # Also in other projects, and where Tallyboard is missing or fails.
    return shlex.join(["sh", "-c", f'a=$({line}); test -n "$a" || a={_quoted(answer)}; printf "%s\\n" "$a"'])


def _quoted(value: object) -> str:
    return shlex.quote(json.dumps(value))


def _to_project(client: str) -> str:
    variable = PROJECT_VARIABLES.get(client)
    return f'test ! -d "${variable}" || cd "${variable}";' if variable else ""


def _hook_line(scope: Scope, client: str, event: HookEvent) -> str:
    arguments, warn = ("hook", client, *event.arguments), _warn(client, event)
    if scope == "user":
        line = f"test ! -x {shlex.quote(str(path()))} || exec {shlex.join(words(scope, client, *arguments))}"
        return f"{line}; {warn}" if warn else line
    line = f'{_to_project(client)}{_FIND}; test ! -x "$t" || exec "$t" {shlex.join(arguments)}'
    # A teammate who has never installed Tallyboard has no setting, and is not warned.
    return shlex.join(["sh", "-c", f'{line}; test -z "$t" || {warn}' if warn else line])


def _warn(client: str, event: HookEvent) -> str | None:
    """The command that tells the person, through their client, that edits go unchecked."""
    if (warning := gone_warning(client, event)) is None:
        return None
    echo = f"echo {_quoted(warning)}"
    # Cursor can load Claude Code's hooks too, and would not understand the answer.
    return f'test -n "$CURSOR_PROJECT_DIR" || {echo}' if client == "claude" else echo


def _warning_cases() -> Iterator[str]:
    """By the hook's arguments, a space, and its input."""
    for client, events in EVENTS.items():
        for event in events:
            if warn := _warn(client, event):
                start = shlex.quote(" ".join(("hook", client, *event.arguments, "")))
                named = "" if event.needs_flag else _quoted(event.name) + "*"
                yield f"    {start}*{named}) {warn} ;;\n"
