"""One question to an LLM, and what counts as an answer to it."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError

from ..core.errors import UserError
from ..core.storage import digest

NOTHING = "none"
NON_ANSWERS = {"unknown", "no prediction", "n/a", NOTHING, "null"}


def says_something(text: str) -> bool:
    return bool(re.search(r"[^\W\d_]", text)) and text.strip(" .\n").lower() not in NON_ANSWERS


def _substantial(text: str) -> str:
    if not says_something(text):
        raise ValueError("says nothing")
    return text.strip()


def _phrase(text: str) -> str:
    """To a question with a short answer, "none" is a fair one."""
    return NOTHING if text.strip(" .\n").lower() in NON_ANSWERS else _substantial(text)


Fields = dict[str, Any]
Prose = Annotated[str, AfterValidator(_substantial)]
Phrase = Annotated[str, AfterValidator(_phrase)]


class Form(BaseModel):
    """The base of every reply's schema. Hosted APIs insist that it allows no other keys."""

    model_config = ConfigDict(frozen=True, json_schema_extra={"additionalProperties": False})


@dataclass(frozen=True)
class Token:
    """A token of a reply with its probability, and the likeliest others in its place."""

    text: bytes
    probability: float
    others: dict[bytes, float]


@dataclass(frozen=True)
class Request:
    task: str
    body: str  # the only part that may be shortened
    question: str
    form: type[Form]
    schema: str  # JSON Schema, as text
    gap: str = "...\n"

    @property
    def text(self) -> str:
        return self.task + self.body + self.question

    def key(self, decoding: dict[str, Any]) -> str:
        """The cache's key. Stored caches depend on it, so its recipe must not change."""
        return digest([decoding, self.text, self.schema])

    def fitted(self, size: Callable[[str], int], limit: int) -> str:
        """The text, with as much cut from the middle of the body as `limit` demands."""
        text, keep = self.text, len(self.body)
        while (found := size(text)) > limit:
            if not keep:
                raise UserError(
                    f"The instructions alone take {found} tokens, and knowledge.context_tokens "
                    f"leaves {limit} beside the reply. Raise it."
                )
            keep = int(keep * min(limit / found, 0.9))
            text = self.task + shorten(self.body, keep, self.gap) + self.question
        return text

    def parse(self, reply: str, tokens: Sequence[Token] = ()) -> Fields:
        """The reply's fields. Raises ValueError, with a short cause, if they are no answer."""
        if not reply.strip():
            raise ValueError("empty reply")
        # Servers that ignore the schema wrap the object in a code fence or put thoughts first.
        reply = reply.rpartition("</think>")[2]
        try:
            found = self.form.model_validate_json(reply[reply.find("{") : reply.rfind("}") + 1])
        except ValidationError as error:
            invalid = error.errors()[0]["type"] == "json_invalid"
            raise ValueError("not JSON" if invalid else "a field is missing or empty") from error
        return found.model_dump(by_alias=True)


def schema_text(
    form: type[Form], sentences: int | None = None, shortest: int = 1, words: int | None = None
) -> str:
    """The form's JSON Schema. Small models need each text bounded, or say nothing or run on."""
    schema = form.model_json_schema()
    rule: Fields = {"minLength": shortest}
    if words:
        word = r'[^ "\\\n.,;:!?{}]{1,20}'
        rule = {"pattern": f"^{word}( {word}){{0,{words - 1}}}$"}
    elif sentences:
        sentence = r'[A-Z][^.!?"\\\n]{15,}[.!?]'
        rule = {"pattern": f"^{sentence}( {sentence}){{0,{sentences - 1}}}$"}
    for part in (schema, *schema.get("$defs", {}).values()):
        for field in part["properties"].values():
            text = field.get("items", field)
            if text.get("type") == "string" and "enum" not in text:
                text |= rule
    return json.dumps(schema)


def shorten(body: str, keep: int, gap: str) -> str:
    """At most `keep` characters from the two ends, in whole lines where lines are short enough."""
    if len(body) <= keep:
        return body
    head, tail = body[: keep // 2], body[len(body) - keep // 2 :]
    return f"{head.rpartition(chr(10))[0] or head}\n{gap}{tail.partition(chr(10))[2] or tail}"
