from pathlib import Path
from typing import Literal

from pydantic import Field

from ..core.settings import Section, unset


class PromptSettings(Section):
    order: Literal["shared", "paper"] = "shared"
    chat: bool = True
    window: int = Field(default=12, ge=0)
    stride: int = Field(default=16, ge=1)
    later_turns: int = Field(default=0, ge=0)
    numbered_speakers: bool = Field(default=False, exclude_if=unset)
    max_tokens: int = Field(default=2048, ge=32)
    templates: Path | None = None

    # Fingerprints cover the templates' contents, wherever they lie.
    operational = {"templates"}  # noqa: RUF012

    def first_turn(self, target: int) -> int:
        """A window that slid every turn would share no prefix, so its start moves in strides."""
        return max(target - self.window, 0) // self.stride * self.stride
