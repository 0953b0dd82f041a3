from pydantic import Field

from ...core.settings import Section


class ContextSettings(Section):
    enabled: bool = False
    window: int = Field(default=320, ge=32, multiple_of=16)  # tokens
    later_turns: bool = False
    label_smoothing: float = Field(default=0.05, ge=0, lt=1)
