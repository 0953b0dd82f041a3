"""The knowledge about one dialogue, as the prompts use it."""

from collections.abc import Iterable
from itertools import repeat
from typing import Any

from pydantic import BaseModel, Field, model_validator

from ..core.stage import RunFiles
from ..core.storage import read_jsonl
from .settings import KnowledgeSettings

Knowledge = dict[str, dict[str, str]]  # by kind, the text of each field


class Notes(BaseModel, frozen=True):
    speakers: dict[str, Knowledge] = Field(default_factory=dict)
    turns: dict[int, Knowledge] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def upgraded(cls, stored: Any) -> Any:
        """Runs of version 0.2 hold each of the two built-in kinds under a key of its own."""
        if "profiles" not in stored:
            return stored
        profiles, readings = stored["profiles"].items(), stored["interpretations"].items()
        return {
            "speakers": {name: {"profile": {"profile": text}} for name, text in profiles},
            "turns": {turn: {"interpretation": fields} for turn, fields in readings},
        }

    def about(self, turn: int, speaker: str) -> Knowledge:
        return self.speakers.get(speaker, {}) | self.turns.get(turn, {})

    def lack(self, settings: KnowledgeSettings, turn: int, speaker: str) -> bool:
        """Whether some knowledge that a turn should have is not here."""
        return not settings.wanted.keys() <= self.about(turn, speaker).keys()


def load_notes(run: RunFiles, split: str, wanted: bool = True) -> Iterable[Notes]:
    """Notes for each dialogue of the split, in order; empty ones if knowledge is off."""
    if wanted and (path := run / f"knowledge/{split}.jsonl").exists():
        return map(Notes.model_validate, read_jsonl(path))
    return repeat(Notes())
