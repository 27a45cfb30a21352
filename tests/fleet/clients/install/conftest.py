import pytest

from tests.support.projects import move_home, repository


@pytest.fixture
def home(tmp_path, monkeypatch):
    # A name that needs quoting in JSON, TOML and a shell.
    return move_home(monkeypatch, tmp_path / 'Zoë\'s "home"')


@pytest.fixture
def repo(home, tmp_path, monkeypatch):
    monkeypatch.chdir(repository(tmp_path / "my [app] $x"))
    return tmp_path / "my [app] $x"


@pytest.fixture
def cli(repo, bare_cli):
    """In a repository with no board."""
    return bare_cli
