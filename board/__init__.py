"""The assembled product and its Python API. Plug-ins that add tools use `tallyboard.board.plugin`."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING

if sys.platform == "win32":
    raise ImportError("Tallyboard does not run on Windows itself. Use it in WSL.")

__all__ = ["Board", "Claim", "NewTask", "Refusal", "Result", "SyncBoard"]

if TYPE_CHECKING:
    from tallyboard.board.api import Board, NewTask
    from tallyboard.board.sync_api import SyncBoard
    from tallyboard.board.worker.claim import Claim, Result
    from tallyboard.kernel import Refusal
else:
    # On first use, so that a hook can import a small module of this package without the whole API.
    _MODULES = {
        "Board": "board.api",
        "NewTask": "board.api",
        "Refusal": "kernel",
        "SyncBoard": "board.sync_api",
        "Claim": "board.worker.claim",
        "Result": "board.worker.claim",
    }

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"tallyboard.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
