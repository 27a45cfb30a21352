"""The assembled product and its Python API. Plug-ins that add tools use `tallyboard.board.plugin`."""

from tallyboard.board.api import Board
from tallyboard.board.protocol.replies import NewTask
from tallyboard.kernel import Refusal

__all__ = ["Board", "NewTask", "Refusal"]
