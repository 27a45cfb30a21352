from tests.support.cli import bare_cli, cli, clock, present, url, world  # noqa: F401
