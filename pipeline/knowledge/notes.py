"""The knowledge about one dialogue, as the prompts use it."""

from collections.abc import Iterable
from itertools import repeat
from pathlib import Path

from pydantic import BaseModel, Field

from ..storage import read_jsonl
from .settings import KnowledgeSettings


class Interpretation(BaseModel, frozen=True):
    explicit: str = ""
    implicit: str = ""


class Notes(BaseModel, frozen=True):
    profiles: dict[str, str] = Field(default_factory=dict)  # by speaker
    interpretations: dict[int, Interpretation] = Field(default_factory=dict)  # by turn

    def lack(self, settings: KnowledgeSettings, turn: int, speaker: str) -> bool:
        """Whether some knowledge that a turn should have is not here."""
        interpreted = settings.explicit or settings.implicit
        return settings.enabled and (
            (interpreted and turn not in self.interpretations)
            or (settings.profiles and speaker not in self.profiles)
        )


def load_notes(run: Path, split: str) -> Iterable[Notes]:
    """Notes for each dialogue of the split, in order; empty ones if knowledge is off."""
    path = run / "knowledge" / f"{split}.jsonl"
    return map(Notes.model_validate, read_jsonl(path)) if path.exists() else repeat(Notes())
