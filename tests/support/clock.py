"""Clocks that a test moves by hand."""

import os

START_MS = 1_800_000_000_000


class ManualClock:
    def __init__(self):
        self.now_ms = START_MS

    def __call__(self):
        return self.now_ms

    def advance(self, seconds):
        self.now_ms += round(seconds * 1000)


class FileClock:
    """One clock for several processes."""

    def __init__(self, path):
        self.path = str(path)
        if not os.path.exists(self.path):
            self._set(START_MS)

    def __call__(self):
        with open(self.path) as file:
            return int(file.read())

    def advance(self, seconds):
        self._set(self() + round(seconds * 1000))

    def _set(self, now_ms):
        with open(f"{self.path}.new", "w") as file:
            file.write(str(now_ms))
        os.replace(f"{self.path}.new", self.path)
