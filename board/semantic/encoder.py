"""From text to vectors, with a sentence model in ONNX."""

import os
from pathlib import Path

# Its official builds report each use to their maker. This is read as it loads.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from tokenizers import Tokenizer, Truncation

Vector = NDArray[np.float32]

_MOST_TOKENS = 256
# The vocabulary spells a made-up word with more and shorter pieces than a real one.
_CHARS_PER_PIECE = 3.3


class Encoder:
    def __init__(self, weights: Path, vocabulary: Path) -> None:
        tokenizer = Tokenizer.from_file(vocabulary)
        tokenizer.padding, tokenizer.truncation = None, Truncation(max_length=_MOST_TOKENS)
        self._tokenizer = tokenizer.compile()
        options = onnxruntime.SessionOptions()
        # The machine's cores are for the agents.
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
        self._inputs = [one.name for one in self._session.get_inputs()]

    def encode(self, text: str) -> Vector:
        """Of length 1. One text at a time, since in a quantised model those of a batch affect each other."""
        ids = np.array([self._tokenizer.encode(text).ids], np.int64)
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        mean = self._session.run(None, {name: given[name] for name in self._inputs})[0][0].mean(axis=0)
        vector: Vector = (mean / np.linalg.norm(mean)).astype(np.float32)
        return vector

    def knows(self, word: str) -> bool:
        pieces = len(self._tokenizer.encode(word, add_special_tokens=False).ids)
        return word.isascii() and (pieces == 1 or len(word) >= pieces * _CHARS_PER_PIECE)
