"""Which name a conversation gets. It is noted by the sockets, so that it outlasts the server."""

import re

from tallyboard.fleet.clients import processes
from tallyboard.fleet.clients.hooks import delivery_state, socket_client
from tallyboard.fleet.clients.hooks.dialects import Request
from tallyboard.kernel import limits

_HELPER = "helper"
_DIGITS = 6


def is_made_from(chosen: str, name: str) -> bool:
    """Whether this is the name of a later conversation, in a client whose first has the chosen one."""
    return re.fullmatch(f"{re.escape(_stem(chosen))}-[0-9a-f]{{{_DIGITS}}}", name) is not None


def _stem(chosen: str) -> str:
    return chosen[: limits.NAME_CHARS - _DIGITS - 1]


def _derived(chosen: str, conversation: str) -> str:
    return f"{_stem(chosen)}-{socket_client.short_hash(conversation)[:_DIGITS]}"


class Naming:
    """`client` is the key of the client's process."""

    def __init__(self, client: str) -> None:
        self._client = client
        # The name of the first conversation, and whether the person chose it, by a variable or a grant.
        self.first, self.is_chosen = "", False
        # Without one, calls reach the board some other way, and nothing tells their conversations apart.
        self.has_socket = True

    def saved(self, conversation: str) -> str:
        return str(delivery_state.read("conversation", conversation).get("name", "")) if conversation else ""

    def resumes(self, request: Request) -> bool:
        """Whether it goes on under the name that it had, which its claims and mail are under."""
        noted = delivery_state.read("conversation", request.conversation) if request.conversation else {}
        name = noted.get("name")
        if not name or (
            self.is_chosen and not (is_made_from(self.first, name) or is_made_from(_HELPER, name))
        ):
            return False
        # Two terminals may resume one conversation. Cursor's processes are all one application.
        is_here = noted["client"] == self._client or request.client == "cursor"
        return is_here or not processes.is_running(noted["client"])

    def of_conversation(self, request: Request) -> str:
        conversation = request.conversation
        names = [self.saved(conversation), self.first] if self.resumes(request) else [self.first]
        if not conversation or (self.is_chosen and not self.has_socket):
            return names[0]
        for name in names:
            with delivery_state.editing("name", self._client, name) as noted:
                is_free = noted.setdefault("conversation", conversation) == conversation
            if is_free or request.replaces:
                return self.hand_over(name, conversation)
        return self.hand_over(_derived(self.first if self.is_chosen else "agent", conversation), conversation)

    def of_helper(self, helper: str) -> str:
        return self._save(helper, _derived(_HELPER, helper))

    def hand_over(self, name: str, conversation: str) -> str:
        with delivery_state.editing("name", self._client, name) as noted:
            noted["conversation"] = conversation
        return self._save(conversation, name)

    def _save(self, conversation: str, name: str) -> str:
        with delivery_state.editing("conversation", conversation) as noted:
            noted |= {"name": name, "client": self._client}
        return name
