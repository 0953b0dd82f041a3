from typing import Literal

from pydantic import Field

from ..core.settings import Section, unset


class TrainSettings(Section):
    loss: Literal["label", "all"] = "label"
    balance: float = Field(default=0, ge=0, le=1)
    # InstructERC's two other tasks
    speaker_epochs: int = Field(default=0, ge=0, exclude_if=unset)
    impact_weight: float = Field(default=0, ge=0, exclude_if=unset)
    epochs: int = Field(default=4, ge=1)
    utterances_per_step: int = Field(default=12, ge=1)
    learning_rate: float = Field(default=3e-4, gt=0)
    warmup: float = Field(default=0.03, ge=0, lt=1)
    max_grad_norm: float = Field(default=0.3, gt=0)
    lora_rank: int = Field(default=32, ge=1)
    lora_alpha: int = Field(default=128, ge=1)
    lora_dropout: float = Field(default=0.05, ge=0, lt=1)
    neftune_alpha: float = Field(default=5, ge=0)
    activation_checkpointing: bool | None = None  # None: as many layers as memory forces
    checkpoint_seconds: float = Field(default=120, ge=0)
    report_to: str = "tensorboard"

    operational = {"activation_checkpointing", "checkpoint_seconds", "report_to"}  # noqa: RUF012
