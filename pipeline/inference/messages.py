"""Conversations as Python callers and HTTP clients give them, and what they get back."""

from collections.abc import Iterable, Mapping
from itertools import filterfalse
from math import isnan
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    field_validator,
    model_validator,
)

from ..data.columns import recognise
from ..data.dialogue import Dialogue, Turn
from ..data.readers.chats import Chats
from ..data.settings import Columns, SourceSettings
from ..data.table import cell_text
from ..data.text import MAX_UTTERANCE_CHARACTERS, clean_name, clean_text
from ..metrics.predictions import Prediction
from ..models.predictor import Explanation

MAX_NAME_CHARACTERS = 1000
SHOWN_FAULTS = 5


def _present(value: Any) -> Any:
    """pandas has NaN for an empty cell, which must not pass as the text "nan"."""
    if isinstance(value, float) and isnan(value):
        raise ValueError("is empty (NaN)")
    return value


def _is_wordless(message: Any) -> bool:
    if not isinstance(message, dict):
        return False
    text = message.get("content", message.get("text"))
    is_event = isinstance(text, list) or message.keys() & {
        "tool_calls",
        "action",
        "attachments",
        "photos",
        "photo",
    }
    return bool(is_event) and not cell_text(text).strip()


def _filled(text: str) -> str:
    if not clean_text(text):
        raise ValueError("is empty")
    return text


Filled = Annotated[str, AfterValidator(_filled), BeforeValidator(_present)]


class Message(BaseModel):
    """A turn. Its speaker and text may have any name and shape that they may have in a file."""

    model_config = ConfigDict(coerce_numbers_to_str=True, from_attributes=True)

    speaker: Filled = Field(
        max_length=MAX_NAME_CHARACTERS, validation_alias=AliasChoices("speaker", "role")
    )
    text: Filled = Field(
        max_length=MAX_UTTERANCE_CHARACTERS, validation_alias=AliasChoices("text", "content")
    )
    columns: dict[str, Annotated[str, BeforeValidator(cell_text)]] = Field(
        default={}, description="For a model that was trained with data.extra_columns."
    )

    @model_validator(mode="before")
    @classmethod
    def from_pair(cls, value: Any) -> Any:
        if isinstance(value, tuple | list) and len(value) == 2:
            return {"speaker": value[0], "text": value[1]}
        if isinstance(value, str | tuple | list):
            raise ValueError("a turn is a speaker and a text, and a dialogue is a list of turns")
        if isinstance(value, dict):
            names = list(map(str, value))
            places, cells = recognise(names, Columns()), list(value.values())
            found = {role: cells[places[role]] for role in ("speaker", "text") if role in places}
            return value | {
                r: cell_text(c) if isinstance(c, list | dict) else c for r, c in found.items()
            }
        return value

    def turn(self, spellings: dict[str, str]) -> Turn:
        """Cleaned as a file's rows are. "ann" and "Ann" are one speaker, as first spelt."""
        name = clean_name(self.speaker)
        columns = tuple((key, clean_text(value)) for key, value in self.columns.items())
        return Turn(
            spellings.setdefault(name.casefold(), name), clean_text(self.text), None, columns
        )


class Chat(BaseModel):
    """A dialogue: its turns in order, alone or with an id."""

    model_config = ConfigDict(coerce_numbers_to_str=True, from_attributes=True)

    id: str | None = Field(
        default=None,
        max_length=MAX_NAME_CHARACTERS,
        validation_alias=AliasChoices("id", "dialogue_id"),
    )
    turns: list[Message] = Field(validation_alias=AliasChoices("turns", "messages"), fail_fast=True)

    @model_validator(mode="before")
    @classmethod
    def from_list(cls, value: Any) -> Any:
        if isinstance(value, str) or (
            isinstance(value, dict) and value.keys() & {"text", "content"}
        ):
            raise ValueError("expected a dialogue, which is a list of turns")
        if isinstance(value, dict) and not any(
            isinstance(value.get(n), list) for n in ("turns", "messages")
        ):
            chats = [
                turns for place, turns in Chats(SourceSettings()).conversations(value, "") if place
            ]
            value = value | {"turns": chats[0]} if len(chats) == 1 else value
        return {"turns": value} if isinstance(value, list | tuple) else value

    @field_validator("turns", mode="before")
    @classmethod
    def spoken(cls, turns: Any) -> Any:
        """As in a file, a picture, a tool call or an app's notice is no turn."""
        return list(filterfalse(_is_wordless, turns)) if isinstance(turns, list) else turns

    @classmethod
    def of(cls, dialogue: Dialogue) -> "Chat":
        """For a dialogue that a reader has checked."""
        turns = [
            Message.model_construct(speaker=t.speaker, text=t.text, columns=dict(t.columns))
            for t in dialogue.turns
        ]
        return cls.model_construct(id=dialogue.id, turns=turns)

    def dialogue(self, number: int) -> Dialogue:
        spellings: dict[str, str] = {}
        turns = tuple(message.turn(spellings) for message in self.turns)
        return Dialogue(str(number) if self.id is None else self.id, turns)


class Recognition(Prediction, frozen=True):
    shortened: bool = Field(default=False, exclude_if=lambda value: not value)
    explanation: Explanation | None = Field(default=None, exclude_if=lambda value: value is None)


def describe_faults(faults: Iterable[Mapping[str, Any]], *root: str) -> str:
    """pydantic's errors in a line, without the input, which can be huge."""
    lines = []
    for fault in faults:
        place = ".".join(map(str, (*root, *fault["loc"])))
        lines.append(f"{place}: {fault['msg'].removeprefix('Value error, ')}")
    return "; ".join(lines[:SHOWN_FAULTS])
