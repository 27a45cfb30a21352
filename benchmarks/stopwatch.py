"""Timing blocks of code."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class Stopwatch:
    def __init__(self) -> None:
        self.took_ms: list[float] = []

    @contextmanager
    def lap(self) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self.took_ms.append((time.perf_counter() - began) * 1000)
