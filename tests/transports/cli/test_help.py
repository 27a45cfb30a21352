import pkgutil
from importlib import import_module

from click.testing import CliRunner

from tallyboard.transports import cli as package
from tallyboard.transports.cli import MODULES, SECTIONS, tallyboard


def test_each_command_is_under_one_heading():
    assert sorted(" ".join(SECTIONS.values()).split()) == sorted(tallyboard.commands)


def test_help_shows_a_few_daily_commands_first():
    shown = CliRunner().invoke(tallyboard, ["--help"]).output
    heading, *lines = shown.split("\n\n")[4].splitlines()
    names = [line.split()[0] for line in lines if not line.startswith("   ")]
    assert heading == "Daily commands:"
    assert names[0] == "install"
    assert len(names) < 10


def test_each_command_is_listed_under_the_module_that_declares_it():
    modules = (
        import_module(f"{package.__name__}.{found.name}") for found in pkgutil.iter_modules(package.__path__)
    )
    declared = {
        module.__name__.rpartition(".")[2]: {command.name for command in module.COMMANDS}
        for module in modules
        if hasattr(module, "COMMANDS")
    }
    assert declared == {module: set(names.split()) for module, names in MODULES.items()}
