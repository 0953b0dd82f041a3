"""A kind of knowledge: what the LLM is asked about, and the fields of its reply."""

from functools import cache
from typing import Annotated, Any, Literal

from pydantic import Field, create_model, field_validator

from ..core.settings import Section, unset
from .request import Form, Phrase, Prose

Name = Annotated[str, Field(pattern="^[a-z][a-z0-9_]*$")]


class Kind(Section):
    """Its name gives its macros: NAME_task and NAME_question to ask, and NAME to show a reply."""

    scope: Literal["utterance", "turn", "speaker"]  # an utterance is a turn's text alone
    fields: tuple[Name, ...] = Field(min_length=1)
    words: int | None = Field(default=None, ge=1, exclude_if=unset)  # at most, in each field

    @field_validator("fields", mode="before")
    @classmethod
    def listed(cls, names: object) -> object:
        return names.split(",") if isinstance(names, str) else names


BUILT_IN = {
    "interpretation": Kind(scope="turn", fields=("explicit", "implicit")),
    "profile": Kind(scope="speaker", fields=("profile",)),
}
# ATOMIC's xIntent, xEffect, xReact, oEffect and oReact. It is shown like a kind of the user's own.
COMMONSENSE = Kind(
    scope="utterance",
    fields=("intent", "effect", "reaction", "others_effect", "others_reaction"),
    words=5,
)


def showing_macro(kind: str) -> str:
    """Stored models' templates have this one name in the plural."""
    return "interpretations" if kind == "interpretation" else kind


@cache
def reply_form(name: str, kind: Kind) -> type[Form]:
    """Cache keys hash its schema, title and all. Aliases let a field have any name."""
    text = Phrase if kind.words else Prose
    fields: dict[str, Any] = {f"field_{field}": (text, Field(alias=field)) for field in kind.fields}
    form: type[Form] = create_model(f"{name.title()}Form", __base__=Form, **fields)
    return form
