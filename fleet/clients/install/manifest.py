"""What is installed for which project. It is kept with the user: a repository cannot enrol itself."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from tallyboard.board.user_state import files, folders
from tallyboard.board.workspace.locate import Place
from tallyboard.fleet.clients.install.config_entry import UndoInfo
from tallyboard.kernel import Refusal

Scope = Literal["user", "project"]


class Project(BaseModel):
    # What starts Tallyboard: absolute, so that it needs no PATH.
    command: list[str]
    in_git: bool
    clients: dict[str, Scope] = {}
    # Where the board is, unless in its default place. Never with a password or token.
    board: str | None = None
    mcp_options: list[str] = []
    # The folder of the git hook that runs the guard.
    guard: str | None = None


class Manifest(BaseModel):
    # By git's common directory; outside git, by the folder that has the board.
    projects: dict[str, Project] = {}
    # By file. The alias is its name in installs.json.
    undo: dict[str, UndoInfo] = Field(default={}, alias="memos")
    made_folders: list[str] = []

    @classmethod
    def read(cls) -> "Manifest":
        try:
            return cls.model_validate_json(path().read_bytes())
        except FileNotFoundError:
            return cls()
        except ValidationError:
            raise Refusal(
                "invalid",
                f"{path()} is damaged. Delete it, then run `tallyboard install` in each project that had it.",
            ) from None


def key(place: Place) -> str:
    return str(place.checkout.common_dir if place.checkout else place.root)


def folder() -> Path:
    # A dry run and an inspection leave no trace.
    return folders.config(make=False).absolute()


def path() -> Path:
    return folder() / "installs.json"


@contextmanager
def locked() -> Iterator[None]:
    """Installs in different projects share the manifest and the user's files."""
    # The folder above, since ours goes when it is empty.
    folder().parent.mkdir(parents=True, exist_ok=True)
    with files.open_folder(folder().parent) as descriptor:
        # A network file system may have no such lock. Each write still checks that its file is unchanged.
        with suppress(OSError):
            files.lock(descriptor)
        try:
            folders.config()
            yield
        finally:
            with suppress(OSError):
                folder().rmdir()
