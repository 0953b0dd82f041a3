from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from ..core.settings import Section
from .text import clean_label

Benchmark = Literal["meld", "emorynlp", "dailydialog", "iemocap"]
UNDECIDED = "???"  # what `init` writes for a column that it cannot tell


class Columns(Section):
    """Column names. Left out, a column is found by its usual names; "none" says there is none."""

    dialogue: str | None = None
    turn: str | None = None
    time: str | None = None
    speaker: str | None = None
    text: str | None = None
    label: str | None = None
    split: str | None = None
    group: str | None = None

    @field_validator("*")
    @classmethod
    def chosen(cls, name: str | None) -> str | None:
        if name == UNDECIDED:
            raise ValueError("is still to be chosen. The recipe lists the candidates beside it")
        return name


class SourceSettings(Section):
    """Where dialogues are and how to read them."""

    path: str | None = None
    dataset: Benchmark | None = None
    columns: Columns = Columns()
    labels: tuple[str, ...] | None = None
    label_map: dict[str, str | None] = Field(default_factory=dict)
    extra_columns: tuple[str, ...] = ()
    ids_restart: bool | None = None  # None: refuse where it would matter
    day_first: bool | None = None  # the same
    messages: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    subset: str | None = None
    revision: str | None = None

    @field_validator("labels", "extra_columns", mode="before")
    @classmethod
    def listed(cls, names: object) -> object:
        return [name.strip() for name in names.split(",")] if isinstance(names, str) else names

    @field_validator("labels")
    @classmethod
    def distinct(cls, labels: tuple[str, ...] | None) -> tuple[str, ...] | None:
        return labels and tuple(dict.fromkeys(map(clean_label, labels)))

    @field_validator("label_map")
    @classmethod
    def cleaned(cls, names: dict[str, str | None]) -> dict[str, str | None]:
        return {clean_label(old): new and clean_label(new) for old, new in names.items()}

    @field_validator("encoding")
    @classmethod
    def known(cls, encoding: str | None) -> str | None:
        try:
            "".encode(encoding or "utf-8")
        except LookupError as error:
            raise ValueError(str(error)) from error
        return encoding


class DataSettings(SourceSettings):
    limit: int | None = Field(default=None, ge=1)
    dev_share: float = Field(default=0.1, gt=0)
    test_share: float = Field(default=0.1, gt=0)
    split_seed: int = 0

    # The fingerprint covers the files' contents, wherever they lie.
    operational = {"path"}  # noqa: RUF012

    @model_validator(mode="after")
    def leaves_training_data(self) -> Self:
        if self.dev_share + self.test_share >= 1:
            raise ValueError("dev_share and test_share must leave something to train on")
        return self


class Reading(Section):
    """How a model's training data was read. It reads files of the same layout in the same way."""

    columns: Columns = Columns()
    label_map: dict[str, str | None] = Field(default_factory=dict)
    extra_columns: tuple[str, ...] = Field(default=(), exclude_if=lambda names: not names)

    @classmethod
    def of(cls, data: SourceSettings) -> Self | None:
        found = cls(
            columns=data.columns, label_map=data.label_map, extra_columns=data.extra_columns
        )
        return None if found == cls() else found
