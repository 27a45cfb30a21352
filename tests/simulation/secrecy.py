"""Marker words: each text, task id and entry name has its own, and every reply is searched for them.

Who may see a word is noted when it is made up, from what its author meant, not what the board recorded.
"""

import json
import re
from collections import defaultdict
from dataclasses import dataclass, field

from tests.simulation.checks import Check, require
from tests.simulation.model import covers

WORD = re.compile(r"zq[0-9]+x")


def words_in(value):
    return set(WORD.findall(value if isinstance(value, str) else json.dumps(value)))


@dataclass
class Secret:
    topic: str | None
    readers: set | None
    is_name: bool
    # The events whose text holds it.
    seqs: set = field(default_factory=set)
    # Of mail that asked or answered a question: the topics of the tasks that hand it on.
    handed_on: set = field(default_factory=set)


class Secrecy:
    def __init__(self, model):
        self._model = model
        self._secrets = {}
        self._ever_granted = defaultdict(set)
        self._imported = defaultdict(set)
        self.sightings = 0

    def word(self, topic=None, readers=None, is_name=False):
        word = f"zq{len(self._secrets)}x"
        self._secrets[word] = Secret(topic, readers, is_name)
        return word

    def stored(self, seq, text):
        for word in words_in(text):
            self._secrets[word].seqs.add(seq)

    def granted(self, agent, topics):
        self._ever_granted[agent].update(topics)

    def imported(self, agent, arguments):
        """The receipt of an import repeats each name in it that its caller could not see."""
        self._imported[agent].update(word for word in words_in(arguments) if self._secrets[word].is_name)

    def mailed(self, arguments, readers):
        for word in words_in(arguments):
            self._secrets[word].readers = readers

    def answered(self, event):
        for seq in (event.data.get(name) for name in ("message", "reply_to") if name in event.data):
            for word in words_in(self._model.events[seq - 1].text.get("body", "")):
                self._secrets[word].handed_on.add(event.topic)

    def set_aside(self, event):
        """A task whose import could not find a dependency repeats the name that its plan gave for it."""
        for word in words_in(event.text or {}):
            if self._secrets[word].is_name:
                self._secrets[word].handed_on.add(event.topic)

    def is_erased(self, word):
        secret = self._secrets[word]
        return bool(secret.seqs) and not secret.is_name and secret.seqs <= self._model.erased

    def inspect(self, viewer, arguments, reply):
        """A reply may repeat what its caller typed."""
        typed = words_in(arguments)
        if "receipt.issued" in json.dumps(reply):
            typed |= self._imported[viewer.name]
        for word in sorted(words_in(reply) - typed):
            self.sightings += 1
            secret = self._secrets[word]
            require(self._may_see(viewer, secret), Check.GRANT, viewer, "saw", word, secret, "in", reply)
            require(not self.is_erased(word), Check.ERASURE, word, "is in", reply)
        if "audit" not in viewer.rights:
            self._look_for_bcc(viewer, reply)

    def _may_see(self, viewer, secret):
        if "audit" in viewer.rights or any(map(viewer.sees, secret.handed_on)):
            return True
        if not viewer.rights or (secret.readers is not None and viewer.name not in secret.readers):
            return False
        # A narrower grant does not take back the names in an agent's own mail and receipts.
        knew = secret.is_name and covers(self._ever_granted[viewer.name], secret.topic)
        return secret.topic is None or viewer.sees(secret.topic) or knew

    def _look_for_bcc(self, viewer, part):
        """Agents' names are public, so a Bcc shows as a name in the same record as the message's id."""
        if isinstance(part, dict):
            data = part.get("data")
            message = self._model.messages.get(str((data if isinstance(data, dict) else part).get("id")))
            if message and viewer.name != message.author:
                require(viewer.name in message.readers, Check.GRANT, viewer, "learnt of", part)
                shown = json.dumps(part)
                for name in sorted(message.blind - {viewer.name, message.author}):
                    require(f'"{name}"' not in shown, Check.GRANT, viewer, "saw the Bcc to", name, "in", part)
            part = list(part.values())
        for inner in part if isinstance(part, list) else ():
            if isinstance(inner, dict | list):
                self._look_for_bcc(viewer, inner)
