"""Tables on a terminal, which unlike a pipe has a width."""

import click
import pytest
from click.testing import _NamedTextIOWrapper
from rich.cells import cell_len

TITLE = "Write the authentication middleware and wire it into every route"


@pytest.fixture
def on_terminal(cli, monkeypatch):
    tasks = [
        {"id": "auth-middleware", "title": TITLE, "topic": "backend.auth", "labels": ["python", "security"]},
        {
            "id": "login",
            "title": "修改用户权限配置" * 6,
            "assignee": "claude-ui",
            "after": ["auth-middleware"],
        },
    ]
    cli.call("add_tasks", tasks=tasks)
    cli.call("claim_task", "codex-backend")
    monkeypatch.setattr(_NamedTextIOWrapper, "isatty", lambda self: True, raising=False)

    def run(columns, *words, **env):
        return cli(*words, env={"COLUMNS": str(columns), "TERM": "xterm", "NO_COLOR": None} | env)

    return run


def test_at_80_columns_the_title_stays_and_details_move_under_their_row(on_terminal):
    assert on_terminal(80, "task", "list", NO_COLOR="1").splitlines() == [
        "ID               STATE    PRI  TOPIC         TITLE",
        "auth-middleware  claimed  2    backend.auth  Write the authentication middleware",
        "                                             and wire it into every route",
        "    holder: codex-backend  left: 30m  labels: python, security",
        "login            blocked  2    general       修改用户权限配置修改用户权限配置修",
        "                                             改用户权限配置修改用户权限配置修改",
        "                                             用户权限配置修改用户权限配置",
        "    assignee: claude-ui  why: after auth-middleware (claimed)",
    ]


@pytest.mark.parametrize("columns", [30, 60, 120, 400])
def test_at_any_width_nothing_overflows_or_is_left_out(on_terminal, columns):
    table = click.unstyle(on_terminal(columns, "task", "list"))
    assert max(map(cell_len, table.splitlines())) <= columns
    assert {*TITLE.split(), "auth-middleware", "codex-backend", "claude-ui", "security"} <= set(table.split())
    assert table.count("权") == 6
