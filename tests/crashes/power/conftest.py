import os
import shutil

import pytest


@pytest.fixture
def root(tmp_path, monkeypatch):
    """The folder that loses power, with the user's own folders in it."""
    if shutil.which("strace") is None:
        (pytest.fail if os.environ.get("TALLYBOARD_TEST_NO_SKIP") else pytest.skip)("strace is not installed")
    (root := tmp_path.resolve() / "disk").mkdir()
    for name in ("CONFIG", "STATE", "CACHE"):
        monkeypatch.setenv(f"XDG_{name}_HOME", str(root / name.lower()))
    monkeypatch.setenv("TALLYBOARD_SHARE", "off")
    return root


@pytest.fixture
def said(tmp_path):
    (said := tmp_path.resolve() / "said").touch()
    return said
