"""Load a Hugging Face encoder, and turn texts into its tokens."""

from collections.abc import Sequence
from typing import Any

import torch
from transformers import AutoModel

from ..core.errors import UserError
from ..core.hardware import this_machine
from .hub import fetching
from .loading import load_tokenizer


def load_encoder(name: str, revision: str | None, dtype: torch.dtype) -> Any:
    with fetching(name):
        model = AutoModel.from_pretrained(
            name, revision=revision, dtype=dtype, use_safetensors=True, trust_remote_code=False
        )
    if model.config.is_encoder_decoder:
        raise UserError(f"{name} has a decoder too. Set model.name to an encoder like RoBERTa.")
    return model.to(this_machine().device)


class EncoderTokens:
    """`opening` and `closing` are the special tokens that the encoder expects around a text."""

    def __init__(self, name: str, revision: str | None) -> None:
        self.tokenizer = load_tokenizer(name, revision)
        sample = self.tokenizer("a", return_special_tokens_mask=True)
        frame, added = sample["input_ids"], sample["special_tokens_mask"]
        self.opening: list[int] = frame[: added.index(0)]
        self.closing: list[int] = frame[len(frame) - added[::-1].index(0) :]

    def of(self, texts: Sequence[str]) -> list[list[int]]:
        """A text that spells a special token stays text."""
        options = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
        return list(self.tokenizer(list(texts), **options)["input_ids"])
