import multiprocessing
from contextlib import ExitStack

import pytest

from tests.support.processes import ROOT


@pytest.fixture
def fork(monkeypatch):
    """`fork(function, *arguments)` runs a coroutine in a real process, and gives that and a pipe to it.

    They are forked from a server that has done the imports and opened no board.
    """
    monkeypatch.setenv("PYTHONPATH", ROOT)
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["pytest", "tests.crashes.children"])
    from tests.crashes import children

    with ExitStack() as stack:

        def start(function, *arguments):
            ours, theirs = context.Pipe()
            child = children.Child(context, ours, theirs, function, arguments)
            stack.callback(child.end)
            return child

        yield start
