from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from ..core.settings import Section
from .dialogue import LabelSet, Speakers
from .text import clean_label, clean_name

Benchmark = Literal["meld", "emorynlp", "dailydialog", "iemocap"]
UNDECIDED = "???"  # what `init` writes for a column that it cannot tell


def _is_none(value: object) -> bool:
    """Keys that are left out while unset change no earlier run's fingerprint."""
    return value is None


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
    speakers: Speakers = Field(default=None, exclude_if=_is_none)
    extra_columns: tuple[str, ...] = ()
    ids_restart: bool | None = None  # None: refuse where it would matter
    day_first: bool | None = None  # the same
    messages: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    subset: str | None = None
    revision: str | None = None

    @field_validator("labels", "speakers", "extra_columns", mode="before")
    @classmethod
    def listed(cls, names: object) -> object:
        return [name.strip() for name in names.split(",")] if isinstance(names, str) else names

    @field_validator("labels")
    @classmethod
    def distinct(cls, labels: tuple[str, ...] | None) -> tuple[str, ...] | None:
        return labels and tuple(dict.fromkeys(map(clean_label, labels)))

    @field_validator("speakers")
    @classmethod
    def folded(cls, names: Speakers) -> Speakers:
        return tuple(sorted({clean_name(name).casefold() for name in names or ()} - {""})) or None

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
    # For cross-validation: the test split is this one of so many equal parts.
    fold: int | None = Field(default=None, ge=1, exclude_if=_is_none)
    folds: int | None = Field(default=None, ge=2, exclude_if=_is_none)

    # The fingerprint covers the files' contents, wherever they lie.
    operational = {"path"}  # noqa: RUF012

    @model_validator(mode="after")
    def leaves_training_data(self) -> Self:
        if self.dev_share + self.test_share >= 1:
            raise ValueError("dev_share and test_share must leave something to train on")
        if bool(self.fold) != bool(self.folds) or (self.fold or 0) > (self.folds or 0):
            raise ValueError("fold and folds go together, with fold from 1 to folds")
        return self


class WithoutGold(Section):
    """Given to the prepare stage when a recipe can use dialogues that nobody has labelled."""

    trains: bool
    teacher_labels: LabelSet = ()


class Reading(Section):
    """How a model's training data was read. It reads files of the same layout in the same way."""

    columns: Columns = Columns()
    label_map: dict[str, str | None] = Field(default_factory=dict)
    extra_columns: tuple[str, ...] = Field(default=(), exclude_if=lambda names: not names)
    speakers: Speakers = Field(default=None, exclude_if=_is_none)

    @classmethod
    def of(cls, data: SourceSettings) -> Self | None:
        found = cls(**{name: getattr(data, name) for name in cls.model_fields})
        return None if found == cls() else found
