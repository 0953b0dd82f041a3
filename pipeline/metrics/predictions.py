"""A split's predictions, as they are stored."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, Field, ValidationError

from ..core.errors import UserError
from ..core.storage import write_jsonl
from ..data.dialogue import Dialogue, LabelSet
from .scores import Array

FILES = {"dev": "predictions.dev.jsonl", "test": "predictions.jsonl"}


class Prediction(BaseModel, frozen=True):
    dialogue_id: str
    turn: int
    speaker: str
    text: str
    label: str
    gold: str | None
    probabilities: dict[str, float]
    # The knowledge LLM failed on this turn, so it was labelled with less than the model expects.
    knowledge_missing: bool = Field(default=False, exclude_if=lambda value: not value)

    @classmethod
    def of(cls, dialogue: Dialogue, index: int, labels: LabelSet, row: Array, **more: Any) -> Self:
        turn = dialogue.turns[index]
        return cls(
            dialogue_id=dialogue.id,
            turn=index,
            speaker=turn.speaker,
            text=turn.text,
            label=labels[row.argmax()],
            gold=turn.label,
            probabilities=dict(zip(labels, row.tolist(), strict=True)),
            **more,
        )


def gold_and_predicted(predictions: Sequence[Prediction]) -> tuple[list[str], list[str]]:
    """The gold and the predicted labels of a split, in which every turn has a gold one."""
    return [str(row.gold) for row in predictions], [row.label for row in predictions]


def save_predictions(folder: Path, split: str, predictions: Iterable[Prediction]) -> None:
    write_jsonl(folder / FILES[split], (row.model_dump() for row in predictions))


def load_predictions(run: Path, split: str) -> list[Prediction]:
    path = run / FILES[split]
    try:
        return [Prediction.model_validate_json(line) for line in path.read_bytes().splitlines()]
    except ValidationError as error:
        raise UserError(f"{path} is not as the evaluate stage wrote it.") from error
