"""`clocked_cli`, whose `say` fails in every way that Python reports, each time with the caller's text."""

import asyncio
import logging
import runpy
import threading
import warnings

from tallyboard.board.dispatch.dispatcher import Dispatcher

_answer = Dispatcher._answer


def _raise(text):
    raise ValueError(text)


class _Doomed(str):
    def __del__(self):
        _raise(str(self))


async def _faulty(self, session, operation, given):
    if operation.name != "say":
        return await _answer(self, session, operation, given)
    text = given["body"]
    if text == "hang":
        await asyncio.to_thread(threading.Event().wait)
    warnings.warn(text, stacklevel=1)
    logging.getLogger("some.library").warning(f"cannot parse {text}")
    asyncio.get_running_loop().call_soon(_raise, text)
    _Doomed(text)
    thread = threading.Thread(target=_raise, args=[text], name=text)
    thread.start()
    thread.join()
    raise KeyError(text) from OSError(text)


Dispatcher._answer = _faulty
runpy.run_module("tests.support.clocked_cli")
