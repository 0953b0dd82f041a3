from typing import Any, Literal

from pydantic import Field

from ...core.settings import Section

NAMES = {
    "dialogue-rnn": "DialogueRNN",
    "dialogue-gcn": "DialogueGCN",
    "dag-erc": "DAG-ERC",
    "cosmic": "COSMIC",
    "todkat": "TODKAT",
}


class EncoderSettings(Section):
    """How the encoder, which is the recipe's `model`, is fine-tuned. No epochs leave it frozen."""

    epochs: int = Field(default=0, ge=0)
    learning_rate: float = Field(default=3e-5, gt=0)
    utterances_per_step: int = Field(default=32, ge=1)
    seed: int = Field(default=0, ge=0, lt=2**32)  # its own, so that a run's seeds share features

    def fingerprint_values(self) -> dict[str, Any]:
        return super().fingerprint_values() if self.epochs else {"epochs": 0}


class ClassicSettings(Section):
    network: Literal["dialogue-rnn", "dialogue-gcn", "dag-erc", "cosmic", "todkat"] | None = None
    encoder: EncoderSettings = EncoderSettings()
    width: int = Field(default=128, ge=1)
    dropout: float = Field(default=0.3, ge=0, lt=1)
    layers: int = Field(default=2, ge=1)  # DAG-ERC's and TODKAT's
    window: int = Field(default=10, ge=0)  # DialogueGCN's
    speakers: int = Field(default=4, ge=1)  # DialogueGCN's

    def fingerprint_values(self) -> dict[str, Any]:
        return super().fingerprint_values() | {"encoder": self.encoder.fingerprint_values()}

    @property
    def name(self) -> str:
        return NAMES[str(self.network)]

    @property
    def takes_commonsense(self) -> bool:
        return self.network in ("cosmic", "todkat")
