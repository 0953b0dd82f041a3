"""A kind of knowledge: what the LLM is asked about, and the fields of its reply."""

from functools import cache
from typing import Annotated, Any, Literal

from pydantic import Field, create_model, field_validator

from ..core.settings import Section
from .request import Form, Prose

Name = Annotated[str, Field(pattern="^[a-z][a-z0-9_]*$")]


class Kind(Section):
    """Its name gives its macros: NAME_task and NAME_question to ask, and NAME to show a reply."""

    scope: Literal["turn", "speaker"]
    fields: tuple[Name, ...] = Field(min_length=1)

    @field_validator("fields", mode="before")
    @classmethod
    def listed(cls, names: object) -> object:
        return names.split(",") if isinstance(names, str) else names


BUILT_IN = {
    "interpretation": Kind(scope="turn", fields=("explicit", "implicit")),
    "profile": Kind(scope="speaker", fields=("profile",)),
}


def showing_macro(kind: str) -> str:
    """Stored models' templates have this one name in the plural."""
    return "interpretations" if kind == "interpretation" else kind


@cache
def reply_form(name: str, kind: Kind) -> type[Form]:
    """Cache keys hash its schema, title and all. Aliases let a field have any name."""
    fields: dict[str, Any] = {
        f"field_{field}": (Prose, Field(alias=field)) for field in kind.fields
    }
    form: type[Form] = create_model(f"{name.title()}Form", __base__=Form, **fields)
    return form
