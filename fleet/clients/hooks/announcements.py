"""MCP does not say which conversation makes a call. The hook before the call does, and is matched to it."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tallyboard.fleet.clients.hooks import dialects
from tallyboard.fleet.clients.hooks.conversations import Actor
from tallyboard.fleet.clients.hooks.dialects import Request

_REMEMBERED = 256


@dataclass(eq=False)
class _Announced:
    request: Request
    # What the call may have in `agent`: a plug-in fills in the name that it is told.
    names: tuple[str, ...]
    # More than one once a call has come that may have been this one or another's.
    actors: list[Actor]


class Announcements:
    def __init__(self) -> None:
        self._waiting: deque[_Announced] = deque(maxlen=_REMEMBERED)

    def add(self, actor: Actor, request: Request, told: str) -> None:
        self._waiting.append(_Announced(request, (request.called_as, told or request.called_as), [actor]))

    def take(self, tool: str, arguments: Mapping[str, Any], name: str, call_id: object) -> list[Actor]:
        """Who may have made this call. Order proves nothing: a call may wait for the person's approval."""
        if call_id:
            found = [one for one in self._waiting if one.request.call_id == call_id]
        else:
            found = [one for one in self._waiting if one.request.tool == tool and name in one.names]
            # A client may add or drop an argument after its hook.
            digest = dialects.digest(arguments)
            found = [one for one in found if one.request.digest == digest] or found
        actors = list(dict.fromkeys(actor for one in found for actor in one.actors))
        for one in found:
            one.actors = actors
        if found:
            self._waiting.remove(found[0])
        return actors

    def withdraw(self, actor: Actor, request: Request) -> None:
        """A call that the person denied never comes."""
        for one in list(self._waiting):
            is_over = request.moment == "tool" and request.call_id and one.request.call_id == request.call_id
            if is_over or (request.moment in ("stop", "helper_stop") and one.actors == [actor]):
                self._waiting.remove(one)
            elif request.moment in ("stop", "helper_stop"):
                one.actors = [other for other in one.actors if other is not actor]
