"""Ask a chat server for one label, and read every label's probability from its reply."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

from ...data.dialogue import LabelSet
from ...data.emotions import synonyms
from ...data.text import clean_label
from ...knowledge.request import Fields, Request, Token

FIELD = "emotion"
VALUE = re.compile(rf'"{FIELD}"\s*:\s*"'.encode())
FLOOR = 1e-9


def schema_for(labels: LabelSet) -> str:
    properties = {FIELD: {"type": "string", "enum": labels}}
    form = {"properties": properties, "required": [FIELD], "additionalProperties": False}
    return json.dumps({"type": "object"} | form)


@dataclass(frozen=True)
class Choice(Request):
    labels: LabelSet = ()

    def parse(self, reply: str, tokens: Sequence[Token] = ()) -> Fields:
        """A server that ignores the schema may give the bare label, or put thoughts first."""
        reply = reply.rpartition("</think>")[2]
        if values := re.findall(rf'"{FIELD}"\s*:\s*("(?:[^"\\]|\\.)*")', reply):
            reply = json.loads(values[-1])
        label = synonyms(self.labels).get(clean_label(reply.strip(' \n"*`')))
        if not label:
            raise ValueError("not one of the labels")
        return {"label": label, "probabilities": label_probabilities(tokens, self.labels)}


def label_probabilities(tokens: Sequence[Token], labels: LabelSet) -> list[float] | None:
    """Follow the reply through its label. Each other token there counts for the labels it begins.

    A label that no listed token begins gets half of what the least likely one has. None if the
    tokens do not show a label.
    """
    text = b"".join(token.text for token in tokens)
    if not (starts := [match.end() for match in VALUE.finditer(text)]):
        return None
    start, end, reach = starts[-1], 0, 1.0
    spelt = {
        label: (text[:start] + json.dumps(label, ensure_ascii=False)[1:].encode()).lower()
        for label in labels
    }
    found, possible = dict.fromkeys(labels, 0.0), list(labels)

    def begun_by(piece: bytes, place: int) -> list[str]:
        piece = piece.lower()
        if place + len(piece) <= start:
            return []
        return [x for x in possible if piece.startswith(spelt[x][place : place + len(piece)])]

    for token in tokens:
        place, end = end, end + len(token.text)
        if end <= start:
            continue
        for piece, probability in token.others.items():
            for label in (begun := begun_by(piece, place) if piece != token.text else []):
                found[label] += reach * probability / len(begun)
        if not (remaining := begun_by(token.text, place)):
            return None
        for label in set(possible) - set(remaining):
            found[label] = found[label] or reach * min(token.others.values()) / 2
        possible, reach = remaining, reach * token.probability
        if len(possible) == 1:
            found[possible[0]] += reach
            return [max(share, FLOOR) for share in found.values()]
    return None
