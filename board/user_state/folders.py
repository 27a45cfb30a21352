"""The user's own folders, for what must not live with the board. Each is made on need, owner-only."""

import errno
import os
from collections.abc import Callable
from pathlib import Path

import platformdirs

_NAME = "tallyboard"


def _named(variable: str, default: Callable[[str], Path]) -> Path:
    # The variable counts on macOS too, so that one setting moves the folder on any system.
    try:
        return Path(os.environ[variable], _NAME) if os.environ.get(variable) else default(_NAME)
    except RuntimeError:
        raise OSError(errno.ENOENT, f"there is no home folder, and {variable} is not set", "~") from None


def _made(variable: str, default: Callable[[str], Path]) -> Path:
    folder = _named(variable, default)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def config(*, make: bool = True) -> Path:
    return (_made if make else _named)("XDG_CONFIG_HOME", platformdirs.user_config_path)


def state() -> Path:
    return _made("XDG_STATE_HOME", platformdirs.user_state_path)


def cache() -> Path:
    return _made("XDG_CACHE_HOME", platformdirs.user_cache_path)
