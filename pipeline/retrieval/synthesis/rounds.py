"""The folder in which a bank is made: a file for each round, and the bank so far."""

from collections import Counter
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from ...core.errors import UserError
from ...core.storage import write_json, write_jsonl
from ...data.dialogue import LabelSet


class Draft(BaseModel, frozen=True):
    """An utterance with the label that its writer gave it."""

    id: str
    dialogue_id: str
    turn: int
    speaker: str
    text: str
    label: str


class Round(BaseModel, frozen=True):
    format: Literal[1] = 1
    number: int
    labels: LabelSet
    writer: str
    drafts: list[Draft]
    answers: dict[str, tuple[str, str]] | None = None  # the two judges', by draft id
    labelled_by: Literal["people", "model"] | None = None

    def is_kept(self, draft: Draft) -> bool:
        return self.answers is not None and self.answers[draft.id] == (draft.label, draft.label)


def load_rounds(folder: Path) -> list[Round]:
    rounds = []
    for path in folder.glob("round-*.json"):
        try:
            rounds.append(Round.model_validate_json(path.read_bytes()))
        except ValidationError as error:
            raise UserError(f"{path} is damaged or from a later prc-emo.") from error
    return sorted(rounds, key=lambda found: found.number)


def latest_round(folder: Path) -> Round:
    if rounds := load_rounds(folder):
        return rounds[-1]
    raise UserError(f"{folder} has no dialogues yet. Run `prc-emo make-bank write {folder}`.")


def save_round(folder: Path, current: Round) -> None:
    write_json(folder / f"round-{current.number}.json", current.model_dump())


def kept_counts(rounds: list[Round]) -> Counter[str]:
    return Counter(d.label for found in rounds for d in found.drafts if found.is_kept(d))


def write_bank(folder: Path) -> Path:
    """Plain rows of all verified rounds. A turn that was not unanimous has no label."""
    rows = (
        draft.model_dump(exclude={"id"})
        | ({"labelled_by": found.labelled_by} if found.is_kept(draft) else {"label": None})
        for found in load_rounds(folder)
        if found.answers is not None
        for draft in found.drafts
    )
    write_jsonl(path := folder / "bank.jsonl", rows)
    return path
