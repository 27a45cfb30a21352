"""The models in the user's state folder, each under the hash by which a board names it."""

from __future__ import annotations

import hashlib
import shutil
import threading
from contextlib import suppress
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from tallyboard.board.user_state import files, folders
from tallyboard.kernel import Refusal, quote
from tallyboard.projections.search import fusion, vectors

if TYPE_CHECKING:
    from tallyboard.board.semantic.encoder import Encoder

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
# Fixed, so that every machine of a shared board gets the same model.
_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
_WEIGHTS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_VOCABULARY = "tokenizer.json"
_KEPT = ("model.onnx", _VOCABULARY)
_PACKAGES = ("huggingface_hub", "numpy", "onnxruntime", "tokenizers")
# A model must find the second like the first, and the third unlike it.
_PROBE = ("The server is out of disk space", "No storage is left on the host", "She plays the violin")

_LOADING = threading.Lock()


def require_packages() -> None:
    if not all(map(find_spec, _PACKAGES)):
        raise Refusal(
            "unavailable", "Search by meaning needs the extra `semantic`: install `tallyboard[semantic]`."
        )


def obtain(in_use: str) -> str:
    """The hash of the model that the board has already, or else of the default one. Fetches it if need be."""
    with suppress(Refusal):
        if in_use and load(in_use):
            return in_use
    model = keep(download())
    if in_use not in ("", model):
        # A change would cost the board its vectors, and its other machines their search by meaning.
        raise Refusal(
            "conflict",
            f"This board's model is not {REPOSITORY}, and this machine lacks it. Name its folder, or run "
            "`tallyboard semantic off` first to change the model.",
        )
    return model


def download() -> Path:
    """The only place that goes to the network. Gives the model's folder in the hub's cache."""
    from huggingface_hub import hf_hub_download

    try:
        hf_hub_download(REPOSITORY, _WEIGHTS[0], revision=_REVISION)
        return Path(hf_hub_download(REPOSITORY, _VOCABULARY, revision=_REVISION)).parent
    except Exception as error:
        raise Refusal(
            "unavailable",
            f"Cannot fetch {REPOSITORY} from Hugging Face ({quote(str(error), 200)}). Try again, or name a "
            f"folder that has its {_WEIGHTS[0]} and {_VOCABULARY}.",
        ) from None


def keep(source: Path) -> str:
    """Try the model in a folder, and copy it. Gives its hash."""
    weights = next((source / name for name in _WEIGHTS if (source / name).is_file()), None)
    if weights is None or not (source / _VOCABULARY).is_file():
        raise Refusal(
            "not_found", f"{source} holds no model. It needs {_VOCABULARY} and one of {', '.join(_WEIGHTS)}."
        )
    paths = (weights, source / _VOCABULARY)
    _try(*paths)
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    model = digest.hexdigest()[:16]
    _folder(model).mkdir(mode=0o700, parents=True, exist_ok=True)
    for path, name in zip(paths, _KEPT, strict=True):
        with path.open("rb") as file, files.atomic_write(_folder(model) / name) as copy:
            shutil.copyfileobj(file, copy)
    return model


def load(model: str) -> Encoder:
    """Once in a process."""
    with _LOADING:
        return _loaded(model)


@lru_cache(1)
def _loaded(model: str) -> Encoder:
    require_packages()
    try:
        from tallyboard.board.semantic.encoder import Encoder

        return Encoder(*(_folder(model) / name for name in _KEPT))
    # The runtime's errors share no other base.
    except Exception:
        raise Refusal(
            "unavailable",
            "The model for search by meaning is missing or damaged on this machine. "
            "The operator restores it with `tallyboard semantic on`.",
        ) from None


def _folder(model: str) -> Path:
    return folders.state() / "models" / model


def _try(weights: Path, vocabulary: Path) -> None:
    from tallyboard.board.semantic.encoder import Encoder

    try:
        first, like, unlike = map(Encoder(weights, vocabulary).encode, _PROBE)
    except Exception as error:
        raise Refusal(
            "invalid", f"Cannot run {weights} with {vocabulary} ({quote(str(error), 200)}). Fetch them again."
        ) from None
    if first.shape != (vectors.DIMENSIONS,) or not first @ unlike < fusion.ALIKE < first @ like:
        raise Refusal(
            "invalid",
            f"{weights} does not suit this search, which needs {vectors.DIMENSIONS} dimensions and a cosine "
            f"under {fusion.ALIKE} for unrelated texts. Use one like {REPOSITORY}.",
        )
